import numpy as np
import pytest
from PIL import Image

from fairhead.backbones.vision.resizing import ResizeAndCrop
from fairhead.modalities.image.tensor_resizing import ResizeWithoutTorch


@pytest.mark.parametrize("interpolation", ["bilinear", "bicubic"])
@pytest.mark.parametrize("resize", [(32,), (37,), (40, 33)])
def test_the_pixels_are_those_of_torch(interpolation, resize):
    random, settings = np.random.default_rng(0), (32, resize, interpolation, None, True)
    sizes = [(1, 1), (32, 32), (37, 37), (40, 90), (3, 700), (2500, 1700)]
    for size in [*sizes, *random.integers(2, 300, (20, 2))]:
        image = Image.fromarray(random.integers(0, 256, (*size, 3), dtype=np.uint8))
        ours, theirs = (
            kind(*settings).apply(image) for kind in (ResizeWithoutTorch, ResizeAndCrop)
        )
        np.testing.assert_array_equal(ours, theirs, str(size))
