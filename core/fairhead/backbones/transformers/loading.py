"""Builds the library's own model from a `Folder` and its weights, and finds its last layer."""

import os
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from unittest.mock import patch

import safetensors.torch
import torch
from torch import Tensor, nn
from transformers import AutoConfig
from transformers.utils import logging

from fairhead.backbones.transformers.folder import WEIGHTS_FILE, Folder, unsupported
from fairhead.common.errors import InputError
from fairhead.data.values import show_some

_SLOPE, _SHIFT = 0.25, 0.5
"""Of a layer that passes its input on. They keep it where ReLU and tanh are nearly straight."""


@contextmanager
def using_library(task: str) -> Iterator[None]:
    """Keeps the library quiet, and from fetching kernels, which are code from the hub.

    It raises many kinds of error on a folder that it cannot use, and each becomes a refusal.
    """
    verbosity, has_bars = logging.get_verbosity(), logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        with patch.dict(os.environ, USE_HUB_KERNELS="0"):
            yield
    except (InputError, MemoryError):
        raise
    except Exception as error:
        if getattr(error, "errno", None):
            raise  # The disk's fault, not the model's.
        cause = str(error).strip().partition("\n")[0][:300]
        raise unsupported(f"transformers cannot {task}: {cause}") from error
    finally:
        logging.set_verbosity(verbosity)
        if has_bars:
            logging.enable_progress_bar()


def read_weights(paths: Iterable[Path]) -> dict[str, Tensor]:
    with using_library("read the weights"):
        return {k: v for path in paths for k, v in safetensors.torch.load_file(path).items()}


def read_config(folder: Folder) -> Any:
    with using_library("read the configuration"), folder.on_disk() as place:
        outputs = {"return_dict": True, "output_attentions": False, "output_hidden_states": False}
        return AutoConfig.from_pretrained(
            place, trust_remote_code=False, attn_implementation=None, **outputs
        )


def build(classes: Any, config: Any, weights: Mapping[str, Tensor]) -> tuple[Any, set[str]]:
    """The model in float32, and the keys that `weights` lacked. `classes` is an auto mapping."""
    with using_library("build the model"), torch.random.fork_rng([]):
        torch.manual_seed(0)
        choices = classes[type(config)]
        model, outcome = (choices[0] if isinstance(choices, tuple) else choices).from_pretrained(
            None,
            config=config,
            state_dict=dict(weights),
            dtype=torch.float32,
            use_kernels=False,
            ignore_mismatched_sizes=True,
            output_loading_info=True,
        )
    if wrong := sorted(key for key, *_ in outcome["mismatched_keys"]):
        raise mismatch(f"The shapes differ in {show_some(wrong, 5)}.")
    return model, set(outcome["missing_keys"])


def mismatch(fault: str) -> InputError:
    message = f"The weights do not fit the model's config.json. {fault}"
    return InputError("weights_mismatch", message, hint="Save both with one `save_pretrained`.")


def as_checkpoint(model: Any) -> dict[str, Tensor]:
    """The weights under the keys that the library saves. Its modules' names change over time."""
    with using_library("save the model"), TemporaryDirectory(prefix="fairhead-") as place:
        model.save_pretrained(place, max_shard_size=2**60)
        return safetensors.torch.load(Path(place, WEIGHTS_FILE).read_bytes())


def tied_weights(model: nn.Module) -> dict[str, Tensor]:
    """The weights that have several names, under each. The library saves them under one."""
    named = dict(model.named_parameters(remove_duplicate=False))
    counts = Counter(map(id, named.values()))
    return {name: weight for name, weight in named.items() if counts[id(weight)] > 1}


@torch.no_grad()
def take_last_layer(model: Any, run: Callable[[], Tensor]) -> tuple[str, nn.Linear]:
    """Takes out the `Linear` that gives the logits, so that `run` gives its inputs instead."""
    called: list[str] = []
    hooks = [
        layer.register_forward_hook(lambda *_, name=name: called.append(name))
        for name, layer in model.named_modules()
        if isinstance(layer, nn.Linear)
    ]
    with using_library("run the model"):
        logits = run()
        for hook in hooks:
            hook.remove()
        layer = model.get_submodule(called[-1])
        model.set_submodule(called[-1], nn.Identity())
    try:
        torch.testing.assert_close(layer(run()), logits, rtol=1e-4, atol=1e-4, equal_nan=True)
    except (AssertionError, RuntimeError) as error:
        raise unsupported(
            f"{type(model).__name__} does not end in a single linear layer.",
            "Upload this model's embeddings as a dataset.",
        ) from error
    return called[-1], layer


@torch.no_grad()
def pass_through(model: nn.Module, missing: Iterable[str]) -> None:
    """An encoder has no weights for the layers that its classifier puts before the last one.

    Random ones would lose what the features hold, so they are set to pass their input on. They stay
    that way in training, where the large weights of a fitted head would magnify their every step.
    """
    for name, layer in model.named_modules():
        if not isinstance(layer, nn.Linear) or layer.in_features != layer.out_features:
            continue
        if f"{name}.weight" in missing:
            layer.weight.copy_(_SLOPE * torch.eye(layer.in_features))
            if layer.bias is not None:
                layer.bias.fill_(_SHIFT)
        if layer.weight[0, 0] == _SLOPE and layer.weight.count_nonzero() == layer.in_features:
            for key, parameter in list(layer.named_parameters()):
                delattr(layer, key)
                layer.register_buffer(key, parameter.data)
