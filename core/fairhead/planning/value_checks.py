"""Checks that a job's datasets spell their labels and groups alike."""

from fairhead.data.values import show_some
from fairhead.errors import InputError
from fairhead.notices import Notice
from fairhead.planning.label_values import label_key
from fairhead.planning.rows import Rows
from fairhead.spec import JudgedSpec
from fairhead.spellings import colliding_codes, respelled_warnings


def check_spellings(spec: JudgedSpec, rows: Rows) -> list[Notice]:
    """Refuses labels that would be split or merged, and warns of groups that may be."""
    if spec.label is not None and spec.label_threshold is None:
        _check_label(spec, spec.label, rows)
    new_values = {
        each.column: rows.new_values(rows.unmatched_categories(each.column, f"sensitive.{index}"))
        for index, each in enumerate(spec.attributes)
        if len(rows.datasets) > 1 and not each.bins
    }
    new_groups = [
        Notice(
            "new_groups",
            f"The held-out datasets have groups of their own: {each.describe_unseen(name)}. If "
            "they are other spellings, spell them alike, or their figures stay apart.",
        )
        for name, each in new_values.items()
        if each.unseen
    ]
    return [*respelled_warnings(new_values), *new_groups]


def _check_label(spec: JudgedSpec, label: str, rows: Rows) -> None:
    codes = colliding_codes(rows.datasets[0].table([label], compact=True)[label])
    if codes and "." in label_key(codes[0]):
        raise InputError(
            "ambiguous_code",
            f"The label {label!r} holds {show_some(codes)}, which would be one class.",
            field="label",
            hint="If they differ, put a letter before each code. If not, spell them alike.",
        )
    if len(rows.datasets) == 1:
        return
    mapped = {label_key(value): label_key(target) for value, target in spec.label_map.items()}
    respelled = rows.new_values(rows.unmatched_categories(label, "label")).respelled
    apart = {
        other: first
        for other, first in sorted(respelled.items())
        if len({mapped.get(key, key) for key in map(label_key, (other, first))}) > 1
    }
    if apart:
        raise InputError(
            "unseen_label",
            f"The label {label!r} is spelled {show_some(apart.values())} in the main dataset, and "
            f"{show_some(apart)} in another.",
            field="label",
            hint="Map one spelling to the other with `label_map`.",
        )
