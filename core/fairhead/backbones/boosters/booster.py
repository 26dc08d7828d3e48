"""Boosted trees as a backbone. Its features are the classes' margins, under an identity head."""

from __future__ import annotations

import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Self

import numpy as np
import safetensors.numpy

from fairhead.backbones.architecture import Architecture, Origin
from fairhead.backbones.base import WEIGHTS, Backbone, ExportRequest, Pretraining, UnseenFeatures
from fairhead.backbones.boosters.memorisation import forget_rows
from fairhead.backbones.boosters.training import train_booster
from fairhead.backbones.boosters.tree_model import TreeModel, damaged_model
from fairhead.backbones.boosters.trees import Tree, add_trees
from fairhead.common.arrays import Floats
from fairhead.common.errors import InputError
from fairhead.common.population import Part
from fairhead.common.progress import History, ProgressReporter
from fairhead.heads.linear import Head

if TYPE_CHECKING:
    from fairhead.common.onnx_graph import Graph
    from fairhead.training.trainer import Trainer

_LIBRARIES = {"lightgbm": "lightgbm_model:LightGbmModel", "xgboost": "xgboost_model:XgBoostModel"}
_SAMPLE_ROWS = 5000


def read_model(library: str, content: bytes) -> TreeModel:
    reader: type[TreeModel] = resolve_name(f"{__package__}.{_LIBRARIES[library]}")
    return reader.from_bytes(content)


