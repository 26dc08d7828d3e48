"""The families of backbones: which data each takes, its settings and where it is built."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from fairhead.training.architecture import DataKind


@dataclass(frozen=True)
class Family:
    kind: DataKind
    builder: str
    """A `Backbone` class as `module:name`, so that naming a family does not load torch."""
    defaults: Mapping[str, Any]
    """Every setting that the family accepts."""


_TRAINING = {"patience": 3, "learning_rate": 1e-3, "balanced": False}

FAMILIES = {
    "none": Family("table", "fairhead.backbones.mlp:Mlp", {}),
    "mlp": Family(
        "table",
        "fairhead.backbones.mlp:Mlp",
        {**_TRAINING, "hidden": [128, 64], "epochs": 30, "batch_size": 256},
    ),
}
TIMM = Family(
    "images",
    "fairhead.backbones.vision.timm_models:TimmBackbone",
    {**_TRAINING, "image_size": 224, "pretrained": True, "epochs": 15, "batch_size": 128},
)
TORCHVISION = Family(
    "images",
    "fairhead.backbones.vision.torchvision_models:TorchvisionBackbone",
    {**TIMM.defaults, "pretrained": False},
)
TORCHVISION_PREFIX = "torchvision/"
WITH_AUXILIARY_HEADS = {"googlenet": ("aux1.", "aux2."), "inception_v3": ("AuxLogits.",)}
"""torchvision's networks that train with further heads, and how those heads' keys begin."""


def family_of(name: str) -> Family:
    return TORCHVISION if name.startswith(TORCHVISION_PREFIX) else FAMILIES.get(name, TIMM)
