"""What a job takes from a stored model: how it reads columns, and whether it predicts the label."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from fairhead.bundle.manifest import Manifest, read_manifest
from fairhead.common.errors import InputError, Notice
from fairhead.common.population import LabelValue
from fairhead.data.classes import class_places
from fairhead.data.rows import Rows, formats_of
from fairhead.data.values import show_some
from fairhead.spec import JobSpec, Spec


def is_new_task(spec: JobSpec, manifest: Manifest) -> bool:
    if spec.backbone.new_task is not None:
        return spec.backbone.new_task
    return manifest.label is not None and manifest.label.casefold() != spec.label.casefold()


def check_stored_model(
    spec: JobSpec, models: Mapping[str, Path], classes: Sequence[LabelValue]
) -> list[Notice]:
    """Takes the spec with its split filled in."""
    if spec.backbone.model is None:
        return []
    _check_unseen(spec)
    manifest = read_manifest(models[spec.backbone.model])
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
            f"The parts {show_some(drawn)} are drawn at random from the same rows, so the network "
            f"cannot be new to {show_some(declared)} alone.",
            field="backbone.unseen",
            hint="List them all, or mark the unseen rows with `split.column` or a dataset of "
            "their own.",
        )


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
