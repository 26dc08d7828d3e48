"""Fairhead without the service: a job as one function call."""

from collections.abc import Mapping
from os import PathLike
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from fairhead.data.dataset import Dataset, dataset_from_table, read_dataset
from fairhead.data.options import ReadOptions
from fairhead.errors import InputError
from fairhead.pipeline import Result, run_job
from fairhead.planning.plan import Sources
from fairhead.progress import OnProgress
from fairhead.spec import JobSpec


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
    `read` holds the options for text files, such as `columns` and `encoding`.
    With a `cache` folder, a later call reuses this one's pretraining and features.
    """
    job = JobSpec.model_validate({"dataset": "data", **spec})
    given = {**(datasets or {}), job.dataset: data}
    for name in job.dataset_fields.values():
        if name not in given:
            raise InputError(
                "unknown_dataset",
                f"There is no dataset {name!r}.",
                field="split",
                hint="Pass it in `datasets`.",
            )
    model, options = job.backbone.model, ReadOptions.model_validate(read or {})
    with TemporaryDirectory(prefix="fairhead-", ignore_cleanup_errors=True) as scratch:
        sources = Sources(
            {
                name: _open(given[name], Path(scratch, str(index)), options)
                for index, name in enumerate(job.dataset_fields.values())
            },
            {model: Path(model)} if model else {},
        )
        folder = Path(cache or Path(scratch, "cache"))
        return run_job(job, sources, cache=folder, device=device, on_progress=on_progress)


def compare(data: Any, *, methods: list[Any], **options: Any) -> dict[str, Any]:
    """The report of a `compare` job. Takes `notions`, `seeds`, `search` and all of `finetune`."""
    names = ("notions", "seeds", "search")
    comparison = {"methods": methods, **{n: options.pop(n) for n in names if n in options}}
    return finetune(data, kind="compare", compare=comparison, **options).report


def _open(data: Any, folder: Path, options: ReadOptions) -> Dataset:
    folder.mkdir()
    if isinstance(data, str | PathLike):
        return read_dataset(Path(data), folder, options=options)
    options.refuse_for("a table in memory")
    return dataset_from_table(data, folder)
