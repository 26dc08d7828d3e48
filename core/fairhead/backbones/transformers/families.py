"""The families of `transformers` models, for text and for images. Loads without torch."""

import re
from collections.abc import Sequence

from fairhead.backbones.family import Family
from fairhead.backbones.settings import BackboneSpec
from fairhead.common.errors import InputError
from fairhead.common.limits import Limits

PREFIX = "transformers/"
EXAMPLE = f"{PREFIX}sentence-transformers/all-MiniLM-L6-v2"
_PART = r"\w([\w.-]{0,94}\w)?"
_REPOSITORY = re.compile(rf"(?!.*(\.\.|--|\.git$))({_PART}/)?{_PART}", re.ASCII)

_RATE = 3e-5
_TRAINING = {"epochs": 0, "patience": 1, "learning_rate": _RATE, "batch_size": 32}
_DEFAULTS = {**_TRAINING, "balanced": False, "revision": None}
_METHOD_DEFAULTS = {"learning_rate": _RATE, "epochs": 2, "batch_size": 64}
_FORMATS = {"onnx": "onnx", "native": "transformers.zip"}


class _Hub(Family):
    def members(self, like: str) -> Sequence[str]:
        """Only the hub knows which models exist. This keeps out paths and URLs."""
        return [like if _REPOSITORY.fullmatch(like.removeprefix(PREFIX)) else EXAMPLE]

    def check(self, settings: BackboneSpec, limits: Limits) -> None:
        if not limits.allows_pretrained(str(settings.name)):
            raise InputError(
                "pretrained_not_allowed",
                f"This service does not allow the hub's model {settings.name!r}.",
                field="backbone.name",
                hint=f"It allows {limits.allowed_pretrained!r}. You can also upload a model.",
            )


TEXT_TRANSFORMERS = _Hub(
    PREFIX,
    "fairhead.backbones.transformers.text:TextTransformer",
    {**_DEFAULTS, "text_column": None, "max_length": None},
    is_large=True,
    takes_uploads=True,
    formats=_FORMATS,
    packages=("transformers",),
    method_defaults=_METHOD_DEFAULTS,
)
IMAGE_TRANSFORMERS = _Hub(
    PREFIX,
    "fairhead.backbones.transformers.images:ImageTransformer",
    _DEFAULTS,
    is_large=True,
    takes_uploads=True,
    formats=_FORMATS,
    packages=("transformers",),
    method_defaults=_METHOD_DEFAULTS,
)
