"""The features of a job that starts from a stored table model."""

from pathlib import Path

from fairhead.bundle.manifest import read_manifest
from fairhead.common.errors import InputError
from fairhead.data.rows import Rows
from fairhead.data.values import show_some
from fairhead.data.vectors import flawed
from fairhead.modalities.table.encoding import Feature, TableEncoder
from fairhead.modalities.table.features import check_features, reserved_columns
from fairhead.spec import JobSpec

_FIELD = "backbone.model"


def stored_features(spec: JobSpec, rows: Rows, bundle: Path) -> tuple[Feature, ...]:
    encoder = TableEncoder.from_json(read_manifest(bundle).encoder or {"inputs": []})
    if missing := [name for name in encoder.columns if name not in rows.columns]:
        raise InputError(
            "missing_column",
            f"The stored model needs columns that the dataset lacks: {show_some(missing)}.",
            field=_FIELD,
            hint="Add them, or train a new backbone.",
        )
    if barred := sorted(reserved_columns(spec).intersection(encoder.columns)):
        raise InputError(
            "conflicting_roles",
            f"The stored model reads {show_some(barred)}, which this job keeps from the model.",
            field=_FIELD,
            hint="Train a new backbone, or allow the columns with `sensitive_as_input` or a "
            "shorter `exclude`.",
        )
    check_features(encoder.features, rows, _FIELD)
    for name, width in encoder.embedding_widths.items():
        if (found := rows.columns[name].width) != width:
            raise flawed(name, f"the stored model takes {width} numbers a row, not {found}", _FIELD)
    return encoder.features
