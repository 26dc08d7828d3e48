"""`fairhead doctor`: tries everything that the service depends on, with this machine's settings."""

import secrets
from collections.abc import Callable, Iterator
from contextlib import closing
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import torch
import typer
from huggingface_hub import constants, get_hf_file_metadata, hf_hub_url

from fairhead.training.devices import choose_device, gpu_names, why_no_gpu
from fairhead_cli.server.trial_jobs import TrialJobs
from fairhead_migrations import is_current
from fairhead_store.blobs import open_blobs
from fairhead_store.database import Database
from fairhead_store.jobs.broker import consumer_app
from fairhead_store.settings import Settings

_DEFAULT_WEIGHTS = "timm/resnet18.a1_in1k", "model.safetensors"
_WAIT_SECONDS = 10


class FaultError(Exception):
    pass


class LimitedError(Exception):
    """Some jobs cannot run, but a service that needs none of them is well."""


def examine(settings: Settings) -> bool:
    """Prints a line for each check, and returns whether none has failed."""
    is_well = True
    with TemporaryDirectory(prefix="fairhead-") as folder:
        for name, check in _checks(settings, Path(folder)):
            try:
                outcome, finding = "ok", check()
            except LimitedError as error:
                outcome, finding = "warning", str(error)
            except Exception as error:  # Each client raises its own, and the next check must run.
                outcome, finding, is_well = "FAILED", _cause(error), False
            typer.echo(f"{outcome:<8} {name:<15} {finding}")
    return is_well


def _checks(settings: Settings, folder: Path) -> Iterator[tuple[str, Callable[[], str]]]:
    for check in (_device, _database, _broker, _storage, _hub):
        yield check.__name__.lstrip("_"), partial(check, settings)
    gpus = {"auto": gpu_names(), "cpu": []}.get(settings.device, [settings.device])
    jobs = TrialJobs(folder)
    for device in ("cpu", *gpus):
        yield f"jobs on {device}", partial(jobs.run, device)


def _cause(error: Exception) -> str:
    return " ".join(str(getattr(error, "orig", error)).split()) or type(error).__name__


def _device(settings: Settings) -> str:
    device, notice = choose_device(settings.device)
    if notice:
        raise FaultError(notice)
    if device.type == "cuda":
        return f"Jobs run on {torch.cuda.get_device_name(device)}."
    return f"Jobs run on the CPU. {why_no_gpu() if settings.device == 'auto' else ''}".strip()


def _database(settings: Settings) -> str:
    if _is_new(settings, settings.database_url):
        return f"`fairhead serve` will create it in {settings.data_dir}."
    with closing(Database(settings.database_url)) as database:
        if not is_current(database):
            raise FaultError("Its tables are not this version's. Run `fairhead migrate`.")
    return "It answers, and its tables are this version's."


def _broker(settings: Settings) -> str:
    if settings.embedded_broker_path:
        return "It is embedded."
    with consumer_app(settings) as app, app.connection_for_read() as connection:
        connection.ensure_connection(max_retries=0, timeout=_WAIT_SECONDS)
    return "Redis answers."


def _storage(settings: Settings) -> str:
    if _is_new(settings, settings.storage_url):
        return f"`fairhead serve` will create it in {settings.data_dir}."
    blobs, key = open_blobs(settings), f"doctor-{secrets.token_hex(8)}"
    blobs.check()
    blobs.write(key, [key.encode()])
    try:
        if b"".join(blobs.stream(key).chunks) != key.encode():
            raise FaultError("A file came back changed.")
    finally:
        blobs.delete(key)
    return "A file was written, read back and deleted."


def _is_new(settings: Settings, url: str) -> bool:
    """Whether the URL leads into a data folder that is not there, and should not be made here."""
    return str(settings.data_dir) in url and not settings.data_dir.exists()


def _hub(settings: Settings) -> str:
    if (folder := settings.pretrained_folder) is not None:
        if not folder.is_dir():
            raise FaultError(f"FAIRHEAD_PRETRAINED_FOLDER is {folder}, which is no folder.")
        return f"Pretrained models come from {folder}."
    if constants.is_offline_mode():
        return "It is turned off, so jobs can use only the models that are cached."
    try:
        get_hf_file_metadata(hf_hub_url(*_DEFAULT_WEIGHTS), timeout=_WAIT_SECONDS)
    except Exception as error:
        raise LimitedError(f"Pretrained models cannot be fetched. {_cause(error)}") from error
    return "It offers the default image network's weights."
