"""Images: each row names a file in the dataset's archive."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from os import PathLike
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
from PIL.Image import Image

from fairhead.backbones.architecture import Architecture
from fairhead.backbones.transformers.families import IMAGE_TRANSFORMERS
from fairhead.backbones.vision.families import TIMM, TORCHVISION
from fairhead.backbones.vision.resizing import ResizeAndCrop
from fairhead.common.arrays import Floats, Ints, Mask
from fairhead.common.cache import Cache, digest, writing
from fairhead.common.errors import InputError, Notice
from fairhead.common.limits import Limits
from fairhead.common.onnx_graph import BATCH, Graph
from fairhead.common.population import Part
from fairhead.data.options import CellFormat
from fairhead.data.readers.image_archive import FILE_NAME
from fairhead.data.rows import Rows
from fairhead.data.values import as_text, show_some
from fairhead.modalities.base import Feature, JobRows, Modality, Preprocessor, Scan
from fairhead.modalities.image.grey_range import choose_grey_range, grey_range_warnings
from fairhead.modalities.image.onnx_inputs import add_input, add_resizing
from fairhead.modalities.image.pixels import decode_image, extent
from fairhead.modalities.image.source import ImageSource, Listing, decode_sent_file
from fairhead.modalities.image.tensor_resizing import ResizeWithoutTorch
from fairhead.modalities.request_rows import RequestReader
from fairhead.spec import JobSpec, Spec
from fairhead.training.inputs import Inputs
from fairhead.training.known_features import NO_KEY

_SOURCES: WeakKeyDictionary[Rows, ImageSource] = WeakKeyDictionary()
"""Opening a large archive takes seconds, so a job does it once."""


@dataclass
class ImagePreprocessor(Preprocessor):
    architecture: Architecture

    @property
    def resizing(self) -> ResizeAndCrop:
        return ResizeAndCrop.of(self.architecture)

    def check(self, rows: Rows, field: str) -> None:
        """Images of any size will do."""

    def inputs(self, job: JobRows) -> Inputs:
        skipped, resizing = job.parts == Part.SKIPPED, self.resizing
        images = images_of(job.rows).blanking(skipped)
        # The archive's hash plus the member's number, which no metadata table changes.
        members = images.members
        starts = np.array([int(digest(each, resizing)[:15], 16) for each in members.digests])
        return Inputs(
            partial(images.read, resizing=resizing),
            len(images),
            digest(images.fingerprints, skipped, resizing),
            resizing.batch_rows,
            is_heavy=True,
            keys=np.where(members.index < 0, NO_KEY, starts[members.archive] + members.index),
        )

    def fingerprints(self, rows: Rows) -> Ints:
        return images_of(rows).fingerprints

    def warnings(self, job: JobRows, *, is_drawn: bool) -> list[Notice]:
        """Test images are judged apart, since a few on another scale would be lost otherwise."""
        extents, is_test = _extents(job), job.parts == Part.TEST
        grey_range = self.architecture.grey_range
        by_part = (grey_range_warnings(extents[rows], grey_range) for rows in (is_test, ~is_test))
        return next(filter(None, by_part), [])

    def batches(self, data: Any, warnings: list[Notice]) -> Iterator[Any]:
        resizing, extents = self.resizing, list[tuple[float, float, float]]()
        images = iter([data] if _is_one_image(data) else data)
        while batch := list(islice(images, resizing.batch_rows)):
            extents += map(extent, batch)
            yield np.stack([decode_image(image, resizing) for image in batch])
        warnings += grey_range_warnings(np.reshape(extents, (-1, 3)), resizing.grey_range)

    def add_batch_input(self, graph: Graph) -> str:
        return graph.input("pixels", np.uint8, [BATCH, self.resizing.size, self.resizing.size, 3])

    def request_reader(self) -> RequestReader:
        return _ImageRequests(self.architecture)

    def add_to_graph(self, graph: Graph) -> str:
        return add_resizing(graph, add_input(graph, self.resizing), self.resizing)

    def describe(self, format: str) -> dict[str, Any]:
        resizing = self.resizing
        return {
            "resize": resizing.sides,
            "interpolation": resizing.interpolation,
            "image_size": resizing.size,
            **({"grey_range": resizing.grey_range} if resizing.grey_range else {}),
        }


@dataclass(frozen=True)
class _ImageRequests(RequestReader):
    architecture: Architecture

    def batches(self, rows: Sequence[Any], limits: Limits, warnings: list[Notice]) -> Iterator[Any]:
        if not all(isinstance(row, bytes) for row in rows):
            message = "This model takes images, not rows."
            hint = "Send a multipart form with a `file` for each image."
            raise InputError("model_mismatch", message, field="rows", hint=hint)
        resizing, extents = ResizeWithoutTorch.of(self.architecture), []
        for index, content in enumerate(rows):
            pixels = decode_sent_file(content, index, resizing, limits.max_image_pixels)
            extents.append(extent(content, limits.max_image_pixels))
            yield pixels[None]
        warnings += grey_range_warnings(np.reshape(extents, (-1, 3)), resizing.grey_range)


class Images(Modality):
    name = "images"
    dataset_kind = "images"
    noun = "images"
    task = "image-classification"
    families = (TIMM, TORCHVISION, IMAGE_TRANSFORMERS)
    default_backbone = "resnet18"

    def check(self, spec: JobSpec) -> None:
        if spec.sensitive_as_input:
            raise InputError(
                "images_have_no_columns",
                "An image model sees only the pixels.",
                field="sensitive_as_input",
                hint="Leave `sensitive_as_input` out.",
            )

    def unusable_rows(self, spec: Spec, rows: Rows, scan: Scan | None) -> tuple[Mask, list[Notice]]:
        images, skipping = images_of(rows), spec.unreadable_images == "skip"
        skipped = images.missing
        if scan and skipping:
            skipped = _cached(
                scan.cache, "unreadable", rows, lambda: images.unreadable(scan.progress)
            )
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
        names = rows.table([FILE_NAME])[FILE_NAME].filter(skipped).to_pylist()
        message = (
            f"{len(names):,} of {len(rows):,} rows are skipped, because their image is missing or "
            f"damaged: {show_some(names)}. They get no prediction and enter no figure."
        )
        return skipped, [Notice("images_skipped", message)]

    def identical_rows(self, rows: Rows) -> Ints:
        return np.unique(images_of(rows).fingerprints, return_inverse=True)[1]

    def choose_features(
        self, spec: JobSpec, rows: Rows, seen: Mask
    ) -> tuple[Sequence[Feature], list[Notice]]:
        return (), []

    def fit(self, spec: JobSpec, features: Sequence[Feature], job: JobRows) -> Preprocessor:
        grey_range = choose_grey_range(_extents(job)[job.parts < Part.TEST])
        backbone = self.family_of(str(spec.backbone.name)).load()
        architecture, _ = backbone.expected_inputs(spec.backbone, job.rows.limits)
        return ImagePreprocessor(replace(architecture, grey_range=grey_range))

    def restore(
        self,
        architecture: Architecture,
        encoder: dict[str, Any] | None,
        formats: Mapping[str, CellFormat],
    ) -> Preprocessor:
        return ImagePreprocessor(architecture)

    def check_stored(
        self, architecture: Architecture, encoder: dict[str, Any] | None, limits: Limits
    ) -> Iterator[tuple[str, bool]]:
        size, sides = architecture.image_size, architecture.resize
        black, white = architecture.grey_range or (0, 1)
        yield "backbone", size is not None and all(size <= side <= 4096 for side in sides)
        yield "backbone", len(sides) <= 2 and black < white and math.isfinite(256 / (white - black))
        yield "encoder", encoder is None


def images_of(rows: Rows) -> ImageSource:
    if rows not in _SOURCES:
        listings = [
            Listing(
                dataset.archive_path,
                as_text(dataset.table([FILE_NAME])[FILE_NAME]).to_pylist(),
                dataset.profile.archive_digest,
            )
            for dataset in rows.datasets
            if dataset.archive_path is not None
        ]
        _SOURCES[rows] = ImageSource(listings, rows.limits.max_image_pixels)
    return _SOURCES[rows]


def _extents(job: JobRows) -> Floats:
    """The range of each row's pixel values, for the images that have more than 8 bits."""
    extents: Floats = _cached(job.cache, "extents", job.rows, images_of(job.rows).extents)
    return extents


def _cached(cache: Cache, name: str, rows: Rows, compute: Callable[[], Any]) -> Any:
    path = cache.path(f"{name}.npy", images_of(rows).fingerprints, rows.limits.max_image_pixels)
    if not path.exists():
        with writing(path) as draft:
            np.save(draft, compute())
    return np.load(path)


def _is_one_image(data: object) -> bool:
    if isinstance(data, np.ndarray) and data.dtype.kind in "uif":
        return data.ndim == 2 or (data.ndim == 3 and data.shape[2] <= 4)
    return isinstance(data, str | bytes | PathLike | Image)
