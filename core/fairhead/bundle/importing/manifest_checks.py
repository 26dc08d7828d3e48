"""Holds an uploaded bundle's manifest to what Fairhead itself could have written."""

import math
from collections.abc import Iterator

from fairhead.backbones.architecture import Origin
from fairhead.backbones.settings import BackboneSpec
from fairhead.bundle.manifest import Manifest, invalid_bundle
from fairhead.common.limits import Limits
from fairhead.data.classes import class_keys
from fairhead.metrics.calibration import Calibration
from fairhead.modalities.registry import check_name


def check_manifest(manifest: Manifest, limits: Limits) -> None:
    if not _is_storable(manifest.model_dump()):
        raise invalid_bundle("its manifest holds a NUL or a number that is not finite")
    check_name(manifest.backbone.name, manifest.family, "file")
    try:
        fault = next((part for part, is_sound in _parts(manifest, limits) if not is_sound), None)
    except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError) as error:
        raise invalid_bundle("its manifest is damaged") from error
    if fault:
        raise invalid_bundle(f"its manifest's `{fault}` is not valid")


def _parts(manifest: Manifest, limits: Limits) -> Iterator[tuple[str, bool]]:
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
    yield "origin", origin is None or (family.takes_uploads and _fits(origin, count))


def _fits(origin: Origin, count: int) -> bool:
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
