"""What a job takes from a stored model: how it reads columns, and whether it predicts the label."""

from collections.abc import Sequence
from dataclasses import replace

from fairhead.bundle.manifest import Manifest
from fairhead.common.errors import InputError, Notice
from fairhead.common.population import LabelValue
from fairhead.data.classes import class_places
from fairhead.data.rows import Rows, formats_of
from fairhead.data.values import show_some
from fairhead.modalities.base import Feature
from fairhead.spec import JobSpec


def is_new_task(spec: JobSpec, manifest: Manifest) -> bool:
    if spec.backbone.new_task is not None:
        return spec.backbone.new_task
    return manifest.label is not None and manifest.label.casefold() != spec.label.casefold()


def check_inputs(manifest: Manifest, rows: Rows, field: str) -> Sequence[Feature]:
    """The columns that the model reads. Raises `InputError` unless it can read these rows."""
    if manifest.modality.dataset_kind != rows.kind:
        raise InputError(
            "model_mismatch",
            f"The model takes {manifest.modality.noun}, and the dataset is of kind {rows.kind}.",
            field="model",
            hint="Use data of the kind that the model was trained on.",
        )
    preprocessor = manifest.preprocessor()
    if missing := [each.name for each in preprocessor.features if each.name not in rows.columns]:
        raise InputError(
            "missing_column",
            f"The model needs columns that the dataset lacks: {show_some(missing)}.",
            field=field,
            hint="Name the dataset's own column with `text_column`."
            if "text_column" in preprocessor.settings
            else "Add them under these names. Their order, and other columns, do not matter.",
        )
    preprocessor.check(rows, field)
    return preprocessor.features


def check_stored_model(
    spec: JobSpec, manifest: Manifest, features: Sequence[Feature], classes: Sequence[LabelValue]
) -> list[Notice]:
    """Takes the spec with its split filled in."""
    if barred := sorted(spec.reserved_columns & {feature.name for feature in features}):
        raise InputError(
            "conflicting_roles",
            f"The stored model reads {show_some(barred)}, which this job keeps from the model.",
            field="backbone.model",
            hint="Train a new backbone, or allow the columns with `sensitive_as_input` or a "
            "shorter `exclude`.",
        )
    _check_unseen(spec)
    if not is_new_task(spec, manifest):
        if class_places(manifest.classes, classes) is None:
            raise InputError(
                "class_mismatch",
                f"The stored model's classes are {show_some(manifest.classes)}, but the label "
                f"{spec.label!r} has {show_some(classes)}.",
                field="backbone.model",
                hint="If they are other spellings, set `label_map`. If the model was made to "
                "predict something else, set `backbone.new_task`.",
            )
    elif manifest.family.has_trees:
        raise InputError(
            "backbone_mismatch",
            f"The stored model was made to predict something else than {spec.label!r}, and its "
            "trees are of no use for a new task.",
            field="backbone.new_task",
            hint="If the two are one label, set `backbone.new_task` to false.",
        )
    elif spec.backbone.new_task is None:
        message = (
            f"The stored model predicts {manifest.label!r}, not {spec.label!r}, so only its "
            "backbone is used, and the report has no `original`. If the two are one label, set "
            "`backbone.new_task` to false."
        )
        return [Notice("new_task", message)]
    return []


def _check_unseen(spec: JobSpec) -> None:
    drawn = [
        p for p in ("train", "validation", "test") if isinstance(getattr(spec.split, p), float)
    ]
    declared = [part for part in drawn if part in (spec.backbone.unseen or [])]
    if declared and declared != drawn:
        raise InputError(
            "contradictory_split",
            f"The parts {show_some(drawn)} are drawn at random from the same rows, so the model "
            f"cannot be new to {show_some(declared)} alone.",
            field="backbone.unseen",
            hint="List them all, or mark the unseen rows with `split.column` or a dataset of "
            "their own.",
        )


def read_as_in_training(rows: Rows, stored: Manifest | None) -> Rows:
    """Applies a stored model's formats to all datasets, and the main dataset's to the others."""
    datasets = (
        [each.read_like(stored.formats) for each in rows.datasets] if stored else rows.datasets
    )
    main, *others = datasets
    like = formats_of(main.profile, rows.columns) if others else {}
    return replace(rows, datasets=(main, *(dataset.read_like(like) for dataset in others)))
