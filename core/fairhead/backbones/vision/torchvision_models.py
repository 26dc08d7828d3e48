import re
from functools import partial
from itertools import groupby
from typing import Any

from torch import nn
from torchvision import models

from fairhead.backbones.architecture import (
    TORCHVISION_PREFIX,
    WITH_AUXILIARY_HEADS,
    Architecture,
    BlockName,
    name_blocks,
)
from fairhead.backbones.vision.base import ImageBackbone
from fairhead.common.errors import InputError

_LAST_LAYER = re.compile(r"fc|head|heads\.head|classifier(\.\d+)?")
_STAGE = re.compile(r"((features|layers|blocks|trunk_output|encoder\.layers)\.)?[^.]+")


class TorchvisionBackbone(ImageBackbone):
    def __init__(self, architecture: Architecture) -> None:
        super().__init__(architecture)
        model = _create(architecture)
        linear = [name for name, layer in model.named_modules() if isinstance(layer, nn.Linear)]
        if not (linear and _LAST_LAYER.fullmatch(linear[-1])):
            raise InputError(
                "backbone_unavailable",
                f"{architecture.name!r} does not end in a linear layer, so it has none to refit.",
                field="backbone",
                hint="Choose another architecture, or upload this network's embeddings.",
            )
        self._last_layers = {linear[-1]: model.get_submodule(linear[-1])}
        model.set_submodule(linear[-1], nn.Identity())
        if isinstance(model, models.MNASNet):
            # Its own loader demands a version number, which safetensors has no place for.
            vars(model)["_load_from_state_dict"] = partial(nn.Module._load_from_state_dict, model)
        self.adopt(model)

    def blocks(self) -> dict[BlockName, list[nn.Parameter]]:
        layers: list[list[nn.Parameter]] = [[]]
        past_stem = False
        for _, stage in groupby(self.model.named_parameters(), lambda named: _stage(named[0])):
            parameters = dict(stage)
            # Norms and position embeddings go with the layer before them.
            if any(name.endswith("weight") and p.ndim > 1 for name, p in parameters.items()):
                layers += [[]] if past_stem else []
                past_stem = True
            layers[-1] += parameters.values()
        return {
            name: [parameter for layer in block for parameter in layer]
            for name, block in name_blocks(layers).items()
        }

    def last_layers(self) -> dict[str, nn.Module]:
        return self._last_layers


def _stage(parameter_name: str) -> str:
    found = _STAGE.match(parameter_name)
    return found[0] if found else parameter_name


def _create(architecture: Architecture) -> Any:
    name, size = architecture.name.removeprefix(TORCHVISION_PREFIX), architecture.image_size
    # `get_model` also knows detectors, some of which would fetch weights.
    if name not in models.list_models(models):
        raise InputError("unknown_backbone", f"torchvision has no {name!r}.", field="backbone")
    options: dict[str, Any] = {}
    if name.startswith("vit_"):
        options = {"image_size": size}
    elif name.startswith("maxvit_"):
        options = {"input_size": (size, size)}
    elif name in WITH_AUXILIARY_HEADS:
        options = {
            "aux_logits": False,
            "init_weights": False,
            "transform_input": architecture.transform_input,
        }
    try:
        return models.get_model(name, num_classes=2, **options)
    except (AssertionError, ValueError) as error:
        raise InputError(
            "backbone_mismatch",
            f"{architecture.name!r} cannot take images of {size} pixels: {error}",
            field="backbone.image_size",
        ) from error
