"""The families of image networks: their names, and which weights a job may ask for."""

import sys
from collections.abc import Mapping, Sequence
from functools import cache
from importlib import import_module
from typing import Any

from fairhead.backbones.architecture import TORCHVISION_PREFIX
from fairhead.backbones.family import TRAINING_DEFAULTS, Family
from fairhead.backbones.settings import BackboneSpec
from fairhead.backbones.vision.published import file_in
from fairhead.common.errors import InputError, suggest
from fairhead.common.isolated_calls import call_isolated
from fairhead.common.limits import Limits


class _Timm(Family):
    def members(self, like: str) -> Sequence[str]:
        """This also keeps out `hf-hub:` and `local-dir:`, which would fetch or read anything."""
        architecture, _, tag = like.partition(".")
        if not (tag and architecture in _names()["timm"]):
            return list(_names()["timm"])
        return [*(n for n in _names()["tagged"] if n.startswith(f"{architecture}.")), architecture]

    def defaults_for(self, rows: int, given: Mapping[str, Any]) -> Mapping[str, Any]:
        """The published size, if the weights were trained at it or the network is built for it."""
        if "image_size" in given:
            return self.defaults
        size, is_fixed = _names()["sizes"].get(given["name"], (None, False))
        if size and (is_fixed or given.get("pretrained", self.defaults["pretrained"])):
            return {**self.defaults, "image_size": size}
        return self.defaults

    def check(self, settings: BackboneSpec, limits: Limits) -> None:
        if not settings.pretrained:
            return
        if not limits.allows_pretrained(name := str(settings.name)):
            names = (*_names()["timm"], *_names()["tagged"])
            allowed = sorted(filter(limits.allows_pretrained, names))
            choice = f"{suggest('', allowed)} Or set" if allowed else "Set"
            raise InputError(
                "pretrained_not_allowed",
                f"This service does not allow the pretrained weights of {name!r}.",
                field="backbone.name",
                hint=f"{choice} `pretrained` to false, or upload a model.",
            )
        # The folder may be mounted only where jobs run.
        if limits.pretrained_folder is not None and limits.pretrained_folder.is_dir():
            file_in(limits.pretrained_folder, name)


class _Torchvision(Family):
    def members(self, like: str) -> Sequence[str]:
        return [self.name + name for name in _names()["torchvision"]]

    def check(self, settings: BackboneSpec, limits: Limits) -> None:
        if settings.pretrained:
            raise InputError(
                "backbone_unavailable",
                "torchvision publishes its weights as pickles, which Fairhead never loads.",
                field="backbone.pretrained",
                hint="Use a timm name, such as 'resnet18.tv_in1k', or upload the weights as a "
                "model.",
            )


TIMM = _Timm(
    "",
    "fairhead.backbones.vision.timm_models:TimmBackbone",
    {**TRAINING_DEFAULTS, "image_size": 224, "pretrained": True, "epochs": 15, "batch_size": 128},
    is_large=True,
    takes_uploads=True,
)
TORCHVISION = _Torchvision(
    TORCHVISION_PREFIX,
    "fairhead.backbones.vision.torchvision_models:TorchvisionBackbone",
    {**TIMM.defaults, "pretrained": False},
    is_large=True,
    takes_uploads=True,
)


def list_names() -> dict[str, Any]:
    timm, models = import_module("timm"), import_module("torchvision.models")
    tagged = [name for name in timm.list_models(include_tags=True) if "." in name]
    configs = {name: timm.get_pretrained_cfg(name) for name in (*timm.list_models(), *tagged)}
    return {
        "timm": timm.list_models(),
        "tagged": tagged,
        "sizes": {n: (max(c.input_size[1:]), c.fixed_input_size) for n, c in configs.items() if c},
        "torchvision": models.list_models(models),
    }


@cache
def _names() -> dict[str, Any]:
    """The API must not load torch, so it asks another process, once."""
    if "torch" in sys.modules:
        return list_names()
    return dict(call_isolated(f"{__name__}:list_names", {}, queued=False))
