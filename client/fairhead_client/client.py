"""The client: one method for each thing that the API does."""

import math
import os
import time
import uuid
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any, Self, Unpack

from fairhead_client.arguments import (
    ReadOptions,
    SpecOrDataset,
    as_form,
    as_query,
    id_of,
    spec_json,
)
from fairhead_client.connection import Connection, header_value
from fairhead_client.errors import FairheadError, JobFailedError, WaitTimeoutError
from fairhead_client.report import Report
from fairhead_client.results import Dataset, DryRun, Event, Job, Model, Page
from fairhead_client.transfers import AnyPath, Chunks, OnBytes, open_upload

if TYPE_CHECKING:
    import pyarrow as pa

DEFAULT_URL = "http://127.0.0.1:8000"

_JSON = {"Content-Type": "application/json"}
_BYTES = {"Content-Type": "application/octet-stream"}
_HOLD_SECONDS = 25
_PROGRESS_SECONDS = 0.5
_GRACE_SECONDS = 5


class Client:
    """A Fairhead service at `url`, by default FAIRHEAD_URL, with the key in FAIRHEAD_API_KEY.

    `timeout` is the longest silence within one request. A call that meets a broken connection or
    a busy service is tried again for `retry_seconds`, and never creates anything twice.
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
        images: Dataset | str | None = None,
        on_progress: OnBytes | None = None,
        idempotency_key: str | None = None,
        **options: Unpack[ReadOptions],
    ) -> Dataset:
        """Takes a path, a DataFrame, an Arrow table, a dict of columns or a list of dicts.

        With `images`, it is a new metadata table for that dataset's archive.
        """
        query, once = as_query(options, images), _once(idempotency_key)
        with open_upload(data, filename, on_progress) as file:
            query["filename"] = file.name
            headers = once | {"Content-Length": str(file.size), **_BYTES}
            return self._connection.call(
                Dataset, "POST", "/v1/datasets", params=query, headers=headers, content=Chunks(file)
            )

    def register(
        self,
        url: str,
        *,
        images: Dataset | str | None = None,
        idempotency_key: str | None = None,
        **options: Unpack[ReadOptions],
    ) -> Dataset:
        """Like `upload`, for a file that the service reads from storage itself."""
        query, once = {"url": url, **as_query(options, images)}, _once(idempotency_key)
        return self._connection.call(Dataset, "POST", "/v1/datasets", params=query, headers=once)

    def datasets(self) -> Iterator[Dataset]:
        """Newest first, like jobs and models. Pages are fetched as they are needed."""
        return self._connection.pages(Page[Dataset], "/v1/datasets")

    def dataset(self, dataset: Dataset | str) -> Dataset:
        return self._connection.call(Dataset, "GET", f"/v1/datasets/{id_of(dataset)}")

    def delete_dataset(self, dataset: Dataset | str) -> None:
        self._connection.delete(f"/v1/datasets/{id_of(dataset)}")

    def create_job(
        self, spec: SpecOrDataset = None, /, *, idempotency_key: str | None = None, **fields: Any
    ) -> Job:
        """Takes a dataset, or a spec as a dict or an object. Keywords set the spec's fields."""
        headers, body = _JSON | _once(idempotency_key), spec_json(spec, fields)
        return self._connection.call(Job, "POST", "/v1/jobs", headers=headers, content=body)

    def dry_run(self, spec: SpecOrDataset = None, /, **fields: Any) -> DryRun:
        """Only checks what `create_job` would take, and counts the rows."""
        query, body = {"dry_run": True}, spec_json(spec, fields)
        return self._connection.call(
            DryRun, "POST", "/v1/jobs", params=query, headers=_JSON, content=body
        )

    def jobs(self, status: str | None = None) -> Iterator[Job]:
        return self._connection.pages(Page[Job], "/v1/jobs", status=status)

    def job(self, job: Job | str) -> Job:
        return self._connection.call(Job, "GET", _job_path(job))

    def wait(
        self,
        job: Job | str,
        timeout: float | None = None,
        *,
        on_progress: Callable[[Job], None] | None = None,
    ) -> Job:
        """Returns the job once it has succeeded. `on_progress` sees it twice a second."""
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
        """Each event once, oldest first, until the job ends. Without `follow`, those so far."""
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
        return self._connection.call(Job, "POST", f"{_job_path(job)}/cancel")

    def report(self, job: Job | str) -> Report:
        return self._connection.call(Report, "GET", f"{_job_path(job)}/report")

    def download_report(self, job: Job | str, path: AnyPath) -> Path:
        """Saves it as one HTML file."""
        return self._connection.download(f"{_job_path(job)}/report.html", Path(path))

    def predictions(self, job: Job | str) -> "pa.Table":
        """A row for each of the dataset's. Labels and ids have the types that they came with."""
        from fairhead_client.predictions import read_predictions

        with TemporaryDirectory() as folder:
            path = self.download_predictions(job, Path(folder, "predictions.csv"))
            spec, id_type = self.job(job).spec, None
            if name := spec.get("id_column"):
                types = {c.name: c.type for c in self.dataset(spec["dataset"]).columns}
                split = spec.get("split", {})
                # Several datasets need not agree on it.
                joined = any(isinstance(split.get(part), str) for part in ("validation", "test"))
                id_type = "text" if joined else types.get(name, "text")
            return read_predictions(path, self.report(job).classes, id_type)

    def download_predictions(self, job: Job | str, path: AnyPath) -> Path:
        """Saves them as CSV."""
        return self._connection.download(f"{_job_path(job)}/predictions", Path(path))

    def delete_job(self, job: Job | str) -> None:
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
        """Takes a bundle, or safetensors weights with their description as a dict or keywords."""
        form, once = as_form({**(description or {}), **fields}), _once(idempotency_key)
        with open_upload(Path(path), None, on_progress) as file:
            files = {"file": (file.name, file, _BYTES["Content-Type"])}
            return self._connection.call(
                Model, "POST", "/v1/models", headers=once, data=form, files=files
            )

    def models(self) -> Iterator[Model]:
        return self._connection.pages(Page[Model], "/v1/models")

    def model(self, model: Model | Job | str) -> Model:
        """Like `download`, it also takes the job that made the model."""
        return self._connection.call(Model, "GET", self._model_path(model))

    def download(self, model: Model | Job | str, path: AnyPath, format: str = "bundle") -> Path:
        """Saves a `bundle`, `onnx` or `safetensors`. The path changes only once all has come."""
        return self._connection.download(
            f"{self._model_path(model)}/download", Path(path), format=format
        )

    def delete_model(self, model: Model | str) -> None:
        self._connection.delete(f"/v1/models/{id_of(model)}")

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


def _once(key: str | None) -> dict[str, str]:
    """One key for all attempts of a call."""
    return {"Idempotency-Key": header_value(key, "idempotency_key") if key else str(uuid.uuid4())}
