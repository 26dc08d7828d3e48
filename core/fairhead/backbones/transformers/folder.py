"""The files of a `save_pretrained` folder that Fairhead reads. Loads without torch.

The library is only ever shown a copy of these few files, so it cannot open a pickle or a script.
"""

import json
import posixpath
import re
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Self

from fairhead.common.errors import InputError

CONFIG, TOKENIZER_CONFIG = "config.json", "tokenizer_config.json"
ADAPTER_CONFIG = "adapter_config.json"
WEIGHTS_FILE = "model.safetensors"
WEIGHT_PATTERNS = (WEIGHTS_FILE, "model-?????-of-?????.safetensors")
VOCABULARIES = (
    "tokenizer.json",
    "vocab.txt",
    "vocab.json",
    "tokenizer.model",
    "spiece.model",
    "spm.model",
    "sentencepiece.bpe.model",
)
IMAGE_CONFIGS = ("preprocessor_config.json", "processor_config.json")
FILE_PATTERNS = (
    CONFIG,
    TOKENIZER_CONFIG,
    *VOCABULARIES,
    *IMAGE_CONFIGS,
    "merges.txt",
    "special_tokens_map.json",
    "added_tokens.json",
    "modules.json",
    "sentence_bert_config.json",
    "config_sentence_transformers.json",
    "[0-9]_Pooling/config.json",
    "[0-9]_Dense/config.json",
    f"[0-9]_Dense/{WEIGHTS_FILE}",
)
_NAMES_A_FILE = re.compile(r".*_files?|vocab|merges|tokenizer_object")
"""The tokenizer's settings that could point the library to any file on this machine."""


def matching(names: Collection[str], patterns: Collection[str]) -> list[str]:
    return sorted(name for name in names if any(fnmatchcase(name, each) for each in patterns))


def unsupported(message: str, hint: str | None = None) -> InputError:
    return InputError("unsupported_model", message, hint=hint)


@dataclass(frozen=True)
class Folder:
    """Everything but the network's weights."""

    files: Mapping[str, bytes]

    @classmethod
    def read(cls, names: Collection[str], read: Callable[[str], bytes]) -> Self:
        # The library would put an adapter on top of any weights that lie beside it.
        if ADAPTER_CONFIG in names:
            hint = "Call `merge_and_unload`, and then `save_pretrained` into an empty folder."
            raise unsupported("The folder holds an adapter.", hint)
        if CONFIG not in names:
            hint = "Save the whole model with `save_pretrained`."
            raise unsupported(f"There is no {CONFIG}.", hint)
        folder = cls({name: read(name) for name in matching(names, FILE_PATTERNS)})
        folder._check()
        return folder

    def json(self, name: str, kind: type = dict) -> Any:
        """Empty if there is no such file."""
        try:
            if isinstance(found := json.loads(self.files.get(name, str(kind()))), kind):
                return found
        except (RecursionError, ValueError):
            pass
        raise InputError("invalid_model", f"The model's {name} is damaged.", hint="Save it again.")

    def edited(self, name: str, changes: Mapping[str, Any]) -> "Folder":
        """A change to None removes the setting. A file that needs no change keeps its bytes."""
        before = self.json(name)
        if all(before.get(key) == value for key, value in changes.items()):
            return self
        after = {k: v for k, v in {**before, **changes}.items() if changes.get(k, "") is not None}
        return Folder({**self.files, name: json.dumps(after, indent=2).encode()})

    def ends_in(self, task: str) -> bool:
        """Whether the model was saved from a class such as `BertForSequenceClassification`."""
        return f"For{task}" in str(self.json(CONFIG).get("architectures"))

    @contextmanager
    def on_disk(self) -> Iterator[Path]:
        paths = filter(_NAMES_A_FILE.fullmatch, self.json(TOKENIZER_CONFIG))
        with TemporaryDirectory(prefix="fairhead-") as place:
            for name, content in self.edited(TOKENIZER_CONFIG, dict.fromkeys(paths)).files.items():
                if "/" not in name:
                    Path(place, name).write_bytes(content)
            yield Path(place)

    def _check(self) -> None:
        for name in (CONFIG, TOKENIZER_CONFIG, *IMAGE_CONFIGS):
            for key, value in _settings(self.json(name)):
                is_kernel = key.endswith("_implementation") and "/" in str(value)
                if value and (key == "auto_map" or is_kernel):
                    raise InputError(
                        "remote_code_refused",
                        f"The model needs code of its own (`{key}` in its {name}). Fairhead never "
                        "runs remote code, and never opens a pickle.",
                        hint="Use an architecture that is part of transformers, or upload this "
                        "model's embeddings as a dataset.",
                    )
                if value and key == "quantization_config":
                    raise unsupported("The model is quantized.", "Use its unquantized weights.")
                if key == "model_type" and str(value).startswith("timm_"):
                    raise unsupported("The model wraps one of timm's.", "Use it as a timm model.")


def _settings(config: Mapping[str, Any]) -> Iterator[tuple[str, Any]]:
    pending = [config]
    while pending:
        for key, value in pending.pop().items():
            yield key, value
            if isinstance(value, dict) and key not in ("label2id", "vocab"):
                pending.append(value)


def weight_files(names: Collection[str]) -> list[str]:
    if found := matching(names, WEIGHT_PATTERNS):
        return [WEIGHTS_FILE] if WEIGHTS_FILE in found else found
    if matching(names, ["pytorch_model*.bin"]):
        raise InputError(
            "pickle_refused",
            "The model's weights are a pickle. Fairhead never opens a pickle, and never runs "
            "remote code.",
            hint="Load the model where you trust it, and call `save_pretrained`, which writes "
            f"{WEIGHTS_FILE}.",
        )
    raise unsupported(
        f"The model has no {WEIGHTS_FILE}.",
        "Fairhead reads weights only as safetensors, and never opens a pickle.",
    )


def model_root(paths: Collection[str]) -> str:
    """How the paths of the outermost model in an archive begin. Deeper ones are checkpoints."""
    marks = (CONFIG, ADAPTER_CONFIG)
    roots = {p[: p.rfind("/") + 1] for p in paths if posixpath.basename(p) in marks}
    depth = min((root.count("/") for root in roots), default=0)
    first, *others = sorted(root for root in roots if root.count("/") == depth) or [""]
    if others:
        message = f"The zip holds several models, such as {first!r} and {others[0]!r}."
        raise unsupported(message, "Zip the folder of one.")
    return first
