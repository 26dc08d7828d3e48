"""The JSON half of a model bundle. Loads without torch."""

import json
from pathlib import Path
from typing import Any, Literal
from zipfile import ZIP_DEFLATED, ZIP_STORED, BadZipFile, ZipFile
from zlib import error as ZlibError  # noqa: N812

from pydantic import BaseModel, ValidationError

from fairhead.common.errors import InputError
from fairhead.common.population import LabelValue
from fairhead.data.options import CellFormat
from fairhead.training.architecture import Architecture, DataKind

FORMAT_VERSION = 1
MANIFEST = "manifest.json"
WEIGHTS = "weights.safetensors"
FITTED_ROWS = "fitted_rows.safetensors"
CARD = "README.md"
MAX_MANIFEST_BYTES = 32 * 2**20
_ZIP_ERRORS = (BadZipFile, EOFError, KeyError, OSError, RuntimeError, UnicodeError, ZlibError)


class Origin(BaseModel):
    """How a team's own network was saved, so that its weights can go back the same way."""

    prefix: str
    """What every key began with, such as `module.`. The names below leave it out."""
    dtypes: dict[str, str]
    """Each tensor's type, as torch names it."""
    last_layer: str
    is_convolution: bool
    """Whether the last layer is a 1 x 1 convolution, and not a `Linear`."""
    outputs: list[int]
    """Each output's index into `classes`. A single one is the log odds of its class."""

    @property
    def has_bias(self) -> bool:
        return f"{self.last_layer}.bias" in self.dtypes


class Manifest(BaseModel):
    format: Literal["fairhead-model"] = "fairhead-model"
    version: int = FORMAT_VERSION
    kind: DataKind
    label: str | None
    """None for an uploaded network whose description gave none."""
    classes: list[LabelValue]
    """In the order of the head's outputs."""
    positive: int | None
    """An index into `classes`."""
    backbone: Architecture
    encoder: dict[str, Any] | None
    """How a table's row becomes the backbone's input."""
    calibration: dict[str, Any] | None
    """How the log odds of two classes become a probability."""
    provenance: dict[str, Any]
    origin: Origin | None = None
    """Set for an uploaded network, and for every model that descends from one."""
    formats: dict[str, CellFormat] = {}
    """How the training file's columns were read, so that later rows are read the same way."""


def read_member(path: Path, name: str, most_bytes: int | None = None) -> bytes:
    """Takes memory in proportion to the file, whatever its members claim or unpack to."""
    in_proportion = MAX_MANIFEST_BYTES + 10 * path.stat().st_size
    try:
        with ZipFile(path) as bundle:
            entry = bundle.getinfo(name)
            # zipfile unpacks the other kinds of compression without a bound.
            if entry.compress_type not in (ZIP_STORED, ZIP_DEFLATED):
                raise invalid_bundle(f"its {name} is compressed in an unusual way")
            if entry.file_size > (most_bytes or in_proportion):
                raise invalid_bundle(f"its {name} unpacks to {entry.file_size:,} bytes")
            with bundle.open(entry) as member:
                return member.read(entry.file_size)
    except _ZIP_ERRORS as error:
        raise invalid_bundle(f"its {name} cannot be read") from error


def read_manifest(path: Path) -> Manifest:
    text = read_member(path, MANIFEST, MAX_MANIFEST_BYTES)
    try:
        version = json.loads(text)["version"]
        is_newer = version > FORMAT_VERSION
    except (KeyError, RecursionError, TypeError, ValueError) as error:
        raise invalid_bundle(f"its {MANIFEST} has no version") from error
    if is_newer:
        raise InputError(
            "bundle_too_new",
            f"The bundle has format {version}, and this Fairhead reads up to {FORMAT_VERSION}.",
            hint="Upgrade Fairhead.",
        )
    try:
        return Manifest.model_validate_json(text)
    except ValidationError as error:
        raise invalid_bundle(f"its {MANIFEST} is damaged") from error


def invalid_bundle(cause: str) -> InputError:
    return InputError("invalid_bundle", f"This is not a whole Fairhead model bundle: {cause}.")
