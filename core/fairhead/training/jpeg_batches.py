"""Decodes a batch of JPEGs in one call on the device, and frames them there."""

import warnings
from collections import defaultdict

import numpy as np
import torch
import torchvision.io
from torch import Tensor
from torch.nn.functional import interpolate

from fairhead.common.arrays import Ints
from fairhead.modalities.image.resizing import MOST_RESIZED_PIXELS, ResizeAndCrop
from fairhead.modalities.image.source import ImageSource

_AT_ONCE = 256


def read_on_device(
    images: ImageSource, resizing: ResizeAndCrop, rows: Ints, device: torch.device
) -> Tensor:
    """As `ImageSource.read`, to a grey level or so. What the decoder leaves goes that way."""
    pixels = torch.empty(
        len(rows), resizing.size, resizing.size, 3, dtype=torch.uint8, device=device
    )
    left_over = np.ones(len(rows), dtype=bool)
    for start in range(
        0, len(rows) if resizing.interpolation in ("bilinear", "bicubic") else 0, _AT_ONCE
    ):
        some = enumerate(rows[start : start + _AT_ONCE].tolist(), start)
        files = {place: file for place, row in some if (file := images.plain_jpeg(row))}
        for alike in _decoded_by_shape(files, device):
            if (framed := _framed(list(alike.values()), resizing)) is not None:
                pixels[list(alike)], left_over[list(alike)] = framed, False
    if left_over.any():
        others = torch.from_numpy(images.read(rows[left_over], resizing))
        pixels[np.flatnonzero(left_over).tolist()] = others.to(device)
    return pixels


def _decoded_by_shape(files: dict[int, bytes], device: torch.device) -> list[dict[int, Tensor]]:
    contents = [torch.frombuffer(bytearray(file), dtype=torch.uint8) for file in files.values()]
    try:
        # torchvision means to hand its decoders to TorchCodec, and warns of that.
        with warnings.catch_warnings(action="ignore"):
            decoded = torchvision.io.decode_jpeg(contents, mode="RGB", device=device)
    except (AttributeError, RuntimeError, ValueError):
        return []
    by_shape: dict[torch.Size, dict[int, Tensor]] = defaultdict(dict)
    for place, image in zip(files, decoded, strict=True):
        by_shape[image.shape][place] = image
    return list(by_shape.values())


def _framed(images: list[Tensor], resizing: ResizeAndCrop) -> Tensor | None:
    batch = torch.stack(images)
    width, height, left, top = resizing.layout((batch.shape[3], batch.shape[2]))
    if len(batch) * width * height > 4 * MOST_RESIZED_PIXELS:
        return None
    if batch.shape[2:] != (height, width):
        resized = interpolate(
            batch.float(), (height, width), mode=resizing.interpolation, antialias=True
        )
        batch = resized.round_().clamp_(0, 255).byte()
    return batch[:, :, top : top + resizing.size, left : left + resizing.size].permute(0, 2, 3, 1)
