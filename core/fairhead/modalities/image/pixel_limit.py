"""Keeps Pillow's limit on an image's pixels from applying before Fairhead's.

Pillow has one limit for the whole process: it warns above 89 million pixels and refuses twice that.
"""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

from PIL import Image

_lock = threading.Lock()
_limits: list[int | None] = []
"""The host program's own limit, then one for each image that is being decoded."""


@contextmanager
def pillow_allowing(pixels: int | None) -> Iterator[None]:
    """Raises Pillow's limit for the length of the block. With None, it is left as it is.

    It is never switched off, since Pillow allocates a GIF's first frame as it opens the file.
    """
    if pixels is None:
        yield
        return
    with _lock:
        _limits.extend([pixels] if _limits else [Image.MAX_IMAGE_PIXELS, pixels])
        _apply()
    try:
        yield
    except Image.DecompressionBombWarning as warning:  # Where warnings are errors.
        raise Image.DecompressionBombError(str(warning)) from None
    finally:
        with _lock:
            del _limits[_limits.index(pixels, 1)]
            _apply()
            if len(_limits) == 1:
                _limits.clear()


def _apply() -> None:
    Image.MAX_IMAGE_PIXELS = None if _limits[0] is None else max(filter(None, _limits), default=0)
