"""Fairhead without the service: a job as one function call."""

from collections.abc import Mapping
from os import PathLike, fspath
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from fairhead.bundle import importing
from fairhead.bundle.importing.description import description_type
from fairhead.bundle.model import Model, load
from fairhead.common.errors import InputError
from fairhead.common.progress import OnProgress
from fairhead.data.dataset import Dataset, dataset_from_table, read_dataset
from fairhead.data.options import ReadOptions
from fairhead.pipeline.provenance import Identity
from fairhead.pipeline.result import Result
from fairhead.pipeline.run import run_job
from fairhead.planning.plan import Sources
from fairhead.report.schema import Report
from fairhead.spec import AnySpec, AuditSpec, JobSpec


def finetune(
    data: Any,
    *,
    datasets: Mapping[str, Any] | None = None,
    read: Mapping[str, Any] | None = None,
    cache: str | PathLike[str] | None = None,
    device: str = "auto",
    on_progress: OnProgress | None = None,
    **spec: Any,
) -> Result:
    """Trains a fair classifier in this process, and evaluates it on held-out rows.

    Args:
        data: The path of a table or of an archive of images, a DataFrame, an Arrow table, a dict of
            columns or a list of dicts.
        datasets: Further data, under the names that `split.validation` and `split.test` use.
        read: Upload options for every dataset, such as `{"missing": ["-999"]}`.
        cache: A folder that keeps the pretrained backbone and its features for later calls.
        device: `cpu`, `cuda`, `cuda:N`, or `auto` for a GPU if there is one.
        on_progress: Called often with the `stage` and `fraction`. An error in it stops the job.
        **spec: The fields of `JobSpec`. `label` and `sensitive` are required, and `backbone.model`
            is a bundle's path.

    Returns:
        The model, its report, and its predictions for every row.

    Raises:
        InputError: The data cannot be read, or the spec does not fit it.
        pydantic.ValidationError: The spec or `read` has an unknown field or an invalid value.
    """
    job = JobSpec.model_validate({"dataset": "data", **spec})
    return _run(job, {**(datasets or {}), job.dataset: data}, read, cache, device, on_progress)


def audit(
    data: Any, *, read: Mapping[str, Any] | None = None, device: str = "auto", **spec: Any
) -> Report:
    """Measures the fairness of a saved model, or of a column of decisions, on every row.

    Args:
        data: The rows, in any form that `finetune` takes.
        read: Upload options, as for `finetune`.
        device: Where to run the model, as for `finetune`.
        **spec: The fields of an audit. It needs `sensitive`, and either `model` (a bundle's path)
            or `prediction_column`. Without `label`, it gives only the figures that need none.

    Returns:
        The report, as a dict.

    Raises:
        InputError: The data or the bundle cannot be read, or the spec does not fit them.
        pydantic.ValidationError: The spec or `read` has an unknown field or an invalid value.
    """
    if isinstance(spec.get("model"), PathLike):
        spec["model"] = fspath(spec["model"])
    job = AuditSpec.model_validate({"kind": "audit", "dataset": "data", **spec})
    return _run(job, {job.dataset: data}, read, None, device, None).report


def compare(data: Any, *, methods: list[Any], **options: Any) -> Report:
    """Runs several methods on the same split and features, and says which did best.

    Args:
        data: The rows, in any form that `finetune` takes.
        methods: Each is a method's name, or a dict with its `name` and settings.
        **options: The comparison's `notions`, `seeds` and `search`, and any argument of `finetune`
            except `method` and `require`.

    Returns:
        The report, as a dict with `comparison` and `recommendations`. No model is kept.

    Raises:
        InputError: The data cannot be read, or the spec does not fit it.
        pydantic.ValidationError: The spec has an unknown field or an invalid value.
    """
    names = ("notions", "seeds", "search")
    comparison = {"methods": methods, **{n: options.pop(n) for n in names if n in options}}
    return finetune(data, kind="compare", compare=comparison, **options).report


def import_model(path: str | PathLike[str], **description: Any) -> Model:
    """Opens a team's own model. Save it as a bundle to use it in `finetune` or `audit`.

    Args:
        path: A LightGBM or XGBoost file, a zip of a `save_pretrained` folder, or an image
            network's safetensors weights.
        **description: The fields of an upload, such as `library`, `classes` and `positive`.

    Returns:
        The model, ready to `predict` and to `save`.

    Raises:
        InputError: The file is damaged, unsupported, or does not fit the description.
    """
    described = description_type(description).model_validate(description) if description else None
    with TemporaryDirectory(prefix="fairhead-") as scratch:
        importing.import_model(Path(path), described, Path(scratch, "model.zip"))
        return load(Path(scratch, "model.zip"))


def _run(
    job: AnySpec,
    given: Mapping[str, Any],
    read: Mapping[str, Any] | None,
    cache: str | PathLike[str] | None,
    device: str,
    on_progress: OnProgress | None,
) -> Result:
    for field, name in job.dataset_fields.items():
        if name not in given:
            raise InputError(
                "unknown_dataset",
                f"There is no dataset {name!r}.",
                field=field.partition(".")[0],
                hint="Pass it in `datasets`.",
            )
    options = ReadOptions.model_validate(read or {})
    with TemporaryDirectory(prefix="fairhead-", ignore_cleanup_errors=True) as scratch:
        sources = Sources(
            {
                name: _open(given[name], Path(scratch, str(index)), options)
                for index, name in enumerate(job.dataset_fields.values())
            },
            {model: Path(model) for model in job.stored_models.values()},
        )
        folder = Path(cache or Path(scratch, "cache"))
        paths = {name: data for name, data in given.items() if isinstance(data, str | PathLike)}
        identity = Identity(filenames={name: Path(path).name for name, path in paths.items()})
        return run_job(
            job, sources, cache=folder, device=device, on_progress=on_progress, identity=identity
        )


def _open(data: Any, folder: Path, options: ReadOptions) -> Dataset:
    folder.mkdir()
    if isinstance(data, str | PathLike):
        return read_dataset(Path(data), folder, options=options)
    return dataset_from_table(data, folder, options=options)
