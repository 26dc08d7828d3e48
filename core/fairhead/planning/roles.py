"""Checks that the datasets and columns that a spec names exist, and that their roles agree."""

from collections.abc import Mapping

from fairhead.data.dataset import Dataset
from fairhead.errors import InputError
from fairhead.limits import Limits
from fairhead.notices import Notice
from fairhead.planning.rows import Rows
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
    """What was noticed when the files were read. A user of the library sees it nowhere else."""
    return list(dict.fromkeys(w for dataset in rows.datasets for w in dataset.profile.warnings))


def check_audit_roles(spec: AuditSpec, rows: Rows) -> None:
    exclusive = {"prediction_column": spec.prediction_column}
    _check_columns(spec, rows, exclusive, {"group_by": spec.group_by})


def check_roles(spec: JobSpec, rows: Rows) -> None:
    exclusive = {"split.column": spec.split.column}
    _check_columns(spec, rows, exclusive, {"split.group_by": spec.split.group_by})
    for index, column in enumerate(spec.exclude):
        rows.require_known(column, f"exclude.{index}")
    if spec.sensitive_as_input and rows.kind == "images":
        raise InputError(
            "images_have_no_columns",
            "An image model sees only the pixels.",
            field="sensitive_as_input",
            hint="Leave `sensitive_as_input` out.",
        )


def _check_columns(spec: JudgedSpec, rows: Rows, exclusive: Roles, shared: Roles) -> None:
    """A column with an `exclusive` role can have no other."""
    sensitive = {f"sensitive.{i}": a.column for i, a in enumerate(spec.attributes)}
    exclusive = {"label": spec.label, **sensitive, **exclusive, "sample_weight": spec.sample_weight}
    roles = {**exclusive, "id_column": spec.id_column, **shared}
    owners: dict[str, str] = {}
    for field, column in roles.items():
        if column is None:
            continue
        rows.require(column, field)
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
