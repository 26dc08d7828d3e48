"""From a spec that names files to a job: check it, send the files, post it."""

import copy
import re
import uuid
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from fairhead.common.installation import is_full_install
from fairhead_cli.remote.base import ServiceFlags, UsageError
from fairhead_cli.remote.flags import JobFlags, ReadFlags, Spec, put, read_object
from fairhead_cli.remote.terminal import say, upload_progress
from fairhead_client import Client, DryRun, FairheadError, Job
from fairhead_client.results import Fault

_ID = re.compile(r"(ds|mdl)_[0-9a-f]+")
_DATASET_FIELDS = ("dataset", "split.validation", "split.test")
_MODEL_FIELDS = ("model", "backbone.model")
_FLAGS = {
    "dataset": "DATA",
    "label": "--label",
    "sensitive": "--sensitive",
    "model": "--model",
    "over.column": "--over",
}


class Submission:
    """The constructor validates the call, before a service is started or a file is sent."""

    def __init__(
        self, data: str | None, flags: JobFlags, read: ReadFlags, service: ServiceFlags
    ) -> None:
        self.spec = flags.build(data)
        self._read = read
        self._description = read_object(flags.description)
        if faults := _faults(self.spec, service):
            raise UsageError(_explained(faults))
        self.kind: str = self.spec.get("kind", "finetune")
        datasets, models = _named(self.spec, _DATASET_FIELDS), _named(self.spec, _MODEL_FIELDS)
        self._datasets, self._models = _files(datasets), _files(models)
        self.ids = [value for value in (datasets | models).values() if _ID.fullmatch(value)]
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


def _named(spec: Spec, fields: Iterable[str]) -> dict[str, str]:
    """Those of a valid spec's fields that hold a file's name or an id."""
    found = {}
    for field in fields:
        parent, _, name = field.rpartition(".")
        if isinstance(value := (spec.get(parent, {}) if parent else spec).get(name), str):
            found[field] = value
    return found


def _faults(spec: Spec, service: ServiceFlags) -> list[Fault]:
    if is_full_install():
        from fairhead_cli.server.spec_check import faults_of

        return faults_of(spec)
    # The service checks a spec's fields before it looks for the dataset, so none need be sent.
    absent = dict.fromkeys(_named(spec, ["dataset"]), "ds_0")
    try:
        service.client.dry_run(spec | absent)
    except FairheadError as error:
        if error.status not in (404, 422):
            raise
        return error.errors
    return []


def _explained(faults: Sequence[Fault]) -> str:
    if missing := [
        _FLAGS[f.field] for f in faults if f.code == "missing_field" and f.field in _FLAGS
    ]:
        return f"Give {' and '.join(missing)}, or a --spec that has them."
    detail, hint = faults[0].detail.removeprefix("The body: "), faults[0].hint or ""
    return f"{detail} {hint}" if hint.startswith("Did") else detail
