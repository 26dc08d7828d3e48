"""Image models, with the preprocessing that their own image processor does."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor
from transformers import MODEL_FOR_IMAGE_CLASSIFICATION_MAPPING, AutoImageProcessor

from fairhead.backbones.architecture import Architecture, Interpolation
from fairhead.backbones.transformers.base import TransformerBackbone
from fairhead.backbones.transformers.folder import IMAGE_CONFIGS, Folder, unsupported
from fairhead.backbones.transformers.hub import fetch
from fairhead.backbones.transformers.loading import read_config, using_library
from fairhead.backbones.vision.resizing import ResizeAndCrop

if TYPE_CHECKING:
    from fairhead.backbones.settings import BackboneSpec
    from fairhead.common.limits import Limits

_INTERPOLATIONS: tuple[Interpolation, ...] = ("bilinear", "bicubic")
_PROBE_SHAPES = ((97, 150), (301, 270))


class ImageTransformer(TransformerBackbone):
    """Takes uint8 [row, y, x, RGB] images."""

    black: Tensor
    step: Tensor

    @classmethod
    def expected_inputs(
        cls, settings: BackboneSpec, limits: Limits
    ) -> tuple[Architecture, dict[str, Any] | None]:
        published = fetch(str(settings.name), settings.revision, limits.pretrained_folder)
        named = Architecture(str(settings.name), revision=published.revision)
        return with_resizing(named, published.folder), None

    def load(self, weights: Mapping[str, Tensor]) -> None:
        black, step = _scaling(_read_processor(self.folder))
        self.register_buffer("black", black)
        self.register_buffer("step", step)
        config = read_config(self.folder)
        config.num_labels = config.num_labels or 2
        self.load_classifier(MODEL_FOR_IMAGE_CLASSIFICATION_MAPPING, config, weights)

    def sample_inputs(self, count: int) -> Tensor:
        size, generator = self.architecture.image_size or 0, torch.Generator().manual_seed(0)
        return torch.randint(256, (count, size, size, 3), generator=generator, dtype=torch.uint8)

    def encode(self, batch: Tensor) -> Tensor:
        features: Tensor = self.model(self.black + self.step * batch.permute(0, 3, 1, 2)).logits
        return features


def with_resizing(architecture: Architecture, folder: Folder) -> Architecture:
    """Processors differ in how they read their settings, so each reading is tried on pixels."""
    processor, random = _read_processor(folder), np.random.default_rng(0)
    probes = [
        Image.fromarray(random.integers(256, size=(*s, 3), dtype="u1")) for s in _PROBE_SHAPES
    ]
    black, step = _scaling(processor)
    wanted = [((_process(processor, each) - black) / step).permute(1, 2, 0) for each in probes]
    size = len(wanted[0])
    for sides in _readings(processor, size):
        for interpolation in _INTERPOLATIONS:
            found = replace(
                architecture,
                image_size=size,
                resize=sides,
                interpolation=interpolation,
                resizes_tensors=True,
            )
            ours = [np.asarray(ResizeAndCrop.of(found).apply(each)) for each in probes]
            if all(map(np.array_equal, ours, [each.round() for each in wanted])):
                return found
    raise unsupported(
        f"{type(processor).__name__} does more than resize (bilinear or bicubic), crop and scale a "
        "square image.",
        "Upload this model's embeddings as a dataset.",
    )


def _readings(processor: Any, size: int) -> Iterator[tuple[int, ...]]:
    """What the image may be resized to before the crop: its shorter side, or height and width."""
    given = {key: value for key, value in dict(processor.size or {}).items() if value}
    sides = [given[key] for key in ("shortest_edge", "height", "width") if key in given] or [size]
    for share in (1, getattr(processor, "crop_pct", None) or 224 / 256):
        widened = tuple(int(side / share) for side in sides)
        if size <= min(widened) <= max(widened) <= 4096:
            yield from dict.fromkeys([widened[:2], (widened[0],), (widened[0], widened[0])])


def _read_processor(folder: Folder) -> Any:
    if not folder.files.keys() & IMAGE_CONFIGS:
        raise unsupported(
            "The model comes with no image processor, so it cannot read images.",
            "Name an image model. In your own folder, call the processor's `save_pretrained` too.",
        )
    with using_library("read the image processor"), folder.on_disk() as place:
        return AutoImageProcessor.from_pretrained(place, trust_remote_code=False)


def _process(processor: Any, image: Image.Image) -> Tensor:
    with using_library("run the image processor"):
        pixels: Tensor = processor(image, return_tensors="pt")["pixel_values"][0].float()
    return pixels


def _scaling(processor: Any) -> tuple[Tensor, Tensor]:
    """For each channel, the input for black, and what each further level of grey adds."""
    black, white = (
        _process(processor, Image.new("RGB", (64, 64), colour))[:, :1, :1].clone()
        for colour in ("black", "white")
    )
    return black, (white - black) / 255
