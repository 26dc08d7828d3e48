"""The checks of an uploaded model that need no torch, and so answer at once."""

import math
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path
from zipfile import BadZipFile, ZipFile

from safetensors import SafetensorError, safe_open

from fairhead.backbones.architecture import Origin
from fairhead.backbones.settings import BackboneSpec
from fairhead.backbones.vision.families import TIMM, TORCHVISION
from fairhead.bundle.importing.archive import ModelArchive
from fairhead.bundle.importing.description import (
    BoosterDescription,
    Description,
    ModelDescription,
    TransformerDescription,
)
from fairhead.bundle.manifest import MANIFEST, Manifest, invalid_bundle, read_manifest
from fairhead.common.errors import InputError, suggest
from fairhead.common.limits import Limits
from fairhead.common.population import LabelValue
from fairhead.data.classes import class_keys, label_key
from fairhead.data.readers.zips import list_files
from fairhead.data.values import show
from fairhead.metrics.calibration import Calibration
from fairhead.modalities.registry import check_name, find_family

CONVERSION = (
    "safetensors.torch.save_file({k: v.contiguous() for k, v in model.state_dict().items()}, "
    '"weights.safetensors")'
)
_PICKLE = "The file is a pickle, which can run any code, so Fairhead never opens one."
_SAVE_BOOSTER = (
    'Save a LightGBM model with model.booster_.save_model("model.txt"), and an XGBoost model with '
    'model.save_model("model.json").'
)
# Pickle's protocols 2 to 5, which torch's old format also begins with, and zlib as joblib uses it.
_PICKLE_STARTS = (
    b"\x80\x02",
    b"\x80\x03",
    b"\x80\x04",
    b"\x80\x05",
    b"x\x01",
    b"x^",
    b"x\x9c",
    b"x\xda",
)
_MOST_DIRECTORY_ENTRIES = 100_000
_ZIP_ENTRY = b"PK\x01\x02"


def screen(upload: Path, description: Description | None, limits: Limits) -> None:
    with upload.open("rb") as file:
        start = file.read(5)
    if isinstance(description, BoosterDescription) and not start.startswith(b"PK"):
        if start.startswith(_PICKLE_STARTS):
            raise InputError("pickle_refused", _PICKLE, field="file", hint=_SAVE_BOOSTER)
        classes = _check_classes(description)
    elif isinstance(description, TransformerDescription):
        classes = _check_classes(_read_archive(upload, start, limits).completed(description))
    elif _is_safetensors(upload):
        if not isinstance(description, ModelDescription):
            raise InputError(
                "description_required",
                "Weights alone do not say which network they belong to.",
                hint="Give library, architecture, classes, resize, interpolation, image_size, "
                "mean and std.",
            )
        _check_architecture(description)
        classes = _check_classes(description)
    elif description is None and (start.startswith((b'{"', b"{L")) or start[:4] == b"tree"):
        raise InputError(
            "description_required",
            "A booster's file does not say which classes it predicts.",
            hint="Give library (lightgbm or xgboost), classes and positive.",
        )
    else:
        _require_bundle(upload, start[:2], limits)
        if description is not None:
            raise InputError(
                "description_not_needed",
                "A Fairhead bundle describes itself.",
                hint="Upload it with no other field.",
            )
        manifest = read_manifest(upload)
        _check_manifest(manifest, limits)
        classes = manifest.classes
    if len(classes) > limits.max_classes:
        raise InputError(
            "too_many_classes",
            f"The model has {len(classes):,} classes, and the limit is {limits.max_classes:,}.",
            field="classes",
        )


def positive_index(description: Description) -> int | None:
    if description.positive is None:
        keys = class_keys(description.classes)
        return keys.index("1") if sorted(keys) == ["0", "1"] else None
    keys, wanted = [label_key(c) for c in description.classes], label_key(description.positive)
    if wanted not in keys:
        raise InputError(
            "unknown_positive",
            f"{show(description.positive)} is none of the classes.",
            field="positive",
            hint=suggest(wanted, keys),
        )
    return keys.index(wanted)


def output_classes(description: Description, found: int) -> list[int]:
    """The class of each of the `found` outputs."""
    count = len(description.classes)
    if found == count:
        return list(range(count))
    if (found, count) != (1, 2):
        raise InputError(
            "weights_mismatch",
            f"The model has {found:,} outputs, but {count:,} classes are listed.",
            field="classes",
            hint="List one class for each output, or two for a single logit.",
        )
    if (positive := positive_index(description)) is None or description.positive is None:
        raise InputError(
            "positive_required",
            "The model has a single logit, and the file does not say for which class.",
            field="positive",
            hint="Set `positive` to the class that a high logit stands for.",
        )
    return [positive]


def _read_archive(upload: Path, start: bytes, limits: Limits) -> ModelArchive:
    hint = "Call `save_pretrained` on the model and its tokenizer or processor, and zip the folder."
    if start.startswith(_PICKLE_STARTS):
        raise InputError("pickle_refused", _PICKLE, field="file", hint=hint)
    if not start.startswith(b"PK"):
        raise InputError("unknown_model_format", "The file is no zip.", field="file", hint=hint)
    # What `torch.save` writes is a zip too.
    if any(name.endswith("/data.pkl") for name, _ in islice(list_files(upload), 1)):
        raise InputError("pickle_refused", _PICKLE, field="file", hint=hint)
    return ModelArchive.read(upload, limits)


