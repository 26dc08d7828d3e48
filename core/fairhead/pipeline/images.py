"""A job's images as a backbone's inputs."""

from functools import partial

import numpy as np

from fairhead.arrays import Floats, Mask
from fairhead.backbones.framing import Framing
from fairhead.cache import Cache, digest, writing
from fairhead.data.images import ImageSource, Members
from fairhead.planning.plan import Planned
from fairhead.planning.skipping import Scan
from fairhead.progress import Meter
from fairhead.training.inputs import Inputs
from fairhead.training.jpeg_batches import read_on_device
from fairhead.training.known_features import NO_KEY, RowKeys


def image_inputs(plan: Planned, framing: Framing) -> Inputs:
    images = plan.images()
    identity = digest(images.fingerprints, plan.skipped, framing)
    keys = _row_keys(images.members, framing)
    read, on_device = (
        partial(images.read, framing=framing),
        partial(read_on_device, images, framing),
    )
    return Inputs(read, len(images), identity, framing.size, keys, on_device)


def image_extents(plan: Planned, cache: Cache) -> Floats:
    """The range of each row's pixel values, for the images that have more than 8 bits."""
    images = plan.images()
    path = cache.path("extents.npy", images.fingerprints, plan.limits.max_image_pixels)
    if not path.exists():
        with writing(path) as draft:
            np.save(draft, images.extents())
    extents: Floats = np.load(path)
    return extents


def scanner(cache: Cache, meter: Meter, max_pixels: int) -> Scan:
    def scan(images: ImageSource) -> Mask:
        path = cache.path("unreadable.npy", images.fingerprints, max_pixels)
        if not path.exists():
            with writing(path) as draft:
                np.save(draft, images.unreadable(meter))
        unreadable: Mask = np.load(path)
        return unreadable

    return scan


def _row_keys(members: Members, framing: Framing) -> RowKeys:
    """The archive's hash plus the member's number, which no metadata table changes."""
    starts = np.array([int(digest(archive, framing)[:15], 16) for archive in members.digests])
    return np.where(members.index < 0, NO_KEY, starts[members.archive] + members.index)
