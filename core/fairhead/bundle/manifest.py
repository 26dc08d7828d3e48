"""The JSON half of a model bundle. Loads without torch."""

import json
from collections.abc import Collection
from itertools import pairwise
from pathlib import Path
from typing import Annotated, Any, Literal, Self
from zipfile import ZIP_DEFLATED, ZIP_STORED, BadZipFile, ZipFile
from zlib import error as ZlibError  # noqa: N812

from pydantic import BaseModel, ConfigDict, Field, ValidationError, field_validator, model_validator

from fairhead.backbones.architecture import Architecture, Origin
from fairhead.backbones.family import Family
from fairhead.backbones.settings import BackboneSpec
from fairhead.common.errors import InputError
from fairhead.common.population import LabelValue
from fairhead.data.options import CellFormat
from fairhead.modalities.base import Modality, Preprocessor
from fairhead.modalities.registry import MODALITIES, find_family

FORMAT_VERSION = 1
MANIFEST = "manifest.json"
FITTED_ROWS = "fitted_rows.safetensors"
CARD = "README.md"
MAX_MANIFEST_BYTES = 32 * 2**20
_ZIP_ERRORS = (BadZipFile, EOFError, KeyError, OSError, RuntimeError, UnicodeError, ZlibError)


class ColumnSummary(BaseModel):
    """The shares of some rows in a few bins. It names no value that only a few rows have."""

    model_config = ConfigDict(allow_inf_nan=False)

    edges: list[float] | None = Field(None, max_length=100)
    """For numbers, the edges between the bins."""
    values: list[str] | None = Field(None, max_length=100)
    """For categories, the commonest values. All others share the next bin."""
    shares: list[Annotated[float, Field(ge=0, le=1)]]
    """The last bin holds the empty cells."""
    rows: float = Field(ge=1, le=1e12)
    """How many independent rows the shares are worth."""

    @model_validator(mode="after")
    def _check_bins(self) -> Self:
        named = self.values if self.edges is None else self.edges
        if named is None or len(self.shares) != len(named) + 2:
            raise ValueError("the shares do not fit the bins")
        if self.edges is not None and self.values is not None:
            raise ValueError("a column has edges or values")
        if any(low >= high for low, high in pairwise(self.edges or ())):
            raise ValueError("the edges must rise")
        return self


class TrainingSummary(BaseModel):
    inputs: list[ColumnSummary | None]
    """For each of the model's features that is a number or a category, on the fitted rows."""
    score: ColumnSummary
    """On the test rows."""


class Manifest(BaseModel):
    format: Literal["fairhead-model"] = "fairhead-model"
    version: int = FORMAT_VERSION
    kind: str
    """The name of its modality, such as `table`, `images` or `text`."""
    label: str | None
    """None for an uploaded network whose description gave none."""
    classes: list[LabelValue]
    """In the order of the head's outputs."""
    positive: int | None
    """An index into `classes`."""
    backbone: Architecture
    encoder: dict[str, Any] | None
    """What the modality has fitted, such as how a table's row becomes the backbone's input."""
    calibration: dict[str, Any] | None
    """How the log odds of two classes become a probability."""
    provenance: dict[str, Any]
    origin: Origin | None = None
    """Set for an uploaded model, and for every model that descends from one."""
    formats: dict[str, CellFormat] = {}
    """How the training file's columns were read, so that later rows are read the same way."""
    training_summary: TrainingSummary | None = None
    """What an audit compares later rows with. Uploaded models and older ones have none."""

    @property
    def modality(self) -> Modality:
        return MODALITIES[self.kind]

    @property
    def family(self) -> Family:
        return find_family(self.backbone.name, self.modality.dataset_kind)[1]

    @property
    def favourable(self) -> LabelValue | None:
        """As the model's own job had it. An uploaded bundle may hold any JSON there."""
        match self.provenance:
            case {"spec": {"favourable": str() | int() | float() as value}}:
                return value
        return None

    def preprocessor(self) -> Preprocessor:
        return self.modality.restore(self.backbone, self.encoder, self.formats)

    def reading(self, columns: Collection[str], settings: BackboneSpec) -> Self:
        """For a dataset with these columns, and a job with these settings."""
        own = self.preprocessor()
        renamed = own.for_columns(columns)
        now = {old.name: new.name for old, new in zip(own.features, renamed.features, strict=True)}
        formats = {now.get(name, name): each for name, each in self.formats.items()}
        encoder = renamed.with_settings(settings).to_json()
        return self.model_copy(update={"encoder": encoder, "formats": formats})

    @field_validator("kind")
    @classmethod
    def _is_known(cls, kind: str) -> str:
        if kind not in MODALITIES:
            raise ValueError("no modality has this name")
        return kind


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
