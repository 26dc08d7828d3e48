"""The JSON half of a model bundle. Loads without torch."""

import json
from pathlib import Path
from typing import Any, Literal
from zipfile import BadZipFile, ZipFile
from zlib import error as ZlibError  # noqa: N812

from pydantic import BaseModel, ValidationError

from fairhead.backbones.architecture import Architecture, DataKind
from fairhead.errors import InputError
from fairhead.population import LabelValue

FORMAT_VERSION = 1
MANIFEST = "manifest.json"
WEIGHTS = "weights.safetensors"
FITTED_ROWS = "fitted_rows.safetensors"


class Manifest(BaseModel):
    format: Literal["fairhead-model"] = "fairhead-model"
    version: int = FORMAT_VERSION
    kind: DataKind
    label: str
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


def read_member(path: Path, name: str) -> bytes:
    try:
        with ZipFile(path) as bundle:
            return bundle.read(name)
    except (BadZipFile, KeyError, ZlibError) as error:
        raise invalid_bundle(f"its {name} cannot be read") from error


def read_manifest(path: Path) -> Manifest:
    text = read_member(path, MANIFEST)
    try:
        version = json.loads(text)["version"]
        is_newer = version > FORMAT_VERSION
    except (KeyError, TypeError, ValueError) as error:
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
