"""A deployable model: preprocessing, backbone and head, and the zip that holds them."""

import warnings
from dataclasses import dataclass, replace
from functools import cached_property, partial
from os import PathLike
from pathlib import Path
from typing import Any
from zipfile import ZipFile, ZipInfo

import safetensors.numpy
import torch
from safetensors import SafetensorError

from fairhead.backbones.base import Backbone
from fairhead.bundle.exports import ExportFormat, Outputs, write_export
from fairhead.bundle.manifest import (
    CARD,
    FITTED_ROWS,
    MANIFEST,
    Manifest,
    invalid_bundle,
    read_manifest,
    read_member,
)
from fairhead.bundle.online_graph import write_graph
from fairhead.bundle.predictions import Predictions, predict_batches
from fairhead.bundle.reasons import Explainer
from fairhead.common.arrays import Ints
from fairhead.common.cache import writing
from fairhead.common.errors import InputError, InputWarning
from fairhead.common.population import LabelValue
from fairhead.common.progress import ProgressReporter
from fairhead.heads.linear import Head
from fairhead.modalities.base import Preprocessor
from fairhead.training.devices import pick_device
from fairhead.training.inputs import for_a_gpu


@dataclass(frozen=True)
class Model:
    """A classifier with its preprocessing. It comes from a job's `Result`, or from `load`."""

    manifest: Manifest
    backbone: Backbone
    head: Head
    fitted_rows: Ints
    """Hashes of the rows that it was trained on, to notice them among a later job's test rows."""
    device: torch.device
    card: str = ""
    """The model card, in Markdown. An uploaded model has none."""

    @property
    def classes(self) -> list[LabelValue]:
        """The label's values, in the order of `class_scores`."""
        return self.manifest.classes

    @cached_property
    def preprocessor(self) -> Preprocessor:
        """Turns rows into the backbone's inputs."""
        return self.manifest.preprocessor()

    def predict(
        self, data: Any, *, reasons: int | None = None, favourable: LabelValue | None = None
    ) -> Predictions:
        """Scores new rows, exactly as a `predict` job would.

        Args:
            data: For a table model, a DataFrame, an Arrow table, a list of dicts, a dict of
                columns or a file's path. For an image model, paths, bytes, PIL images or arrays.
                For a text model, a string, a list of strings or of pairs, or a table.
            reasons: How many columns to name for each row: those that push it furthest toward
                the unfavourable outcome. Only a table model gives reasons.
            favourable: For reasons, the outcome that people want. By default, as in its own job.

        Returns:
            A prediction and scores for each row. Categories that training never met, and images
            on another scale, are listed in its `warnings` and also give an `InputWarning`.

        Raises:
            InputError: A column is missing, or a value or an image cannot be read, or the model
                cannot give reasons.
        """
        explainer = None
        if reasons is not None:
            explainer = Explainer.of(self.manifest, self.preprocessor, reasons, favourable)
        notices = list(explainer.warnings) if explainer else []
        inputs = self.preprocessor.batches(data, notices)
        if self.device.type == "cuda" and self.manifest.modality.dataset_kind == "images":
            inputs = for_a_gpu(inputs)
        batches = ((each, ProgressReporter()) for each in inputs)
        _, made = predict_batches(self.manifest, self.backbone, self.head, batches, explainer)
        for notice in notices:
            warnings.warn(notice.message, InputWarning, stacklevel=2)
        return replace(made, warnings=tuple(notices))

    def save(self, path: str | PathLike[str]) -> None:
        """Writes the bundle, a zip that `fairhead.load` opens.

        Args:
            path: The file to write. An existing one is replaced.
        """
        members = {
            MANIFEST: self.manifest.model_dump_json(indent=2).encode(),
            **self.backbone.to_files(self.head),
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
        """Writes a file that runs without Fairhead.

        Args:
            path: The file to write. An existing one is replaced.
            format: `onnx`, `native` for boosted trees and transformers, or else `safetensors`.
            outputs: For safetensors, `per_class` or `one_logit`: the shape of the last layer.

        Raises:
            InputError: The options are unknown, or the format cannot hold this model.
        """
        write_export(self.manifest, self.backbone, self.head, format, Path(path), outputs)


def load(path: str | PathLike[str], *, device: str = "cpu") -> Model:
    """Opens a model bundle. A bundle holds only data, so opening one runs no code from it.

    Args:
        path: The bundle's zip file.
        device: Where the model runs: `cpu`, `cuda`, `cuda:N` or `auto`.

    Returns:
        The model, ready to `predict`.

    Raises:
        InputError: The file is damaged or from a later Fairhead, or there is no such device.
    """
    path, chosen = Path(path), pick_device(device)
    manifest = read_manifest(path)
    try:
        read = partial(read_member, path)
        backbone, head = manifest.family.load().from_files(manifest.backbone, read)
        fitted_rows = safetensors.numpy.load(read(FITTED_ROWS))["hashes"]
    except InputError:
        raise
    except (KeyError, SafetensorError, TypeError, ValueError) as error:
        raise invalid_bundle("its weights do not fit its manifest") from error
    count = len(manifest.classes)
    if head.weight.shape != (count, backbone.width) or head.bias.shape != (count,):
        raise invalid_bundle("its head does not fit its classes and backbone")
    with ZipFile(path) as bundle:
        card = read(CARD).decode(errors="replace") if CARD in bundle.namelist() else ""
    return Model(manifest, backbone.on_device(chosen), head, fitted_rows, chosen, card)


def export_bundle(bundle: str, format: ExportFormat, target: str, outputs: Outputs | None) -> None:
    """What the process of an export runs."""
    load(bundle).export(target, format, outputs=outputs)


def export_online_graph(bundle: str, target: str) -> None:
    """What the process runs that prepares a model for online prediction."""
    model = load(bundle)
    write_graph(model.manifest, model.backbone, model.head, Path(target))
