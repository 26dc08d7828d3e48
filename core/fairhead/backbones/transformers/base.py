"""What the `transformers` backbones for text and for images have in common."""

from __future__ import annotations

import io
import json
import re
from abc import abstractmethod
from collections.abc import Callable, Collection, Mapping, Sequence
from itertools import groupby
from typing import TYPE_CHECKING, Any, Self
from zipfile import ZipFile, ZipInfo

import numpy as np
import safetensors.torch
from torch import Tensor, nn

from fairhead.backbones.architecture import Architecture, BlockName, Origin, name_blocks
from fairhead.backbones.base import WEIGHTS, ExportRequest, Pretraining
from fairhead.backbones.network import NetworkBackbone
from fairhead.backbones.state_dicts import as_uploaded, fit_into, last_layer_tensors
from fairhead.backbones.transformers.folder import CONFIG, WEIGHTS_FILE, Folder
from fairhead.backbones.transformers.hub import fetch
from fairhead.backbones.transformers.loading import (
    as_checkpoint,
    build,
    mismatch,
    pass_through,
    read_weights,
    take_last_layer,
    tied_weights,
)
from fairhead.common.arrays import Floats
from fairhead.common.errors import Notice
from fairhead.common.population import Part
from fairhead.common.sampling import weights_among
from fairhead.data.values import show_some
from fairhead.heads.baseline import fit_plain
from fairhead.heads.linear import Head

if TYPE_CHECKING:
    from fairhead.common.progress import ProgressReporter

_FILES, _INDEX = "transformers/", "transformers.json"
"""Where a bundle keeps the folder's files, and the list of their names."""
NO_TOKEN = -1
"""The padding id of a model that has none of its own."""
_LAYER = re.compile(r".*?\.\d+\.")


