"""Fairhead without the service: a job as one function call."""

from collections.abc import Mapping
from os import PathLike, fspath
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from fairhead.common.errors import InputError
from fairhead.common.progress import OnProgress
from fairhead.data.dataset import Dataset, dataset_from_table, read_dataset
from fairhead.data.options import ReadOptions
from fairhead.pipeline.provenance import Identity
from fairhead.pipeline.result import Result
from fairhead.pipeline.run import run_job
from fairhead.planning.plan import Sources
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
    """Runs a job on a file's path or an in-memory table. The other keywords are the spec's fields.

    `datasets` holds the further data that `split` names, and `backbone.model` is a bundle's path.
    `read` holds the upload options, such as `encoding` and `missing`.
    With a `cache` folder, a later call reuses this one's pretraining and features.
    """
    job = JobSpec.model_validate({"dataset": "data", **spec})
    return _run(job, {**(datasets or {}), job.dataset: data}, read, cache, device, on_progress)


def audit(
    data: Any, *, read: Mapping[str, Any] | None = None, device: str = "auto", **spec: Any
) -> dict[str, Any]:
    """The report on a bundle, whose path is `model`, or on the data's `prediction_column`."""
    if isinstance(spec.get("model"), PathLike):
        spec["model"] = fspath(spec["model"])
    job = AuditSpec.model_validate({"kind": "audit", "dataset": "data", **spec})
    return _run(job, {job.dataset: data}, read, None, device, None).report


def compare(data: Any, *, methods: list[Any], **options: Any) -> dict[str, Any]:
    """The report of a `compare` job. Takes `notions`, `seeds`, `search` and all of `finetune`."""
    names = ("notions", "seeds", "search")
    comparison = {"methods": methods, **{n: options.pop(n) for n in names if n in options}}
    return finetune(data, kind="compare", compare=comparison, **options).report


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
