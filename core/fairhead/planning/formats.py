"""Reads a job's datasets as its model's training file was read."""

from collections.abc import Collection, Mapping
from dataclasses import replace
from pathlib import Path

from fairhead.bundle.manifest import read_manifest
from fairhead.data.options import CellFormat
from fairhead.data.profile import DatasetProfile
from fairhead.planning.names import is_numeric
from fairhead.planning.rows import Rows
from fairhead.spec import Spec


def read_as_in_training(spec: Spec, rows: Rows, models: Mapping[str, Path]) -> Rows:
    """Applies a stored model's formats to all datasets, and the main dataset's to the others."""
    datasets = rows.datasets
    for model in spec.stored_models.values():
        if model in models:
            formats = read_manifest(models[model]).formats
            datasets = tuple(dataset.read_like(formats) for dataset in datasets)
    main, *others = datasets
    like = formats_of(main.profile, rows.columns) if others else {}
    return replace(rows, datasets=(main, *(dataset.read_like(like) for dataset in others)))


def formats_of(profile: DatasetProfile, names: Collection[str]) -> dict[str, CellFormat]:
    """A column that was text stays as written, and one that held numbers is read as numbers."""
    return {
        column.name: (column.format or CellFormat()).model_copy(
            update={"text": column.type in ("text", "date"), "number": is_numeric(column)}
        )
        for column in profile.columns
        if column.name in names and column.type not in ("embedding", "other")
    }


def inherit_formats(
    own: Mapping[str, CellFormat], stored: Mapping[str, CellFormat]
) -> dict[str, CellFormat]:
    """For a model that is trained further on another file. The markers of both files apply."""
    formats = dict(own)
    for name in own.keys() & stored.keys():
        old, new = stored[name], own[name]
        kept = new if new.decimal and not (old.decimal or old.text) else old
        markers = list(dict.fromkeys([*old.missing, *new.missing]))
        formats[name] = kept.model_copy(update={"missing": markers})
    return formats
