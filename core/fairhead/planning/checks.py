"""Checks a spec's datasets, columns and size, before the rows are grouped and split."""

from collections.abc import Mapping

from fairhead.common.errors import InputError, Notice
from fairhead.common.limits import Limits
from fairhead.data.classes import label_key
from fairhead.data.dataset import Dataset
from fairhead.data.lists import read_lists
from fairhead.data.rows import Rows
from fairhead.data.spellings import colliding_codes, respelled_warnings
from fairhead.data.values import show_some
from fairhead.notions import NOTIONS
from fairhead.spec import AuditSpec, JobSpec, JudgedSpec, Spec

Roles = Mapping[str, str | None]
"""The column, if any, that each field names."""


def gather_rows(spec: Spec, datasets: Mapping[str, Dataset], limits: Limits) -> Rows:
    found: dict[str, Dataset] = {}
    for field, dataset_id in spec.dataset_fields.items():
        if dataset_id not in datasets:
            raise InputError(
                "unknown_dataset",
                f"There is no dataset {dataset_id!r}.",
                field=field,
                hint="Give the id of an uploaded dataset. Write a fraction without quotes.",
            )
        profile = datasets[dataset_id].profile
        for other, earlier in found.items():
            if earlier.profile.digest == profile.digest:
                raise InputError(
                    "contradictory_split",
                    f"`{field}` has the same rows as `{other}`.",
                    field=field,
                    hint="Held-out rows must be other rows. Leave it out to have them drawn.",
                )
            if earlier.profile.kind != profile.kind:
                raise InputError(
                    "mixed_dataset_kinds",
                    f"`{field}` is of kind {profile.kind}, but `{other}` is not.",
                    field=field,
                    hint="Use only tables, or only images.",
                )
        found[field] = datasets[dataset_id]
    return Rows(tuple(found.values()), tuple(found), limits)


def upload_warnings(rows: Rows) -> list[Notice]:
    """The warnings from reading the files. The library's users see them only in the report."""
    return list(dict.fromkeys(w for dataset in rows.datasets for w in dataset.profile.warnings))


def check_audit_roles(spec: AuditSpec, rows: Rows) -> None:
    periods = spec.over.column if spec.over else None
    exclusive = {"prediction_column": spec.prediction_column, "over.column": periods}
    _check_columns(spec, rows, exclusive, {"group_by": spec.group_by})


def check_roles(spec: JobSpec, rows: Rows) -> None:
    exclusive = {"split.column": spec.split.column}
    _check_columns(spec, rows, exclusive, {"split.group_by": spec.split.group_by})
    for index, column in enumerate(spec.exclude):
        rows.require_known(column, f"exclude.{index}")


def _check_columns(spec: JudgedSpec, rows: Rows, exclusive: Roles, shared: Roles) -> None:
    """A column with an `exclusive` role can have no other."""
    sensitive = {
        f"sensitive.{index}" + (f".flags.{place}" if each.flags else ""): column
        for index, each in enumerate(spec.attributes)
        for place, column in enumerate(each.columns)
    }
    may_be_lists = {each.column for each in spec.attributes if not each.bins}
    exclusive = {"label": spec.label, **sensitive, **exclusive, "sample_weight": spec.sample_weight}
    roles = {**exclusive, "id_column": spec.id_column, **shared}
    owners: dict[str, str] = {}
    for field, column in roles.items():
        if column is None:
            continue
        if field in sensitive:
            _check_in_main(rows, column, field)
        rows.require(column, field, lists=field in sensitive and column in may_be_lists)
        if (owner := owners.setdefault(column, field)) != field and owner in exclusive:
            is_label = owner == "label" and field in sensitive
            raise InputError(
                "label_is_sensitive" if is_label else "conflicting_roles",
                f"Column {column!r} is both `{owner}` and `{field}`.",
                field=field,
                hint="Use a different column for each.",
            )
    for index, column in enumerate(spec.categorical):
        rows.require_known(column, f"categorical.{index}")
    if not any(attribute.constrain for attribute in spec.attributes):
        raise InputError(
            "nothing_constrained",
            'Every sensitive column has "constrain": false.',
            field="sensitive",
            hint="Constrain at least one.",
        )


def _check_in_main(rows: Rows, column: str, field: str) -> None:
    if column not in rows.columns and any(column in columns for columns in rows.profiles):
        raise InputError(
            "unknown_column",
            f"The main dataset has no column {column!r}, though a held-out one has.",
            field=field,
            hint="If its rows' groups are not known, add the column with empty cells.",
        )


def check_effort(spec: JobSpec, limits: Limits) -> None:
    fits = sum(method.fits(NOTIONS[name]) for method in spec.methods for name in set(spec.notions))
    if spec.compare and spec.compare.search == "every_seed":
        fits *= spec.compare.seeds
    elif spec.compare:
        fits += len(spec.methods) * len(set(spec.notions)) * (spec.compare.seeds - 1)
    if fits > limits.max_fits:
        raise InputError(
            "too_many_fits",
            f"The job would fit about {fits:,} models, and the limit is {limits.max_fits:,}.",
            field="compare" if spec.compare else "method",
            hint="Use smaller grids, or fewer methods and seeds. The operator can raise "
            "FAIRHEAD_MAX_FITS.",
        )


def check_spellings(spec: JudgedSpec, rows: Rows) -> list[Notice]:
    """Refuses labels that would be split or merged, and warns of groups that may be."""
    if spec.label is not None and spec.label_threshold is None:
        _check_label(spec, spec.label, rows)
    new_values = {
        each.column: rows.new_values(rows.unmatched_categories(each.column, f"sensitive.{index}"))
        for index, each in enumerate(spec.attributes)
        if len(rows.datasets) > 1
        and each.column
        and not each.bins
        and not read_lists(rows, each.column, each.separator, f"sensitive.{index}")
    }
    new_groups = [
        Notice(
            "new_groups",
            f"The held-out datasets have groups of their own: {each.describe_unseen(name)}. If "
            "they are other spellings, spell them alike, or their figures stay apart.",
        )
        for name, each in new_values.items()
        if each.unseen and each.known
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
