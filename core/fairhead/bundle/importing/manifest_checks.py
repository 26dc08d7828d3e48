"""Holds an uploaded bundle's manifest to what Fairhead itself could have written."""

import math
from collections.abc import Iterator
from typing import Any

from fairhead.backbones.families import family_of
from fairhead.backbones.settings import BackboneSpec
from fairhead.backbones.vision.names import check_name
from fairhead.bundle.manifest import Manifest, Origin, invalid_bundle
from fairhead.common.limits import Limits
from fairhead.data.classes import class_keys
from fairhead.metrics.calibration import Calibration
from fairhead.modalities.table.encoding import TableEncoder


def check_manifest(manifest: Manifest, limits: Limits) -> None:
    if not _is_storable(manifest.model_dump()):
        raise invalid_bundle("its manifest holds a NUL or a number that is not finite")
    check_name(manifest.backbone.name, "file")
    try:
        fault = next((part for part, is_sound in _parts(manifest, limits) if not is_sound), None)
    except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError) as error:
        raise invalid_bundle("its manifest is damaged") from error
    if fault:
        raise invalid_bundle(f"its manifest's `{fault}` is not valid")


def _parts(manifest: Manifest, limits: Limits) -> Iterator[tuple[str, bool]]:
    backbone, count = manifest.backbone, len(manifest.classes)
    yield "classes", 2 <= count <= 100 * limits.max_classes
    yield "classes", len(set(class_keys(manifest.classes))) == count
    yield "positive", manifest.positive in (None, *range(count))
    yield "kind", manifest.kind == family_of(backbone.name).kind
    yield "provenance", 0 <= manifest.provenance.get("repeated_test_share", 0) <= 1
    if manifest.calibration is not None:
        Calibration.from_json(manifest.calibration)
    # A stored model's settings become a job's, so they have the same bounds.
    BackboneSpec(hidden=list(backbone.hidden) or None, image_size=backbone.image_size)
    yield "backbone", bool(backbone.hidden) == (backbone.name == "mlp")
    if manifest.kind == "images":
        size, sides = backbone.image_size, backbone.resize
        yield (
            "backbone",
            size is not None and len(sides) <= 2 and all(size <= s <= 4096 for s in sides),
        )
        black, white = backbone.grey_range or (0, 1)
        yield "backbone", black < white and math.isfinite(256 / (white - black))
        yield "encoder", manifest.encoder is None
        yield "origin", manifest.origin is None or _fits(manifest.origin, count)
    else:
        yield "backbone", backbone.image_size is None and backbone.grey_range is None
        yield "origin", manifest.origin is None
        entries = (manifest.encoder or {})["inputs"]
        yield "encoder", 0 < len(entries) <= limits.max_columns and all(map(_is_sound, entries))
        encoder = TableEncoder.from_json({"inputs": entries})
        yield "encoder", len(set(encoder.columns)) == len(entries)
        yield "encoder", encoder.width == backbone.input_width


def _fits(origin: Origin, count: int) -> bool:
    is_one_logit = count == 2 and origin.outputs in ([0], [1])
    return is_one_logit or sorted(origin.outputs) == list(range(count))


def _is_sound(entry: dict[str, Any]) -> bool:
    if not (isinstance(entry["name"], str) and isinstance(entry.get("flags_missing", True), bool)):
        return False
    if entry["kind"] == "categorical":
        values = entry["values"]
        if not all(
            isinstance(entry.get(k, True), bool) for k in ("as_written", "matches_spellings")
        ):
            return False
        is_text = isinstance(values, list) and all(isinstance(value, str) for value in values)
        return is_text and len(set(values)) == len(values)
    if entry["kind"] == "embedding":
        shifts, scales = entry["shift"], entry["scale"]
    else:
        shifts, scales = [entry["shift"]], [entry["scale"]]
        if not float("-inf") < entry["low"] <= entry["high"] or not math.isfinite(entry["fill"]):
            return False
    pairs = list(zip(shifts, scales, strict=True))
    return bool(pairs) and all(math.isfinite(shift) and scale > 0 for shift, scale in pairs)


def _is_storable(value: object) -> bool:
    """Whether a database takes it as JSON."""
    if isinstance(value, dict):
        return all(map(_is_storable, [*value, *value.values()]))
    if isinstance(value, list | tuple):
        return all(map(_is_storable, value))
    if isinstance(value, str):
        return "\0" not in value
    return not isinstance(value, float) or math.isfinite(value)
