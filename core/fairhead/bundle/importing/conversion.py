"""The part of an import that needs torch. It runs in a process of its own."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.torch
import torch
from torch import Tensor, nn

from fairhead.backbones.vision.base import ImageBackbone
from fairhead.backbones.vision.state_dicts import original_state_dict
from fairhead.bundle.importing.description import ModelDescription
from fairhead.bundle.importing.networks import read_network
from fairhead.bundle.manifest import WEIGHTS, invalid_bundle, read_member
from fairhead.bundle.model import Model, load
from fairhead.common.errors import InputError
from fairhead.data.values import show_some

_SPARE_PARAMETERS = 150_000_000
"""Enough to build a common architecture that was named by mistake, and list the keys at fault."""


def convert(upload: str, description: Mapping[str, Any] | None, target: str) -> None:
    path = Path(upload)
    if description is None:
        with _parameters_at_most(_SPARE_PARAMETERS + len(read_member(path, WEIGHTS)) // 2):
            model = load(path)
        _check_bundle(model)
    else:
        with _parameters_at_most(_SPARE_PARAMETERS + path.stat().st_size):
            model = read_network(safetensors.torch.load_file(path), ModelDescription(**description))
    _check_numbers(model)
    model.save(target)


@contextmanager
def _parameters_at_most(most: int) -> Iterator[None]:
    """Keeps a small file from naming a network that fills the machine's memory.

    A layer registers its parameters before it first writes to them, so they take no memory yet.
    """
    count = 0

    def register(_module: nn.Module, _name: str, parameter: Tensor | None) -> None:
        nonlocal count
        count += 0 if parameter is None else parameter.numel()
        if count > most:
            raise InputError(
                "weights_mismatch",
                "The architecture has far more weights than the file holds.",
                field="architecture",
            )

    with nn.modules.module.register_module_parameter_registration_hook(register):
        yield


def _check_bundle(model: Model) -> None:
    if model.fitted_rows.ndim != 1 or model.fitted_rows.dtype != np.uint64:
        raise invalid_bundle("its fitted rows are not a list of hashes")
    if model.manifest.origin is not None:
        try:
            original_state_dict(model, model.manifest.origin)
        except KeyError as error:
            raise invalid_bundle("its manifest's `origin` does not fit its weights") from error


@torch.no_grad()
def _check_numbers(model: Model) -> None:
    backbone, origin = model.backbone, model.manifest.origin
    tensors = original_state_dict(model, origin) if origin else model.tensors()
    if broken := [name for name, tensor in tensors.items() if not tensor.isfinite().all()]:
        message = f"Some weights are NaN or infinite, in {show_some(broken)}."
    else:
        width = backbone.architecture.input_width or 0
        sample = (
            backbone.sample_images(1)
            if isinstance(backbone, ImageBackbone)
            else torch.ones(1, width)
        )
        if np.isfinite(model.head.logits(backbone(sample).numpy())).all():
            return
        message = "The network's outputs are NaN or infinite."
    hint = "Upload a checkpoint from before its training diverged."
    raise InputError("invalid_weights", message, field="file", hint=hint)
