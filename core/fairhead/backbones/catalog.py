"""The backbones that a spec can name, and their defaults. Loads without torch."""

from collections.abc import Mapping
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from fairhead.backbones.families import TORCHVISION, family_of
from fairhead.backbones.settings import BackboneSpec
from fairhead.backbones.vision.names import check_name, timm_weight_names
from fairhead.backbones.vision.published import file_in
from fairhead.bundle.manifest import read_manifest
from fairhead.common.errors import InputError, suggest
from fairhead.common.limits import DEFAULT_LIMITS, Limits
from fairhead.training.architecture import DataKind

DEFAULT_NAMES: dict[DataKind, str] = {"table": "mlp", "images": "resnet18"}


def resolve_backbone(
    spec: BackboneSpec, kind: DataKind, models: Mapping[str, Path], limits: Limits = DEFAULT_LIMITS
) -> BackboneSpec:
    """Fills in the defaults for this kind of data, and refuses a backbone that does not fit it."""
    given = spec.model_dump(exclude_none=True)
    if spec.model is not None:
        given |= _stored_settings(spec.model, given, models)
    name = given.setdefault("name", DEFAULT_NAMES[kind])
    family = family_of(name)
    check_name(name, "backbone.name")
    if family.kind != kind:
        raise InputError(
            "backbone_mismatch",
            f"The backbone {name!r} takes {_PHRASES[family.kind]}, not {_PHRASES[kind]}.",
            field="backbone.model" if spec.model else "backbone.name",
            hint=f"Leave the backbone out to get {DEFAULT_NAMES[kind]!r}.",
        )
    general = {"name", "model", "new_task", "unseen"} if spec.model else {"name"}
    for setting in sorted(given.keys() - family.defaults.keys() - general):
        raise InputError(
            "backbone_mismatch",
            f"The backbone {name!r} has no setting {setting!r}.",
            field=f"backbone.{setting}",
            hint="It goes with `model`." if setting in ("new_task", "unseen") else "Leave it out.",
        )
    settings = {**family.defaults, **given}
    if "epochs" not in given and "epochs" in settings and _starts_trained(settings):
        settings["epochs"] = 0
    if settings.get("pretrained") and spec.model is None:
        _check_published(name, limits)
    return BackboneSpec(**settings)


def _check_published(name: str, limits: Limits) -> None:
    if family_of(name) is TORCHVISION:
        raise InputError(
            "backbone_unavailable",
            "torchvision publishes its weights as pickles, which Fairhead never loads.",
            field="backbone.pretrained",
            hint="Use a timm name, such as 'resnet18.tv_in1k', or upload the weights as a model.",
        )
    if limits.allowed_pretrained is not None:
        patterns = limits.allowed_pretrained.replace(",", " ").split()
        if not any(fnmatchcase(name, pattern) for pattern in patterns):
            allowed = [n for n in timm_weight_names() if any(fnmatchcase(n, p) for p in patterns)]
            choice = f"{suggest('', sorted(allowed))} Or set" if allowed else "Set"
            raise InputError(
                "pretrained_not_allowed",
                f"This service does not allow the pretrained weights of {name!r}.",
                field="backbone.name",
                hint=f"{choice} `pretrained` to false, or upload a model.",
            )
    # The folder may be mounted only where jobs run.
    if limits.pretrained_folder is not None and limits.pretrained_folder.is_dir():
        file_in(limits.pretrained_folder, name)


_PHRASES: dict[DataKind, str] = {"table": "a table", "images": "images"}


def _starts_trained(settings: Mapping[str, Any]) -> bool:
    return bool(settings.get("pretrained") or settings.get("model"))


def _stored_settings(
    model: str, given: Mapping[str, Any], models: Mapping[str, Path]
) -> dict[str, Any]:
    if model not in models:
        raise InputError("unknown_model", f"There is no model {model!r}.", field="backbone.model")
    stored = read_manifest(models[model]).backbone
    settings: dict[str, Any] = {"name": stored.name}
    if stored.hidden:
        settings["hidden"] = list(stored.hidden)
    if stored.image_size:
        settings["image_size"] = stored.image_size
    for setting, value in settings.items():
        if given.get(setting, value) != value:
            raise InputError(
                "backbone_mismatch",
                f"The stored model's {setting} is {value!r}.",
                field=f"backbone.{setting}",
                hint="Leave it out.",
            )
    return settings
