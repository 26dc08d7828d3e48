"""Fairhead's limit on pixels decides, wherever Pillow's own lies."""

import io

import pytest
from PIL import Image

from fairhead.backbones.vision.resizing import ResizeAndCrop
from fairhead.modalities.image.pixel_limit import pillow_allowing
from fairhead.modalities.image.pixels import decode

pytestmark = pytest.mark.filterwarnings("error")


@pytest.fixture(autouse=True)
def _low_limit(monkeypatch):
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 100)


@pytest.mark.parametrize("kind", ["PNG", "JPEG", "WEBP", "GIF", "TIFF"])
def test_an_image_is_read_up_to_our_limit_and_no_further(kind):
    Image.new("L", (40, 40), "white").save(file := io.BytesIO(), kind)
    assert decode(file.getvalue(), ResizeAndCrop(8), 1600).min() == 255
    for limit in (1599, 500):
        with pytest.raises(Image.DecompressionBombError):
            decode(file.getvalue(), ResizeAndCrop(8), limit)
    assert Image.MAX_IMAGE_PIXELS == 100


def test_decodings_that_overlap_keep_the_limit_up_until_the_last_ends():
    first, second = pillow_allowing(900), pillow_allowing(500)
    first.__enter__()
    with second:
        assert Image.MAX_IMAGE_PIXELS == 900
        first.__exit__(None, None, None)
        assert Image.MAX_IMAGE_PIXELS == 500
    assert Image.MAX_IMAGE_PIXELS == 100
