"""From a spec that names files to a job: check it, send the files, post it."""

import copy
import re
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from fastapi.exceptions import RequestValidationError
from pydantic import ValidationError

from fairhead.spec import parse_spec
from fairhead_api.http.validation import explain
from fairhead_cli.remote.base import UsageError
from fairhead_cli.remote.flags import JobFlags, ReadFlags, Spec, put, read_object
from fairhead_cli.remote.terminal import say, upload_progress
from fairhead_client import Client, DryRun, FairheadError, Job

_ID = re.compile(r"(ds|mdl)_[0-9a-f]+")
_FLAGS = {"dataset": "DATA", "label": "--label", "sensitive": "--sensitive", "model": "--model"}


class Submission:
    """The constructor validates the call, before anything is started or sent."""

    def __init__(self, data: str | None, flags: JobFlags, read: ReadFlags) -> None:
        self.spec = flags.build(data)
        self._read = read
        self._description = read_object(flags.description)
        try:
            checked = parse_spec(self.spec)
        except ValidationError as error:
            raise UsageError(_explained(error, self.spec)) from error
        self.kind = checked.kind
        self._datasets = _files(checked.dataset_fields)
        self._models = _files(checked.stored_models)
        named = checked.dataset_fields | checked.stored_models
        self.ids = [value for value in named.values() if _ID.fullmatch(value)]
        if read != ReadFlags() and not self._datasets:
            raise UsageError("The options for reading files need a file to upload.")
        if flags.description and not self._models:
            raise UsageError("--description needs a file as --model.")

    def dry_run(self, client: Client) -> DryRun:
        with self._uploaded(client, keep=False) as spec:
            return client.dry_run(spec)

    def create(self, client: Client) -> Job:
        key = str(uuid.uuid4())
        with self._uploaded(client, keep=True) as spec:
            try:
                return client.create_job(spec, idempotency_key=key)
            except KeyboardInterrupt:
                # The service may have taken the job all the same. The key finds it.
                with suppress(FairheadError):
                    cancel(client, client.create_job(spec, idempotency_key=key))
                raise

    @contextmanager
    def _uploaded(self, client: Client, *, keep: bool) -> Iterator[Spec]:
        """Uploads the files and yields the spec with their ids. Erases them if no job results."""
        spec = copy.deepcopy(self.spec)
        undo: list[tuple[Callable[[str], None], str]] = []
        try:
            # One file under two fields is one dataset, which the service can tell apart.
            for path, fields in _by_path(self._datasets).items():
                with upload_progress(path.name) as on_progress:
                    dataset = client.upload(path, on_progress=on_progress, **self._read.options())
                undo.append((client.delete_dataset, dataset.id))
                say(f"Uploaded {path.name}: {dataset.rows:,} rows.", stderr=True)
                for field in fields:
                    put(spec, field, dataset.id)
            for field, path in self._models.items():
                with upload_progress(path.name) as on_progress:
                    model = client.import_model(path, self._description, on_progress=on_progress)
                undo.append((client.delete_model, model.id))
                put(spec, field, model.id)
            yield spec
        except BaseException as error:
            keep = isinstance(error, FairheadError) and error.code == "unreachable"
            raise
        finally:
            with suppress(FairheadError):
                for delete, resource in [] if keep else undo:
                    delete(resource)


def cancel(client: Client, job: Job) -> None:
    say(f"Cancelling {job.id}.", stderr=True)
    try:
        client.cancel(job)
    except FairheadError as error:
        say(f"It could not be cancelled. {error.detail}", stderr=True)


def _files(named: dict[str, str]) -> dict[str, Path]:
    files = {field: Path(value) for field, value in named.items() if not _ID.fullmatch(value)}
    for path in files.values():
        if path.is_dir():
            raise UsageError(f"{path} is a folder. Send images as a zip or a tar.")
        if not path.exists():
            raise UsageError(f"There is no file {path}.")
    return files


def _by_path(files: dict[str, Path]) -> dict[Path, list[str]]:
    return {path: [f for f in files if files[f] == path] for path in files.values()}


def _explained(error: ValidationError, spec: Spec) -> str:
    """In the words that the API would use."""
    errors = [{**each, "loc": ("body", *each["loc"])} for each in error.errors()]
    faults = explain(RequestValidationError(errors, body=spec))
    if missing := [
        _FLAGS[f.field] for f in faults if f.code == "missing_field" and f.field in _FLAGS
    ]:
        return f"Give {' and '.join(missing)}, or a --spec that has them."
    fault = faults[0]
    detail = fault.detail.removeprefix("The body: ")
    return f"{detail} {fault.hint}" if fault.hint.startswith("Did") else detail