@dataclass(frozen=True)
class Booster(Backbone):
    architecture: Architecture
    model: TreeModel
    outputs: Sequence[int]
    """The class of each of the model's margins. With a single one, the other class has 0."""
    out_of_fold: UnseenFeatures | None = None
    """Set on a booster that this job has trained."""
    extends: Booster | None = None
    """The booster that `with_trees` made this one from."""

    @property
    def width(self) -> int:  # type: ignore[override]
        return max(2, len(self.outputs))

    @property
    def head(self) -> Head:
        return Head(np.eye(self.width), np.zeros(self.width))

    @property
    def own_outputs(self) -> Sequence[int]:
        return self.outputs

    @classmethod
    def pretrain(
        cls, job: Pretraining, stored: Self | None, progress: ProgressReporter
    ) -> tuple[Self, History]:
        if stored is None:
            model, outputs, unseen, history = train_booster(job, progress)
            return cls(job.architecture, model, outputs, unseen), history
        return stored.for_job(job), []

    def for_job(self, job: Pretraining) -> Self:
        """A stored booster, with its features in the order of the job's classes."""
        assert job.stored_classes is not None
        booster = replace(self, outputs=[job.stored_classes[index] for index in self.outputs])
        rows = job.population.rows_in(Part.TRAIN)
        rows = rows[:: 1 + len(rows) // _SAMPLE_ROWS]
        margins = self.model.margins(job.trainer.inputs.read(rows))[:, 0]
        is_own = job.population.labels[rows] == booster.outputs[0]
        # Four standard errors of a correlation, which a merely useless model does not reach.
        is_reversed = np.cov(margins, is_own)[0, 1] * len(rows) ** 0.5 < (
            -4 * margins.std() * is_own.std()
        )
        if is_reversed:
            raise InputError(
                "class_mismatch",
                f"The model's score for {job.population.classes[booster.outputs[0]]!r} is lower "
                "in the rows of that class than in the others.",
                field="backbone.model",
                hint="Upload it again, with `classes` in the order of its outputs, and as "
                "`positive` the class whose probability it gives.",
            )
        return booster

    def with_trees(self, trees: Sequence[Tree]) -> Self:
        """Here a tree's `output` is a class. With one margin, the other class's trees subtract."""
        places = {label: place for place, label in enumerate(self.outputs)}
        own = [
            replace(
                tree.scaled(1 if tree.output in places else -1), output=places.get(tree.output, 0)
            )
            for tree in trees
        ]
        return replace(self, model=self.model.with_trees(own), extends=self)

    def embed(self, batch: Floats) -> Floats:
        return self.model.margins(batch) @ self._to_classes

    def embed_after(self, earlier: Backbone, features: Floats, batch: Floats) -> Floats:
        if self.extends is None or self.extends is not earlier:
            return self.embed(batch)
        known = features @ self._to_classes.T
        return self.model.margins_after(self.extends.model, known, batch) @ self._to_classes

    def explain(self, batch: Floats, weights: Floats, reference: Floats | None) -> Floats:
        """By TreeSHAP, which compares a row with the rows that the trees were grown on."""
        return self._to_classes @ weights @ self.model.contributions(batch)[..., :-1]

    def embed_all(self, trainer: Trainer, progress: ProgressReporter) -> Floats:
        inputs, pieces = trainer.inputs, []
        for rows in inputs.batches(np.arange(inputs.count)):
            pieces.append(self.embed(inputs.read(rows)))
            progress((int(rows[-1]) + 1) / inputs.count)
        return np.concatenate(pieces)

    def unseen_features(
        self, job: Pretraining, features: Floats, progress: ProgressReporter
    ) -> UnseenFeatures:
        known = job.population.rows_in(Part.TRAIN, Part.VALIDATION)
        if not np.ptp(features[known], axis=0).any():
            raise InputError(
                "constant_booster",
                "The booster gives every train and validation row the same score.",
                field="backbone",
                hint="Check that the columns it reads hold values, and that `min_data_in_leaf`, "
                "`bagging_fraction` and `lambda_l1` let its trees split.",
            )
        if (own := self.out_of_fold) is None:
            return forget_rows(self.model, self.outputs, job, features, progress)
        return replace(own, features=np.where(np.isnan(own.features), features, own.features))

    def to_files(self, head: Head) -> Mapping[str, bytes]:
        """The trees go into the one file whose hash the report names."""
        arrays = {
            "trees": np.frombuffer(self.model.to_bytes(), np.uint8),
            "outputs": np.array(self.outputs),
            "head.weight": head.weight,
            "head.bias": head.bias,
        }
        return {WEIGHTS: safetensors.numpy.save(arrays)}

    @classmethod
    def from_files(
        cls, architecture: Architecture, read: Callable[[str], bytes]
    ) -> tuple[Self, Head]:
        arrays = safetensors.numpy.load(read(WEIGHTS))
        model = read_model(architecture.name, arrays["trees"].tobytes())
        outputs = [int(index) for index in arrays["outputs"].tolist()]
        is_whole = outputs == [1] or sorted(outputs) == list(range(len(outputs)))
        shape = (architecture.input_width, len(outputs))
        if not is_whole or (model.width, model.output_count) != shape:
            raise ValueError("the trees do not fit the architecture")
        return cls(architecture, model, outputs), Head(arrays["head.weight"], arrays["head.bias"])

    def add_to_graph(self, graph: Graph, inputs: str) -> str:
        model = self.model
        margins = add_trees(graph, inputs, model.trees(), model.width, model.output_count)
        return graph.node("MatMul", margins, self._to_classes)

    def export(self, request: ExportRequest) -> bytes:
        if not np.array_equal(request.head.weight, self.head.weight):
            raise InputError(
                "export_unsupported",
                "The model rescales its trees' margins, which their own format cannot express.",
                field="format",
                hint="Export it as onnx.",
            )
        shifts = [Tree.constant(bias, k) for k, bias in enumerate(request.head.bias) if bias]
        notes = {name: json.loads(value) for name, value in request.metadata.items()}
        return self.with_trees(shifts).model.to_bytes(notes)

    def check_uploaded(self, head: Head, origin: Origin | None) -> None:
        self.model.check_trees()
        if origin is not None and list(self.outputs) != origin.outputs:
            raise KeyError("outputs")
        if not np.isfinite(head.logits(self.embed(np.full((1, self.model.width), np.nan)))).all():
            raise damaged_model(self.model.title, "its outputs are NaN or infinite")

    @property
    def _to_classes(self) -> Floats:
        return np.eye(self.width)[list(self.outputs)]
