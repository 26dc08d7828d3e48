"""Chooses the columns that a table model sees, judging each by the rows outside the test part."""

from collections import defaultdict
from collections.abc import Sequence

from fairhead.arrays import Mask
from fairhead.data.encoding import Feature
from fairhead.data.values import show_some
from fairhead.errors import InputError
from fairhead.notices import Notice
from fairhead.planning.column_kinds import Evidence, judge_column
from fairhead.planning.rows import Rows
from fairhead.spec import JobSpec

_OVERRIDE = " List one under `categorical` to use its values as categories."
_LEFT_OUT = {
    "identifier": ("they look like identifiers", _OVERRIDE),
    "date": ("they hold dates or times", " Derive numbers, such as an age, to use them."),
    "free_text": ("they hold free text", _OVERRIDE),
    "constant": ("they have one value or none", ""),
    "unsupported": ("their cells hold lists, records or bytes", ""),
}


def choose_features(
    spec: JobSpec, rows: Rows, seen: Mask
) -> tuple[tuple[Feature, ...], list[Notice]]:
    judged = rows.without_test_dataset()
    evidence = Evidence(judged, seen[: len(judged)], test_is_given=spec.split.column is not None)
    features, warnings = [], []
    left_out = defaultdict(list)
    reserved = reserved_columns(spec)
    for name, column in rows.columns.items():
        if name in reserved:
            continue
        kind, remarks = judge_column(column, evidence, is_code=name in spec.categorical)
        warnings += remarks
        match kind:
            case "numeric" | "categorical":
                features.append(Feature(name, kind))
            case _:
                left_out[kind].append(name)
    for code, names in left_out.items():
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


def reserved_columns(spec: JobSpec) -> set[str]:
    sensitive = [] if spec.sensitive_as_input else [a.column for a in spec.attributes]
    roles = (spec.id_column, spec.split.column, spec.split.group_by, spec.sample_weight)
    return {spec.label, *sensitive, *spec.exclude, *filter(None, roles)}


def check_features(features: Sequence[Feature], rows: Rows, field: str) -> None:
    """Refuses now what the encoder would refuse in the middle of the job."""
    for feature in features:
        rows.require(feature.name, field)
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
