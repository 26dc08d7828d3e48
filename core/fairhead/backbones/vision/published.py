"""Finds a timm model's pretrained weights, as safetensors only. Loads without torch."""

from importlib import import_module
from pathlib import Path

from fairhead.common.errors import InputError, UnreachableError, suggest

_SUFFIX = ".safetensors"


def find_published(name: str, folder: Path | None) -> Path:
    return _fetch(name) if folder is None else file_in(folder, name)


def file_in(folder: Path, name: str) -> Path:
    present = {path.stem: path for path in folder.glob(f"*{_SUFFIX}")}
    if name not in present:
        raise _unavailable(
            f"This service's folder of pretrained weights has no {name}{_SUFFIX}.",
            suggest("", sorted(present)) if present else "Ask its operator to add the file.",
        )
    return present[name]


def _fetch(name: str) -> Path:
    """timm's own loader would fall back on a pickle."""
    from huggingface_hub import constants, errors, hf_hub_download

    config = import_module("timm").get_pretrained_cfg(name)
    other = "Choose another backbone, or set `pretrained` to false."
    missing = _unavailable(f"No weights of {name!r} are published as safetensors.", other)
    if config is None or not config.hf_hub_id:
        raise missing
    repository, _, revision = config.hf_hub_id.partition("@")
    try:
        return Path(hf_hub_download(repository, "model.safetensors", revision=revision or None))
    except errors.LocalEntryNotFoundError as error:
        status = getattr(getattr(error.__cause__, "response", None), "status_code", None)
        kind = InputError if constants.is_offline_mode() or status == 403 else UnreachableError
        raise kind(
            "backbone_unavailable",
            f"The weights of {name!r} cannot be fetched from the model hub.",
            field="backbone.name",
            hint="Try again later. With no network, the operator can provide a folder of weights.",
        ) from error
    except (errors.EntryNotFoundError, errors.RepositoryNotFoundError) as error:
        raise missing from error


def _unavailable(message: str, hint: str) -> InputError:
    return InputError("backbone_unavailable", message, field="backbone.name", hint=hint)
