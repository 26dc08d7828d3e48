"""A deployable model: preprocessing, backbone and head, and the zip that holds them."""

import warnings
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from itertools import islice
from os import PathLike
from pathlib import Path
from typing import Any
from zipfile import ZipFile, ZipInfo

import numpy as np
import safetensors.numpy
import safetensors.torch
import torch
from numpy.typing import NDArray
from PIL.Image import Image
from safetensors import SafetensorError

from fairhead.backbones.base import Backbone, build_backbone
from fairhead.backbones.vision.base import ImageBackbone
from fairhead.bundle.exports import ExportFormat, Outputs, check_options
from fairhead.bundle.manifest import (
    CARD,
    FITTED_ROWS,
    MANIFEST,
    WEIGHTS,
    Manifest,
    invalid_bundle,
    read_manifest,
    read_member,
)
from fairhead.bundle.predictions import Predictions
from fairhead.common.arrays import Floats, Ints
from fairhead.common.cache import writing
from fairhead.common.errors import InputWarning, Notice
from fairhead.common.population import LabelValue
from fairhead.data.spellings import category_warnings
from fairhead.data.tables import as_table
from fairhead.heads.linear import Head
from fairhead.metrics.calibration import Calibration
from fairhead.modalities.image.grey_range import grey_range_warnings
from fairhead.modalities.image.pixels import decode_image, extent
from fairhead.modalities.image.resizing import ResizeAndCrop
from fairhead.modalities.table.encoding import TableEncoder
from fairhead.training.inputs import batch_rows
from fairhead.training.network import embed_batch, weights_of
from fairhead.training.runtime import Runtime, pick_device


@dataclass(frozen=True)
class Model:
    manifest: Manifest
    backbone: Backbone
    head: Head
    fitted_rows: Ints
    """Hashes of the rows that it was trained on, to notice them among a later job's test rows."""
    device: torch.device
    spare: Mapping[str, torch.Tensor] = field(default_factory=dict)
    """An uploaded network's auxiliary heads, which predict nothing but must go back with it."""
    card: str = ""
    """In Markdown. An uploaded network has none."""

    @property
    def classes(self) -> list[LabelValue]:
        return self.manifest.classes

    def predict(self, data: Any) -> Predictions:
        """Runs the model in float32.

        A table model takes a DataFrame, an Arrow table, a list of dicts, a dict of columns or a
        file's path. An image model takes paths, bytes, PIL images or arrays.

        Categories that training never met, and images on another scale, give an `InputWarning`.
        The result's `warnings` lists them too.
        """
        manifest = self.manifest
        logits, notices = self._score_table(data) if manifest.encoder else self._score_images(data)
        for notice in notices:
            warnings.warn(notice.message, InputWarning, stacklevel=2)
        calibration = Calibration.from_json(manifest.calibration) if manifest.calibration else None
        made = Predictions.from_logits(logits, self.classes, manifest.positive, calibration)
        return replace(made, warnings=tuple(notices))

    def save(self, path: str | PathLike[str]) -> None:
        members = {
            MANIFEST: self.manifest.model_dump_json(indent=2).encode(),
            WEIGHTS: safetensors.torch.save(self.tensors()),
            FITTED_ROWS: safetensors.numpy.save({"hashes": self.fitted_rows}),
            **({CARD: self.card.encode()} if self.card else {}),
        }
        with writing(Path(path)) as draft, ZipFile(draft, "w") as bundle:
            for name, content in members.items():
                # A bare ZipInfo has a fixed date, so the same model makes the same bytes.
                bundle.writestr(ZipInfo(name), content)

    def export(
        self, path: str | PathLike[str], format: ExportFormat, *, outputs: Outputs | None = None
    ) -> None:
        """Writes a file that runs without Fairhead. `outputs` shapes safetensors' last layer."""
        check_options(self.manifest, format, outputs)
        # Imported here, since they build on this class and load ONNX.
        from fairhead.export.images import export_images
        from fairhead.export.tables import export_table

        if isinstance(self.backbone, ImageBackbone):
            export_images(self, self.backbone, format, Path(path), outputs)
        else:
            weights = {name: tensor.numpy() for name, tensor in self.tensors().items()}
            export_table(self.manifest, weights, format, Path(path), outputs)

    def tensors(self) -> dict[str, torch.Tensor]:
        return {
            **{f"backbone.{name}": value for name, value in weights_of(self.backbone).items()},
            **{f"spare.{name}": value for name, value in self.spare.items()},
            "head.weight": torch.tensor(self.head.weight),
            "head.bias": torch.tensor(self.head.bias),
        }

    def _score_table(self, data: Any) -> tuple[Floats, list[Notice]]:
        encoder, formats = (
            TableEncoder.from_json(self.manifest.encoder or {}),
            self.manifest.formats,
        )
        like = {name: formats[name] for name in encoder.columns if name in formats}
        table, most = as_table(data, like), batch_rows(None)
        logits = self._logits(
            encoder.encode(table.slice(start, most)) for start in range(0, table.num_rows, most)
        )
        return logits, category_warnings(encoder.new_values(table)) if table.num_rows else []

    def _score_images(self, data: Any) -> tuple[Floats, list[Notice]]:
        resizing = ResizeAndCrop.of(self.manifest.backbone)
        extents: list[tuple[float, float, float]] = []
        assert resizing is not None

        def batches() -> Iterator[NDArray[Any]]:
            images = iter([data] if _is_one_image(data) else data)
            while batch := list(islice(images, batch_rows(resizing.size))):
                extents.extend(map(extent, batch))
                yield np.stack([decode_image(image, resizing) for image in batch])

        logits = self._logits(batches())
        return logits, grey_range_warnings(np.reshape(extents, (-1, 3)), resizing.grey_range)

    def _logits(self, batches: Iterable[NDArray[Any]]) -> Floats:
        runtime = Runtime(self.device)
        pieces = [self.head.logits(embed_batch(self.backbone, b, runtime)) for b in batches]
        return np.concatenate([np.empty((0, len(self.classes))), *pieces])


