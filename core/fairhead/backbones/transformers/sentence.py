"""The layers that `sentence-transformers` puts on an encoder, read from its `modules.json`."""

import json
from collections.abc import Sequence
from typing import Any

import safetensors.torch
import torch
from torch import Tensor, nn
from torch.nn.functional import normalize

from fairhead.backbones.transformers.folder import CONFIG, WEIGHTS_FILE, Folder, unsupported
from fairhead.heads.linear import Head
from fairhead.training.network import weights_of

MODULES, SETTINGS = "modules.json", "sentence_bert_config.json"
_OLDER_FLAGS = {
    "cls_token": "cls",
    "max_tokens": "max",
    "mean_tokens": "mean",
    "mean_sqrt_len_tokens": "mean_sqrt_len_tokens",
    "weightedmean_tokens": "weightedmean",
    "lasttoken": "lasttoken",
}
_ACTIVATIONS = {each.__name__: each for each in (nn.Identity, nn.Tanh, nn.ReLU, nn.GELU)}


def is_sentence_encoder(folder: Folder) -> bool:
    return MODULES in folder.files and not folder.ends_in("SequenceClassification")


def default_prompt(folder: Folder) -> str:
    """What the encoder puts before every text."""
    settings = folder.json("config_sentence_transformers.json")
    return str((settings.get("prompts") or {}).get(settings.get("default_prompt_name")) or "")


class _Dense(nn.Module):
    def __init__(self, config: dict[str, Any]) -> None:
        super().__init__()
        activation = config.get("activation_function", "Tanh").rpartition(".")[2]
        if activation not in _ACTIVATIONS or config.get("use_residual"):
            raise _unknown("a dense layer of an unusual kind")
        self.linear = nn.Linear(config["in_features"], config["out_features"], config["bias"])
        self.activation = _ACTIVATIONS[activation]()

    def forward(self, values: Tensor) -> Tensor:
        result: Tensor = self.activation(self.linear(values))
        return result


class _Normalize(nn.Module):
    def forward(self, values: Tensor) -> Tensor:
        return normalize(values, dim=1)


class SentenceLayers(nn.Module):
    """From each token's state to one vector a text. Padding must be on the right."""

    def __init__(self, folder: Folder) -> None:
        super().__init__()
        self._modules_json = folder.json(MODULES, list)
        listed = [(each["type"].rpartition(".")[2], each["path"]) for each in self._modules_json]
        if [kind for kind, _ in listed[:2]] != ["Transformer", "Pooling"] or listed[0][1]:
            raise _unknown("no plain pooling")
        pooling = folder.json(f"{listed[1][1]}/{CONFIG}")
        modes = pooling.get("pooling_mode") or [
            mode for flag, mode in _OLDER_FLAGS.items() if pooling.get(f"pooling_mode_{flag}")
        ]
        self._modes = [modes] if isinstance(modes, str) else modes
        skips_prompt = default_prompt(folder) and not pooling.get("include_prompt", True)
        if skips_prompt or not self._modes or set(self._modes) - set(_OLDER_FLAGS.values()):
            raise _unknown("a pooling of an unusual kind")
        self._paths = [path for _, path in listed[2:]]
        self.after = nn.Sequential(*(_layer(kind, path, folder) for kind, path in listed[2:]))

    def forward(self, states: Tensor, mask: Tensor) -> Tensor:
        weights = mask[..., None].to(torch.float32)
        pooled = [_pool(mode, states.float(), weights) for mode in self._modes]
        result: Tensor = self.after(torch.cat(pooled, dim=1))
        return result

    def files(self) -> dict[str, bytes]:
        """Those of the dense layers' weights, which training may have changed."""
        return {
            f"{path}/{WEIGHTS_FILE}": safetensors.torch.save(weights_of(layer))
            for path, layer in zip(self._paths, self.after, strict=True)
            if isinstance(layer, _Dense)
        }

    def files_of_head(self, head: Head) -> dict[str, bytes]:
        """The head as one more dense layer, so that `encode` gives each class's logit."""
        place, (classes, width) = len(self._modules_json), head.weight.shape
        path, kind = f"{place}_Dense", "sentence_transformers.models.Dense"
        module = {"idx": place, "name": str(place), "path": path, "type": kind}
        config = {"in_features": width, "out_features": classes, "bias": True}
        config["activation_function"] = "torch.nn.modules.linear.Identity"
        weights = {f"linear.{name}": torch.tensor(value) for name, value in vars(head).items()}
        return {
            MODULES: json.dumps([*self._modules_json, module], indent=2).encode(),
            f"{path}/{CONFIG}": json.dumps(config, indent=2).encode(),
            f"{path}/{WEIGHTS_FILE}": safetensors.torch.save(weights),
        }


def _layer(kind: str, path: str, folder: Folder) -> nn.Module:
    if kind == "Normalize":
        return _Normalize()
    if kind != "Dense":
        raise _unknown(f"a layer of the kind {kind!r}")
    if (weights := folder.files.get(f"{path}/{WEIGHTS_FILE}")) is None:
        raise unsupported(f"The model has no {path}/{WEIGHTS_FILE}, and Fairhead opens no pickle.")
    with torch.random.fork_rng([]):
        layer = _Dense(folder.json(f"{path}/{CONFIG}"))
    layer.load_state_dict(safetensors.torch.load(weights))
    return layer


def _pool(mode: str, states: Tensor, weights: Tensor) -> Tensor:
    """`weights` is [row, token, 1], and 0 for padding."""
    places, count = weights.cumsum(dim=1) * weights, weights.sum(dim=1, keepdim=True)
    if mode == "max":
        return states.masked_fill(weights == 0, -torch.inf).amax(dim=1)
    shares: dict[str, Sequence[Any]] = {
        "cls": (places == 1, 1),
        "lasttoken": (places == count, 1),
        "mean": (weights, count),
        "mean_sqrt_len_tokens": (weights, count.sqrt()),
        "weightedmean": (places, places.sum(dim=1, keepdim=True)),
    }
    chosen, total = shares[mode]
    pooled: Tensor = ((chosen / total).transpose(1, 2) @ states)[:, 0]
    return pooled


def _unknown(what: str) -> Exception:
    hint = "Upload its embeddings as a dataset."
    return unsupported(f"This sentence encoder has {what}, which Fairhead cannot run.", hint)
