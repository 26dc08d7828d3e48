"""Fetches a model from the Hugging Face hub, or finds it in the operator's folder."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from hashlib import sha256
from pathlib import Path

from huggingface_hub import HfApi, constants, errors
from huggingface_hub.utils.tqdm import disable_progress_bars

from fairhead.backbones.transformers.families import PREFIX
from fairhead.backbones.transformers.folder import (
    ADAPTER_CONFIG,
    FILE_PATTERNS,
    WEIGHT_PATTERNS,
    Folder,
    weight_files,
)
from fairhead.common.cache import digest
from fairhead.common.errors import InputError, UnreachableError


@dataclass(frozen=True)
class Published:
    folder: Folder
    weights: list[Path]
    revision: str
    """The hub's commit. For a plain folder it is a hash of the small files, which may be edited."""


def fetch(name: str, revision: str | None, local: Path | None) -> Published:
    """With `local`, nothing is downloaded. It holds models by name, or is a copy of a hub cache."""
    repository = name.removeprefix(PREFIX)
    if local is not None and (local / repository).is_dir():
        files = _read_folder(local / repository).files
        own = f"local-{digest({name: sha256(each).hexdigest() for name, each in files.items()})}"
        if revision not in (None, own):
            message = f"This service's copy of {repository!r} has only the revision {own}."
            raise InputError("unknown_revision", message, field="backbone.revision")
        return _read(local / repository, own)
    hub, is_offline = HfApi(), local is not None or constants.is_offline_mode()
    with _naming_the_cause(repository, is_offline), disable_progress_bars():
        commit = hub.resolve_revision(
            repository, revision=revision, cache_dir=local, local_files_only=is_offline
        )

        def download(*patterns: str) -> Path:
            place = hub.snapshot_download(
                repository,
                revision=commit.resolved,
                allow_patterns=list(patterns),
                cache_dir=local,
                local_files_only=is_offline,
            )
            return Path(str(place))

        # The small files come first, so that a refusal does not wait for the weights.
        _read_folder(download(*FILE_PATTERNS, ADAPTER_CONFIG))
        return _read(download(*WEIGHT_PATTERNS), commit.resolved)


def _names(place: Path) -> list[str]:
    paths = (*place.glob("*"), *place.glob("*/*"))
    return [path.relative_to(place).as_posix() for path in paths if path.is_file()]


def _read_folder(place: Path) -> Folder:
    return Folder.read(_names(place), lambda name: (place / name).read_bytes())


def _read(place: Path, revision: str) -> Published:
    folder = _read_folder(place)
    return Published(folder, [place / name for name in weight_files(_names(place))], revision)


@contextmanager
def _naming_the_cause(repository: str, is_offline: bool) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except Exception as error:
        if (refusal := _refusal(repository, error, is_offline)) is None:
            raise
        raise refusal from error


def _refusal(repository: str, error: Exception, is_offline: bool) -> InputError | None:
    field = "backbone.name"
    is_not_cached = isinstance(
        error, errors.LocalEntryNotFoundError | errors.RevisionResolutionError
    )
    if is_offline and is_not_cached:
        message = f"This service runs without the hub, and has no whole copy of {repository!r}."
        hint = "Ask its operator to add one, or upload the model."
        return InputError("backbone_unavailable", message, field=field, hint=hint)
    answer = error.__cause__ if is_not_cached else error
    if isinstance(answer, errors.GatedRepoError):
        message = f"{repository!r} is gated: its owner must grant access."
        hint = "Ask for access on the hub, and give the workers that account's HF_TOKEN."
        return InputError("gated_model", message, field=field, hint=hint)
    if isinstance(answer, errors.RevisionNotFoundError):
        message = f"{repository!r} has no such branch, tag or commit."
        return InputError("unknown_revision", message, field="backbone.revision")
    if isinstance(answer, errors.HfHubHTTPError):
        if answer.response.status_code in (400, 401, 403, 404, 410):
            message = f"The hub has no model {repository!r} that this service may read."
            hint = "Check the name, with its owner. A private model needs HF_TOKEN on the workers."
            return InputError("unknown_backbone", message, field=field, hint=hint)
    # The hub's client lets the errors of its HTTP library through once a download has begun.
    elif not (is_not_cached or type(error).__module__.startswith("httpx")):
        return None
    message = f"The model hub cannot be reached, so {repository!r} cannot be fetched."
    hint = "Try again later. Without a network, the operator can provide a folder of models."
    return UnreachableError("hub_unreachable", message, field=field, hint=hint)