def _is_one_image(data: object) -> bool:
    if isinstance(data, np.ndarray) and data.dtype.kind in "uif":
        return data.ndim == 2 or (data.ndim == 3 and data.shape[2] <= 4)
    return isinstance(data, str | bytes | PathLike | Image)


def load(path: str | PathLike[str], *, device: str = "cpu") -> Model:
    """Opens a model bundle. It holds only JSON and tensors, so it can run no code."""
    path, chosen = Path(path), pick_device(device)
    manifest = read_manifest(path)
    with Runtime(chosen).seeded(0):
        backbone = build_backbone(manifest.backbone)
    try:
        weights = safetensors.torch.load(read_member(path, WEIGHTS))
        head = Head(weights.pop("head.weight").numpy(), weights.pop("head.bias").numpy())
        spare = {
            key.removeprefix("spare."): weights.pop(key)
            for key in list(weights)
            if key.startswith("spare.")
        }
        backbone.load_state_dict({k.removeprefix("backbone."): v for k, v in weights.items()})
        fitted_rows = safetensors.numpy.load(read_member(path, FITTED_ROWS))["hashes"]
    except (KeyError, RuntimeError, SafetensorError, TypeError) as error:
        raise invalid_bundle("its weights do not fit its manifest") from error
    count = len(manifest.classes)
    if head.weight.shape != (count, backbone.width) or head.bias.shape != (count,):
        raise invalid_bundle("its head does not fit its classes and backbone")
    with ZipFile(path) as bundle:
        card = read_member(path, CARD).decode(errors="replace") if CARD in bundle.namelist() else ""
    return Model(manifest, backbone.to(chosen), head, fitted_rows, chosen, spare, card)
