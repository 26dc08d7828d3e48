"""A job's images as a backbone's inputs."""

from functools import partial

import numpy as np

from fairhead.common.arrays import Floats, Mask
from fairhead.common.cache import Cache, digest, writing
from fairhead.common.progress import ProgressReporter
from fairhead.modalities.image.resizing import ResizeAndCrop
from fairhead.modalities.image.source import ImageSource, Members
from fairhead.planning.plan import Planned
from fairhead.planning.skipping import Scan
from fairhead.training.inputs import Inputs
from fairhead.training.jpeg_batches import read_on_device
from fairhead.training.known_features import NO_KEY, RowKeys


def image_inputs(plan: Planned, resizing: ResizeAndCrop) -> Inputs:
    images = plan.images()
    identity = digest(images.fingerprints, plan.skipped, resizing)
    keys = _row_keys(images.members, resizing)
    read, on_device = (
        partial(images.read, resizing=resizing),
        partial(read_on_device, images, resizing),
    )
    return Inputs(read, len(images), identity, resizing.size, keys, on_device)


def image_extents(plan: Planned, cache: Cache) -> Floats:
    """The range of each row's pixel values, for the images that have more than 8 bits."""
    images = plan.images()
    path = cache.path("extents.npy", images.fingerprints, plan.limits.max_image_pixels)
    if not path.exists():
        with writing(path) as draft:
            np.save(draft, images.extents())
    extents: Floats = np.load(path)
    return extents


def scanner(cache: Cache, progress: ProgressReporter, max_pixels: int) -> Scan:
    def scan(images: ImageSource) -> Mask:
        path = cache.path("unreadable.npy", images.fingerprints, max_pixels)
        if not path.exists():
            with writing(path) as draft:
                np.save(draft, images.unreadable(progress))
        unreadable: Mask = np.load(path)
        return unreadable

    return scan


def _row_keys(members: Members, resizing: ResizeAndCrop) -> RowKeys:
    """The archive's hash plus the member's number, which no metadata table changes."""
    starts = np.array([int(digest(archive, resizing)[:15], 16) for archive in members.digests])
    return np.where(members.index < 0, NO_KEY, starts[members.archive] + members.index)
