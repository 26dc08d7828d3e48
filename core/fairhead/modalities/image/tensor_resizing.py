"""torch's resizing of 8-bit images, to the pixel, for a process that must not load torch."""

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from scipy.sparse import csr_array

from fairhead.backbones.vision.resizing import MOST_RESIZED_PIXELS, ResizeAndCrop
from fairhead.common.arrays import Floats

_MOST_BITS = 22
_BLOCK_VALUES = 2**22


class ResizeWithoutTorch(ResizeAndCrop):
    def apply(self, image: Image.Image) -> Image.Image:
        width, height, left, top = self._placement(image.size)
        if not self.on_tensors or width * height > MOST_RESIZED_PIXELS:
            return super().apply(image)
        narrowed = self._resize(np.asarray(image).swapaxes(0, 1), width, left)
        return Image.fromarray(self._resize(narrowed.swapaxes(0, 1), height, top))

    def _resize(self, pixels: NDArray[np.uint8], new: int, start: int) -> NDArray[np.uint8]:
        """Resizes the first axis to `new`, and keeps `size` of that from `start`."""
        weights, bits = _integer_weights(len(pixels), new, self.interpolation)
        weights = weights[start : start + self.size]
        resized = np.empty((self.size, *pixels.shape[1:]), np.uint8)
        step = max(_BLOCK_VALUES // len(pixels), 1)
        for first in range(0, pixels.shape[1], step):
            block = pixels[:, first : first + step].reshape(len(pixels), -1)
            levels = (weights @ block + (1 << bits - 1)) >> bits
            resized[:, first : first + step] = levels.clip(0, 255).reshape(self.size, -1, 3)
        return resized


def _integer_weights(old: int, new: int, interpolation: str) -> tuple[csr_array, int]:
    """[new pixel, old pixel], times the largest power of two that leaves them 16-bit integers."""
    kernel, support = {"bilinear": (_triangle, 1), "bicubic": (_cubic, 2)}[interpolation]
    scale = old / new
    stretch = max(scale, 1.0)
    centres = scale * (np.arange(new) + 0.5)[:, None]
    firsts = (centres - support * stretch + 0.5).astype(int).clip(min=0)
    ends = (centres + support * stretch + 0.5).astype(int).clip(max=old)
    sources = firsts + np.arange((ends - firsts).max())
    inside = sources < ends
    weights = kernel(np.abs((sources - centres + 0.5) * (1 / stretch))) * inside
    weights /= weights.sum(axis=1, keepdims=True)
    bits = sum(weights.max() * 2**more + 0.5 < 2**15 for more in range(1, _MOST_BITS + 1))
    rounded = (weights * 2**bits + np.copysign(0.5, weights)).astype(np.int32)
    places = (np.nonzero(inside)[0], sources[inside])
    return csr_array((rounded[inside], places), shape=(new, old)), int(bits)


def _triangle(distances: Floats) -> Floats:
    return np.maximum(1 - distances, 0)


def _cubic(distances: Floats) -> Floats:
    """Keys' kernel with a = -0.5."""
    inner = (1.5 * distances - 2.5) * distances * distances + 1
    outer = ((-0.5 * distances + 2.5) * distances - 4) * distances + 2
    return np.where(distances < 1, inner, np.where(distances < 2, outer, 0))
