"""The client, with one method for each operation of the HTTP API."""

import json
import math
import os
import shutil
import time
import uuid
from collections.abc import Callable, Iterable, Iterator, Mapping
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any, Self, Unpack

from fairhead_client.arguments import (
    ReadOptions,
    SpecOrDataset,
    as_filter,
    as_form,
    as_query,
    id_of,
    spec_json,
)
from fairhead_client.connection import Connection, header_value
from fairhead_client.errors import FairheadError, JobFailedError, WaitTimeoutError
from fairhead_client.report import Report
from fairhead_client.results import (
    Dataset,
    DryRun,
    Event,
    FirstRows,
    Job,
    MlflowRun,
    Model,
    ModelInput,
    ModelInputs,
    Page,
    Predicted,
    ValueCount,
    Values,
    Worker,
)
from fairhead_client.rows import as_rows
from fairhead_client.transfers import AnyPath, Chunks, OnBytes, image_part, open_upload

if TYPE_CHECKING:
    import pyarrow as pa

    from fairhead_client.tracking import Tracker

DEFAULT_URL = "http://127.0.0.1:8000"

_JSON = {"Content-Type": "application/json"}
_BYTES = {"Content-Type": "application/octet-stream"}
_HOLD_SECONDS = 25
_PROGRESS_SECONDS = 0.5
_GRACE_SECONDS = 5


