"""Chooses the columns that a table model sees, judging each by the rows outside the test part."""

from collections import defaultdict
from collections.abc import Sequence

from fairhead.backbones.transformers.families import EXAMPLE
from fairhead.common.arrays import Mask
from fairhead.common.errors import InputError, Notice
from fairhead.data.profile import is_numeric
from fairhead.data.rows import Rows
from fairhead.data.values import show_some
from fairhead.modalities.base import Feature
from fairhead.modalities.table.column_kinds import Evidence, judge_column
from fairhead.spec import JobSpec

_OVERRIDE = " List one under `categorical` to use its values as categories."
_EMBEDDING_COLUMNS = 8
_LEFT_OUT = {
    "identifier": ("they look like identifiers", _OVERRIDE),
    "date": ("they hold dates or times", " Derive numbers, such as an age, to use them."),
    "free_text": (
        "they hold free text",
        f' To classify the text, set "backbone": {{"name": "{EXAMPLE}", "text_column": ...}}.'
        + _OVERRIDE,
    ),
    "constant": ("they have one value or none", ""),
    "unsupported": ("their cells hold records, bytes or lists of other things than numbers", ""),
}


def choose_features(
    spec: JobSpec, rows: Rows, seen: Mask
) -> tuple[tuple[Feature, ...], list[Notice]]:
    judged = rows.without_test_dataset()
    evidence = Evidence(judged, seen[: len(judged)], test_is_given=spec.split.column is not None)
    features: list[Feature] = []
    warnings = []
    left_out: dict[str, list[str]] = defaultdict(list)
    reserved = spec.reserved_columns
    for name, column in rows.columns.items():
        if name in reserved:
            continue
        kind, remarks = judge_column(column, evidence, is_code=name in spec.categorical)
        warnings += remarks
        match kind:
            case "numeric" | "categorical" | "embedding":
                features.append(Feature(name, kind))
            case _:
                left_out[kind].append(name)
    if spec.backbone.name == "none" and len(features) >= _EMBEDDING_COLUMNS:
        features, about_units = _restore_units(features, left_out, rows)
        warnings += about_units
    for code, names in left_out.items():
        if not names:
            continue
        reason, advice = _LEFT_OUT[code]
        message = f"These columns are not features, because {reason}: {show_some(names, 30)}."
        warnings.append(Notice(f"{code}_column", message + advice))
    if not features:
        raise InputError(
            "no_features",
            " ".join(["No column is left for the model to see.", *(w.message for w in warnings)]),
            field="exclude" if spec.exclude else "dataset",
            hint="It takes a column besides the label, the sensitive columns and those excluded.",
        )
    check_features(features, rows, "dataset")
    return tuple(features), warnings


def _restore_units(
    features: list[Feature], left_out: dict[str, list[str]], rows: Rows
) -> tuple[list[Feature], list[Notice]]:
    """Takes back the constant columns of a table of numbers, which is an embedding spread out.

    They are units that never fire, and the layer that is handed back needs a weight for each.
    """
    units = [
        name
        for name in left_out["constant"]
        if all(name in c and is_numeric(c[name]) and not c[name].missing for c in rows.profiles)
    ]
    if not units or any(feature.kind != "numeric" for feature in features):
        return features, []
    kept = {*units, *(feature.name for feature in features)}
    left_out["constant"] = [name for name in left_out["constant"] if name not in kept]
    message = (
        "These columns have one value, and stay features only so that the model has a weight for "
        f"every column: {show_some(units, 30)}. List any that are no inputs under `exclude`."
    )
    restored = [Feature(name, "numeric") for name in rows.columns if name in kept]
    return restored, [Notice("constant_input", message)]


def check_features(features: Sequence[Feature], rows: Rows, field: str) -> None:
    """Refuses now what the encoder would refuse in the middle of the job."""
    for feature in features:
        rows.require(feature.name, field, embedding=feature.kind == "embedding")
        profiles = [columns[feature.name] for columns in rows.profiles]
        if feature.kind != "numeric":
            continue
        if any(profile.type in ("text", "date") for profile in profiles):
            rows.numbers(feature.name, field)
        if count := sum(profile.infinite for profile in profiles):
            raise InputError(
                "infinite_value",
                f"Column {feature.name!r} is infinite in {count:,} rows.",
                field=field,
                hint="Make those cells finite or empty, or list the column under `exclude`.",
            )
