"""The rows whose image is missing or damaged."""

from collections.abc import Callable

import numpy as np

from fairhead.common.arrays import Mask
from fairhead.common.errors import InputError, Notice
from fairhead.data.rows import Rows
from fairhead.data.values import show_some
from fairhead.modalities.image.source import ImageSource
from fairhead.spec import Spec

Scan = Callable[[ImageSource], Mask]
"""Finds the images that cannot be decoded. That is slow, so only a running job has one."""


def skip_rows(spec: Spec, rows: Rows, scan: Scan | None) -> tuple[Mask, list[Notice]]:
    if rows.kind != "images":
        return np.zeros(len(rows), dtype=bool), []
    images, skipping = rows.images, spec.unreadable_images == "skip"
    skipped = scan(images) if scan and skipping else images.missing
    if not skipped.any():
        return skipped, []
    if not skipping:
        images.refuse(skipped)
    if skipped.all():
        raise InputError(
            "unreadable_image",
            "None of the images can be read.",
            field="dataset",
            hint="Leave `unreadable_images` out to have the first one named, with the formats.",
        )
    names = rows.table(["file_name"])["file_name"].filter(skipped).to_pylist()
    message = (
        f"{len(names):,} of {len(rows):,} rows are skipped, because their image is missing or "
        f"damaged: {show_some(names)}. They get no prediction and enter no figure."
    )
    return skipped, [Notice("images_skipped", message)]