def _check_architecture(description: ModelDescription) -> None:
    name, family = description.architecture, TIMM if description.library == "timm" else TORCHVISION
    if find_family(name, "images")[1] is not TIMM:
        raise InputError(
            "unknown_backbone",
            f"{description.library} has no architecture {name!r}.",
            field="architecture",
            hint="A network from another library comes in as its embeddings.",
        )
    check_name(description.to_architecture().name, family, "architecture")


def _check_classes(description: Description) -> Sequence[LabelValue]:
    if len(set(class_keys(description.classes))) < len(description.classes):
        raise InputError("repeated_class", "A class is listed twice.", field="classes")
    positive_index(description)
    return description.classes


def _is_safetensors(upload: Path) -> bool:
    try:
        with safe_open(upload, "numpy"):
            return True
    except SafetensorError as error:
        with upload.open("rb") as file:
            if file.read(10)[8:] == b'{"':
                raise InputError(
                    "invalid_weights",
                    f"The safetensors file is damaged or cut short: {error}.",
                    field="file",
                    hint="Save and upload it again.",
                ) from error
        return False


def _require_bundle(upload: Path, start: bytes, limits: Limits) -> None:
    is_pickle = start in _PICKLE_STARTS
    if start == b"PK":
        _check_entry_count(upload)
        try:
            with ZipFile(upload) as archive:
                members = archive.infolist()
        except (BadZipFile, NotImplementedError, OSError, ValueError) as error:
            raise invalid_bundle("the zip is damaged or cut short") from error
        names = [member.filename for member in members]
        if MANIFEST not in names and any(name.endswith("config.json") for name in names):
            raise InputError(
                "description_required",
                "The zip holds a `save_pretrained` folder, and the upload does not say so.",
                field="library",
                hint="Set library to transformers.",
            )
        is_pickle = any(member.filename.endswith(".pkl") for member in members)
        if sum(member.file_size for member in members) > limits.max_unpacked_bytes:
            raise invalid_bundle(f"it unpacks to more than {limits.max_unpacked_bytes:,} bytes")
        if not is_pickle:
            return
    raise InputError(
        "pickle_refused" if is_pickle else "unknown_model_format",
        _PICKLE
        if is_pickle
        else "The file is neither safetensors weights, a booster nor a Fairhead bundle.",
        field="file",
        hint=f"Load the network where you trust it, and run: {CONVERSION}",
    )


def _check_entry_count(upload: Path) -> None:
    """zipfile keeps an object for every entry, whatever count the archive declares."""
    with upload.open("rb") as file:
        count = sum(piece.count(_ZIP_ENTRY) for piece in iter(lambda: file.read(2**20), b""))
    if count > _MOST_DIRECTORY_ENTRIES:
        raise invalid_bundle(f"it holds some {count:,} files")


def _check_manifest(manifest: Manifest, limits: Limits) -> None:
    """Holds an uploaded bundle's manifest to what Fairhead itself could have written."""
    if not _is_storable(manifest.model_dump()):
        raise invalid_bundle("its manifest holds a NUL or a number that is not finite")
    check_name(manifest.backbone.name, manifest.family, "file")
    try:
        fault = next(
            (part for part, is_sound in _manifest_parts(manifest, limits) if not is_sound), None
        )
    except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError) as error:
        raise invalid_bundle("its manifest is damaged") from error
    if fault:
        raise invalid_bundle(f"its manifest's `{fault}` is not valid")


def _manifest_parts(manifest: Manifest, limits: Limits) -> Iterator[tuple[str, bool]]:
    backbone, family, count = manifest.backbone, manifest.family, len(manifest.classes)
    yield "classes", 2 <= count <= 100 * limits.max_classes
    yield "classes", len(set(class_keys(manifest.classes))) == count
    yield "positive", manifest.positive in (None, *range(count))
    yield "kind", family in manifest.modality.families
    yield "provenance", 0 <= manifest.provenance.get("repeated_test_share", 0) <= 1
    if manifest.calibration is not None:
        Calibration.from_json(manifest.calibration)
    # A stored model's settings become a job's, so they have the same bounds.
    BackboneSpec(hidden=list(backbone.hidden) or None, image_size=backbone.image_size)
    yield "backbone", bool(backbone.hidden) == ("hidden" in family.defaults)
    yield from manifest.modality.check_stored(backbone, manifest.encoder, limits)
    origin = manifest.origin
    yield "origin", origin is None or (family.takes_uploads and _origin_fits(origin, count))


def _origin_fits(origin: Origin, count: int) -> bool:
    is_one_logit = count == 2 and origin.outputs in ([0], [1])
    return is_one_logit or sorted(origin.outputs) == list(range(count))


def _is_storable(value: object) -> bool:
    """Whether a database takes it as JSON."""
    if isinstance(value, dict):
        return all(map(_is_storable, [*value, *value.values()]))
    if isinstance(value, list | tuple):
        return all(map(_is_storable, value))
    if isinstance(value, str):
        return "\0" not in value
    return not isinstance(value, float) or math.isfinite(value)