class TransformerBackbone(NetworkBackbone):
    """The library's own model without its last layer, and the files that came with it."""

    model: Any
    last_layer: str
    original: nn.Linear
    """The layer that was taken out. It is no part of the network."""

    def __init__(self, architecture: Architecture, folder: Folder) -> None:
        super().__init__(architecture)
        self.folder, self.lacking = folder, set[str]()

    @classmethod
    def of_files(
        cls, architecture: Architecture, folder: Folder, weights: Mapping[str, Tensor]
    ) -> Self:
        backbone = cls(architecture, folder)
        backbone.load(weights)
        return backbone.eval()

    @abstractmethod
    def load(self, weights: Mapping[str, Tensor]) -> None:
        """Sets `model` and `width`."""

    def load_classifier(self, classes: Any, config: Any, weights: Mapping[str, Tensor]) -> None:
        self.model, self.lacking = build(classes, config, weights)
        self.require_encoder(prefix=f"{self.model.base_model_prefix}.")
        pass_through(self.model, self.lacking)
        sample = self.sample_inputs(1)
        self.last_layer, layer = take_last_layer(self.model, lambda: self.encode(sample))
        vars(self)["original"], self.width = layer, layer.in_features
        # The head's own dropout is made for a head that starts at random, not for a fitted one.
        for module in set(self.model.modules()) - set(self.model.base_model.modules()):
            if isinstance(module, nn.Dropout):
                module.p = 0.0

    def require_encoder(self, prefix: str = "") -> None:
        """The library would fill missing weights with random ones, and only log that."""
        lacking = sorted(k for k in self.lacking if k.startswith(prefix) and "pooler" not in k)
        if lacking:
            raise mismatch(f"They lack {show_some(lacking, 5)}.")

    @abstractmethod
    def encode(self, batch: Tensor) -> Tensor:
        """One pass of the model over the batch as it is."""

    def forward(self, batch: Tensor) -> Tensor:
        return self.encode(batch)

    @classmethod
    def initial(cls, job: Pretraining) -> Self:
        architecture = job.architecture
        published = fetch(architecture.name, architecture.revision, job.pretrained_folder)
        return cls.of_files(architecture, published.folder, read_weights(published.weights))

    def starting_head(self, job: Pretraining, progress: ProgressReporter) -> Head:
        """Fitted on the frozen features (Kumar et al., 2022).

        At the small learning rate that a transformer needs, a random head would hardly move.
        """
        population, tensor = job.population, job.trainer.runtime.tensor
        rows = population.rows_in(Part.TRAIN, Part.VALIDATION)
        return fit_plain(
            tensor(self.embed_all(job.trainer, progress)[rows]),
            population.labels[rows],
            weights_among(population, rows),
            np.ones(len(population.classes)),
            population.parts[rows] == Part.TRAIN,
        ).baseline.train_only

    def blocks(self) -> dict[BlockName, list[nn.Parameter]]:
        """The embeddings, then the numbered layers. What follows a layer goes with it."""
        layers: list[list[nn.Parameter]] = []
        for layer, named in groupby(self.named_parameters(), lambda each: _layer_of(each[0])):
            layers += [[]] if layer or not layers else []
            layers[-1] += (parameter for _, parameter in named)
        return {
            name: [parameter for layer in block for parameter in layer]
            for name, block in name_blocks(layers).items()
        }

    def body(self) -> dict[str, Tensor]:
        return as_checkpoint(self.model)

    def to_files(self, head: Head) -> Mapping[str, bytes]:
        files = self.folder.files
        return {
            **super().to_files(head),
            _INDEX: json.dumps(list(files)).encode(),
            **{_FILES + name: content for name, content in files.items()},
        }

    @classmethod
    def from_files(
        cls, architecture: Architecture, read: Callable[[str], bytes]
    ) -> tuple[Self, Head]:
        folder = Folder.read(json.loads(read(_INDEX)), lambda name: read(_FILES + name))
        body, spare, head = cls.split_tensors(read(WEIGHTS))
        backbone = cls.of_files(architecture, folder, body)
        backbone.spare = spare
        return backbone, head

    def tensors_as_uploaded(self, head: Head, origin: Origin | None) -> dict[str, Tensor]:
        if origin is None:
            return self.tensors(head)
        return self._as_uploaded(head, origin, origin.outputs)

    def _as_uploaded(self, head: Head, origin: Origin, outputs: Sequence[int]) -> dict[str, Tensor]:
        """The upload may hold a tied weight under any of its names, or under several."""
        tied = tied_weights(self.model)
        copies = {k: tied[k].detach().to("cpu", copy=True) for k in tied.keys() & origin.dtypes}
        return as_uploaded(self.spare | copies | self.body(), head, origin, outputs)

    def storable_head(
        self, head: Head, origin: Origin | None, sample: Callable[[], Floats]
    ) -> tuple[Head, list[Notice]]:
        if origin is None:
            keys = [f"{self.last_layer}.{key}" for key in self.original.state_dict()]
            outputs = list(range(len(head.bias)))
            origin = Origin("", dict.fromkeys(keys, "float32"), self.last_layer, False, outputs)
        return fit_into(origin, head, sample)

    def export(self, request: ExportRequest) -> bytes:
        archive = io.BytesIO()
        with ZipFile(archive, "w") as members:
            for name, content in self.native_files(request).items():
                entry = ZipInfo(name)
                entry.external_attr = 0o644 << 16
                members.writestr(entry, content)
        return archive.getvalue()

    def native_files(self, request: ExportRequest) -> dict[str, bytes]:
        """A folder that the library's classifier opens."""
        head, origin, outputs = request.head, request.origin, request.outputs
        changes = self.in_float32()
        if origin is not None:
            tensors = self._as_uploaded(head, origin, outputs)
        else:
            tensors = self.body() | last_layer_tensors(head, self.last_layer, outputs, False)
            if self.original.bias is None:
                del tensors[f"{self.last_layer}.bias"]
            changes["architectures"] = [type(self.model).__name__]
            if (pad_id := getattr(self.model.config, "pad_token_id", None)) != NO_TOKEN:
                changes["pad_token_id"] = pad_id
        if origin is None or origin.has_new_classes:
            changes |= _label_settings(json.loads(request.metadata["outputs"]))
        files = self.folder.edited(CONFIG, changes).files
        return {**files, WEIGHTS_FILE: save_weights(tensors, request)}

    def in_float32(self) -> dict[str, Any]:
        """The changes to the configuration that make the library compute as the job did."""
        config = self.folder.json(CONFIG)
        return dict.fromkeys(config.keys() & {"dtype", "torch_dtype"} or ["dtype"], "float32")


def save_weights(tensors: dict[str, Tensor], request: ExportRequest) -> bytes:
    return safetensors.torch.save(tensors, {**request.metadata, "format": "pt"})


def _label_settings(classes: Collection[object]) -> dict[str, Any]:
    names = [each if isinstance(each, str) else json.dumps(each) for each in classes]
    return {
        "id2label": {str(index): name for index, name in enumerate(names)},
        "label2id": {name: index for index, name in enumerate(names)},
        "problem_type": "single_label_classification",
        **dict.fromkeys(("num_labels", "_num_labels")),
    }


def _layer_of(parameter_name: str) -> str:
    found = _LAYER.match(parameter_name)
    return found[0] if found and found[0].startswith("model.") else ""