class Client:
    """A connection to a Fairhead service. Use it in a `with` block, or call `close`.

    Wherever a method takes a dataset, a job or a model, it accepts the object or its id. Any method
    that calls the service can raise `FairheadError`, for example with the code `job_not_found`,
    `invalid_key` or `unreachable`. Each method's `Raises` lists only its own further causes.

    Args:
        url: The service's address. By default `FAIRHEAD_URL`, or else http://127.0.0.1:8000.
        api_key: By default `FAIRHEAD_API_KEY`.
        timeout: How many seconds a request may go without any answer.
        retry_seconds: How long to retry after a broken connection or a busy service. A retry never
            creates anything twice.

    Raises:
        FairheadError: The address or the key is malformed.
    """

    def __init__(
        self,
        url: str | None = None,
        api_key: str | None = None,
        *,
        timeout: float = 600,
        retry_seconds: float = 120,
    ) -> None:
        url = url or os.environ.get("FAIRHEAD_URL") or DEFAULT_URL
        api_key = os.environ.get("FAIRHEAD_API_KEY", "") if api_key is None else api_key
        self._connection = Connection(url, api_key.strip(), timeout, retry_seconds)
        self._hold_seconds = min(_HOLD_SECONDS, timeout / 2)
        self.url = self._connection.url

    def close(self) -> None:
        """Closes the open connections."""
        self._connection.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_error: object) -> None:
        self.close()

    def upload(
        self,
        data: Any,
        *,
        filename: str | None = None,
        name: str | None = None,
        metadata: Mapping[str, Any] | None = None,
        images: Dataset | str | None = None,
        on_progress: OnBytes | None = None,
        idempotency_key: str | None = None,
        **options: Unpack[ReadOptions],
    ) -> Dataset:
        """Uploads a table or an archive of images.

        Args:
            data: A file's path, a DataFrame, an Arrow table, a dict of columns or a list of dicts.
            filename: The file's name to store. By default its own.
            name: A name to find it by. It need not be unique.
            metadata: Any JSON object, to keep with it and to find it by.
            images: An image dataset, for whose archive `data` is a new metadata table.
            on_progress: Called with the bytes sent so far and the total.
            idempotency_key: Repeating a call with the same key returns the first call's result.
            **options: Upload options, such as `encoding`, `skip_rows`, `skip_footer` and `missing`.

        Returns:
            The stored dataset, with its columns and any warnings.

        Raises:
            FairheadError: The data cannot be read as a dataset, or exceeds a limit.
            OSError: The file cannot be opened.
            TypeError: An option is unknown.
        """
        query, once = as_query(options, images), _once(idempotency_key)
        with open_upload(data, filename, on_progress) as file:
            query |= as_form({"filename": file.name, "name": name, "metadata": metadata})
            headers = once | {"Content-Length": str(file.size), **_BYTES}
            return self._connection.call(
                Dataset, "POST", "/v1/datasets", params=query, headers=headers, content=Chunks(file)
            )

    def register(
        self,
        url: str,
        *,
        name: str | None = None,
        metadata: Mapping[str, Any] | None = None,
        images: Dataset | str | None = None,
        idempotency_key: str | None = None,
        **options: Unpack[ReadOptions],
    ) -> Dataset:
        """Creates a dataset from a file that the service reads from storage itself.

        Args:
            url: An `s3://` or `file:///` URL under one of the project's allowed prefixes.
            name: A name to find it by. It need not be unique.
            metadata: Any JSON object, to keep with it and to find it by.
            images: An image dataset, for whose archive the file is a new metadata table.
            idempotency_key: Repeating a call with the same key returns the first call's result.
            **options: Upload options, as for `upload`.

        Returns:
            The stored dataset.

        Raises:
            FairheadError: The URL is not allowed, or the file is missing or cannot be read.
            TypeError: An option is unknown.
        """
        query, once = as_query(options, images), _once(idempotency_key)
        query |= as_form({"url": url, "name": name, "metadata": metadata})
        return self._connection.call(Dataset, "POST", "/v1/datasets", params=query, headers=once)

    def datasets(
        self,
        *,
        name: str | None = None,
        metadata: Mapping[str, Any] | None = None,
        search: str | None = None,
    ) -> Iterator[Dataset]:
        """Lists the project's datasets.

        Args:
            name: Lists only those with this name.
            metadata: Lists only those whose metadata has all of these values.
            search: Lists only those whose name or id contains this text.

        Yields:
            Each dataset, newest first. Pages are fetched as they are needed.
        """
        return self._connection.pages(
            Page[Dataset], "/v1/datasets", **as_filter(name, metadata, search)
        )

    def dataset(self, dataset: Dataset | str) -> Dataset:
        """Fetches a dataset.

        Args:
            dataset: The dataset or its id.

        Returns:
            Its description, with the type and counts of each column.
        """
        return self._connection.call(Dataset, "GET", f"/v1/datasets/{id_of(dataset)}")

    def first_rows(self, dataset: Dataset | str, limit: int = 10) -> list[dict[str, str | None]]:
        """Shows how a dataset was read. It takes a read-write key.

        Args:
            dataset: The dataset or its id.
            limit: How many rows, up to 20.

        Returns:
            Its first rows, with each cell as text or None.
        """
        path = f"/v1/datasets/{id_of(dataset)}/rows"
        return self._connection.call(FirstRows, "GET", path, params={"limit": limit}).rows

    def column_values(self, dataset: Dataset | str, column: str) -> list[ValueCount]:
        """Counts the values of a dataset's column. It takes a read-write key.

        Args:
            dataset: The dataset or its id.
            column: The column's name.

        Returns:
            Each `value` with its `count`.

        Raises:
            FairheadError: There is no such column, or it has more than 1,000 values.
        """
        path = f"/v1/datasets/{id_of(dataset)}/values"
        return self._connection.call(Values, "GET", path, params={"column": column}).values

    def delete_dataset(self, dataset: Dataset | str) -> None:
        """Deletes a dataset, its caches and its jobs' predictions. Reports and models are kept.

        Args:
            dataset: The dataset or its id.

        Raises:
            FairheadError: A queued or running job needs it (`dataset_in_use`).
        """
        self._connection.delete(f"/v1/datasets/{id_of(dataset)}")

    def create_job(
        self, spec: SpecOrDataset = None, /, *, idempotency_key: str | None = None, **fields: Any
    ) -> Job:
        """Submits a job, without waiting for it to run.

        Args:
            spec: A dataset, or a spec as a dict or a `fairhead.JobSpec`.
            idempotency_key: Repeating a call with the same key returns the first call's result.
            **fields: Fields of the spec, such as `label`. They override those in `spec`.

        Returns:
            The new job. Pass it to `wait`.

        Raises:
            FairheadError: The spec is invalid or does not fit the data, or a limit is reached.
        """
        headers, body = _JSON | _once(idempotency_key), spec_json(spec, fields)
        return self._connection.call(Job, "POST", "/v1/jobs", headers=headers, content=body)

    def dry_run(self, spec: SpecOrDataset = None, /, **fields: Any) -> DryRun:
        """Checks a job as `create_job` would, without starting it.

        Args:
            spec: A dataset, or a spec as a dict or a `fairhead.JobSpec`.
            **fields: Fields of the spec. They override those in `spec`.

        Returns:
            The spec with its defaults filled in, any warnings, and the row counts of the groups.

        Raises:
            FairheadError: The spec is invalid, or does not fit the data.
        """
        query, body = {"dry_run": True}, spec_json(spec, fields)
        return self._connection.call(
            DryRun, "POST", "/v1/jobs", params=query, headers=_JSON, content=body
        )

    def jobs(
        self,
        status: str | None = None,
        *,
        name: str | None = None,
        metadata: Mapping[str, Any] | None = None,
        search: str | None = None,
    ) -> Iterator[Job]:
        """Lists the project's jobs.

        Args:
            status: Lists only the jobs with this status, such as `running`.
            name: Lists only those with this name.
            metadata: Lists only those whose metadata has all of these values.
            search: Lists only those whose name or id contains this text.

        Yields:
            Each job, newest first.
        """
        query = as_filter(name, metadata, search)
        return self._connection.pages(Page[Job], "/v1/jobs", status=status, **query)

    def job(self, job: Job | str) -> Job:
        """Fetches a job.

        Args:
            job: The job or its id.

        Returns:
            Its current state.
        """
        return self._connection.call(Job, "GET", _job_path(job))

    def wait(
        self,
        job: Job | str,
        timeout: float | None = None,
        *,
        on_progress: Callable[[Job], None] | None = None,
    ) -> Job:
        """Waits for a job to succeed.

        Args:
            job: The job or its id.
            timeout: The most seconds to wait. By default there is no limit.
            on_progress: Called with the job's current state about twice a second.

        Returns:
            The finished job.

        Raises:
            JobFailedError: The job failed or was cancelled.
            WaitTimeoutError: The timeout passed. The job is not cancelled.
        """
        end = time.monotonic() + (math.inf if timeout is None else timeout)
        step = _PROGRESS_SECONDS if on_progress else self._hold_seconds
        while True:
            query = {"wait": round(max(min(step, end - time.monotonic()), 0), 3)}
            job = self._connection.call(
                Job, "GET", _job_path(job), params=query, deadline=end + _GRACE_SECONDS
            )
            if on_progress:
                on_progress(job)
            if job.status == "succeeded":
                return job
            if job.finished_at:
                raise JobFailedError(job)
            if time.monotonic() >= end:
                raise WaitTimeoutError(job)

    def events(self, job: Job | str, *, after: int = 0, follow: bool = True) -> Iterator[Event]:
        """Streams a job's events, and reconnects if the connection breaks.

        Args:
            job: The job or its id.
            after: Skips the events up to and including this id.
            follow: Whether to go on until the job ends, or to stop after the events so far.

        Yields:
            Each event once, oldest first.
        """
        path = f"{_job_path(job)}/events"
        while follow:
            for event in self._connection.event_stream(path, after):
                after = event.id
                yield event
            # A stream also closes when the service stops, so only the job can say that it is over.
            follow = not self.job(job).finished_at
            time.sleep(_PROGRESS_SECONDS if follow else 0)
        yield from self._connection.pages(Page[Event], path, after=after)

    def cancel(self, job: Job | str) -> Job:
        """Cancels a queued or running job.

        Args:
            job: The job or its id.

        Returns:
            The job. If its worker has not stopped yet, it only has `cancel_requested` set.

        Raises:
            FairheadError: The job has already succeeded or failed (`job_finished`).
        """
        return self._connection.call(Job, "POST", f"{_job_path(job)}/cancel")

    def report(self, job: Job | str) -> Report:
        """Fetches a job's report.

        Args:
            job: The job or its id.

        Returns:
            The report. Its `as_dict()` gives the JSON.

        Raises:
            FairheadError: The job has not finished, or has failed or been cancelled.
        """
        return self._connection.call(Report, "GET", f"{_job_path(job)}/report")

    def download_report(self, job: Job | str, path: AnyPath) -> Path:
        """Saves a job's report as one HTML file.

        Args:
            job: The job or its id.
            path: The file to write. It is replaced only once the download is complete.

        Returns:
            The file's path.

        Raises:
            FairheadError: The job has not succeeded, or is a `predict` job.
            OSError: The file cannot be written.
        """
        return self._connection.download(f"{_job_path(job)}/report.html", Path(path))

    def predictions(self, job: Job | str) -> "pa.Table":
        """Fetches a job's predictions.

        Args:
            job: The job or its id.

        Returns:
            An Arrow table with a row for each row of the job's datasets. Labels and ids have their
            original types.

        Raises:
            FairheadError: The job has not succeeded or makes no predictions, or its dataset has
                been deleted, or pyarrow is not installed (`missing_extra`).
        """
        _require_extra("arrow", "pyarrow", "An Arrow table")
        from fairhead_client.predictions import read_predictions

        with TemporaryDirectory() as folder:
            path = self.download_predictions(job, Path(folder, "predictions.csv"))
            spec, id_column = self.job(job).spec, None
            if name := spec.get("id_column"):
                types = {c.name: c.type for c in self.dataset(spec["dataset"]).columns}
                split = spec.get("split", {})
                # Several datasets need not agree on it.
                joined = any(isinstance(split.get(part), str) for part in ("validation", "test"))
                id_column = name, "text" if joined else types.get(name, "text")
            return read_predictions(path, self.report(job).classes, id_column)

    def download_predictions(self, job: Job | str, path: AnyPath) -> Path:
        """Saves a job's predictions as CSV.

        Args:
            job: The job or its id.
            path: The file to write. It is replaced only once the download is complete.

        Returns:
            The file's path.

        Raises:
            FairheadError: For the same causes as `predictions`.
            OSError: The file cannot be written.
        """
        return self._connection.download(f"{_job_path(job)}/predictions", Path(path))

    def log_to_mlflow(
        self,
        job: Job | str,
        *,
        experiment: str | None = None,
        register_as: str | None = None,
        tracking_uri: str | None = None,
    ) -> MlflowRun:
        """Logs a finished job as a new MLflow run: its spec, metrics, verdict, report and model.

        Args:
            job: The job or its id.
            experiment: Its name. By default `MLFLOW_EXPERIMENT_NAME`, or else `fairhead`.
            register_as: Registers the model as a new version of this name, whatever the verdict.
            tracking_uri: MLflow's address. By default `MLFLOW_TRACKING_URI`.

        Returns:
            The run's id, and the URI from which MLflow loads the model.

        Raises:
            FairheadError: The job has not succeeded, or has no model to register (`no_model`), or
                MLflow is not installed (`missing_extra`), or it failed (`mlflow_failed`).
        """
        report, job = self.report(job), self.job(job)
        if register_as:
            self._model_path(job)  # Refuses a job that has made none.
        tracker = mlflow_tracker(tracking_uri, experiment)
        with TemporaryDirectory() as scratch:
            folder = Path(scratch)
            (folder / "report.json").write_text(json.dumps(report.as_dict(), indent=2))
            (folder / "spec.json").write_text(json.dumps(report.provenance["spec"], indent=2))
            if report.kind != "predict":
                self.download_report(job, folder / "report.html")
            if job.model:
                archive = self.download(job.model, folder / "model.zip", "mlflow")
                shutil.unpack_archive(archive, folder / "model")
                archive.unlink()
            return tracker.log(job, report, folder, register_as)

    def delete_job(self, job: Job | str) -> None:
        """Deletes a finished job with its events, report and predictions. Its model is kept.

        Args:
            job: The job or its id.

        Raises:
            FairheadError: The job is still queued or running (`job_not_finished`).
        """
        self._connection.delete(_job_path(job))

    def import_model(
        self,
        path: AnyPath,
        description: Mapping[str, Any] | None = None,
        /,
        *,
        on_progress: OnBytes | None = None,
        idempotency_key: str | None = None,
        **fields: Any,
    ) -> Model:
        """Uploads a Fairhead bundle, or your own booster or network.

        Args:
            path: A bundle, a LightGBM or XGBoost file, a zip of a `save_pretrained` folder, or
                safetensors weights.
            description: Unless it is a bundle, its `library`, `classes` and `positive`. For
                weights also their `architecture` and preprocessing.
            on_progress: Called with the bytes sent so far and the total.
            idempotency_key: Repeating a call with the same key returns the first call's result.
            **fields: Fields of the description, which override those in `description`, and the
                model's `name` and `metadata`.

        Returns:
            The stored model.

        Raises:
            FairheadError: The file is not a usable model, or does not match its description.
            OSError: The file cannot be opened.
        """
        form, once = as_form({**(description or {}), **fields}), _once(idempotency_key)
        with open_upload(Path(path), None, on_progress) as file:
            files = {"file": (file.name, file, _BYTES["Content-Type"])}
            return self._connection.call(
                Model, "POST", "/v1/models", headers=once, data=form, files=files
            )

    def models(
        self,
        *,
        name: str | None = None,
        metadata: Mapping[str, Any] | None = None,
        search: str | None = None,
    ) -> Iterator[Model]:
        """Lists the project's models.

        Args:
            name: Lists only those with this name.
            metadata: Lists only those whose metadata has all of these values.
            search: Lists only those whose name or id contains this text.

        Yields:
            Each model, newest first.
        """
        return self._connection.pages(
            Page[Model], "/v1/models", **as_filter(name, metadata, search)
        )

    def model(self, model: Model | Job | str) -> Model:
        """Fetches a stored model's description.

        Args:
            model: The model, the job that made it, or the id of either.

        Returns:
            The description. Use `download` for the weights.

        Raises:
            FairheadError: The job has made no model (`no_model`).
        """
        return self._connection.call(Model, "GET", self._model_path(model))

    def model_inputs(self, model: Model | Job | str) -> list[ModelInput]:
        """Lists the columns that a model reads.

        Args:
            model: The model, the job that made it, or the id of either.

        Returns:
            The `name` and `kind` of each. An image model has none.
        """
        return self._connection.call(ModelInputs, "GET", f"{self._model_path(model)}/inputs").inputs

    def predict(
        self,
        model: Model | Job | str,
        rows: Any = None,
        *,
        images: Iterable[AnyPath | bytes] | None = None,
    ) -> Predicted:
        """Scores a few rows or images at once. For a whole dataset, run a `predict` job.

        Args:
            model: The model or its id. The job that made it works too, but takes a further request.
            rows: For a table or text model: a list of dicts, a DataFrame, an Arrow table or a dict
                of columns.
            images: For an image model: each file's path or bytes.

        Returns:
            A prediction for each, in order, and any warnings.

        Raises:
            FairheadError: A row or an image cannot be read, and `field` names it, or there are more
                than the service allows.
            OSError: An image's file cannot be opened.
            TypeError: Both of `rows` and `images` are given, or neither.
        """
        if (rows is None) == (images is None):
            raise TypeError("Give either rows or images.")
        body: dict[str, Any]
        if images is None:
            body = {"headers": _JSON, "content": json.dumps({"rows": list(as_rows(rows))})}
        else:
            several = [images] if isinstance(images, str | bytes | os.PathLike) else images
            body = {"files": [("file", image_part(each)) for each in several]}
        return self._connection.call(
            Predicted, "POST", f"{self._model_path(model)}/predict", **body
        )

    def download(self, model: Model | Job | str, path: AnyPath, format: str = "bundle") -> Path:
        """Saves a stored model to a file.

        Args:
            model: The model, the job that made it, or the id of either.
            path: The file to write. It is replaced only once the download is complete.
            format: `bundle`, `onnx`, `mlflow`, `safetensors` for a network, or `native` for a
                booster or a transformer.

        Returns:
            The file's path.

        Raises:
            FairheadError: The job has made no model, or the model cannot take this format.
            OSError: The file cannot be written.
        """
        return self._connection.download(
            f"{self._model_path(model)}/download", Path(path), format=format
        )

    def delete_model(self, model: Model | str) -> None:
        """Deletes a stored model.

        Args:
            model: The model or its id.

        Raises:
            FairheadError: A queued or running job needs it (`model_in_use`).
        """
        self._connection.delete(f"/v1/models/{id_of(model)}")

    def workers(self) -> Iterator[Worker]:
        """Lists the service's live workers.

        Yields:
            Each worker with its device, newest first.
        """
        return self._connection.pages(Page[Worker], "/v1/workers")

    def _model_path(self, model: Model | Job | str) -> str:
        if id_of(model).startswith("job_"):
            job = self.job(id_of(model))
            if job.model is None:
                detail = f"The job {job.id} has no model."
                hint = f"It is a {job.spec['kind']} job, and its status is {job.status}."
                raise FairheadError("no_model", detail, hint=hint)
            model = job.model
        return f"/v1/models/{id_of(model)}"


def _job_path(job: Job | str) -> str:
    return f"/v1/jobs/{id_of(job)}"


def mlflow_tracker(tracking_uri: str | None, experiment: str | None) -> "Tracker":
    _require_extra("mlflow", "mlflow", "Logging to MLflow")
    from fairhead_client.tracking import Tracker

    return Tracker(tracking_uri, experiment)


def _require_extra(extra: str, module: str, what: str) -> None:
    if find_spec(module) is None:
        hint = f"Install it, or install Fairhead or its client with the extra [{extra}]."
        raise FairheadError("missing_extra", f"{what} needs the package {module}.", hint=hint)


def _once(key: str | None) -> dict[str, str]:
    """The idempotency header. All attempts of one call share it, so a retry creates nothing new."""
    return {"Idempotency-Key": header_value(key, "idempotency_key") if key else str(uuid.uuid4())}
