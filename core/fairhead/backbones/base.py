"""The interface between a model's body, of any library, and everything that uses it."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from fairhead.backbones.architecture import Architecture, Origin, TreeColumn
from fairhead.common.arrays import Floats
from fairhead.common.errors import Notice
from fairhead.common.population import Part, Population
from fairhead.common.progress import History, ProgressReporter
from fairhead.heads.linear import Head

if TYPE_CHECKING:
    import torch

    from fairhead.backbones.settings import BackboneSpec
    from fairhead.common.limits import Limits
    from fairhead.common.onnx_graph import Graph
    from fairhead.training.trainer import Trainer

WEIGHTS = "weights.safetensors"
"""The file of a bundle that holds the head, and a network's other weights."""


@dataclass(frozen=True)
class Pretraining:
    """What a backbone is trained on before any fairness method sees it."""

    architecture: Architecture
    settings: BackboneSpec
    population: Population
    seed: int
    trainer: Trainer
    """Holds the rows' inputs, the device and the cache."""
    pretrained_folder: Path | None
    columns: Sequence[TreeColumn] = ()
    """For trees: what each of the inputs is."""
    stored_classes: Sequence[int] | None = None
    """Where each of a stored model's classes is among the job's, if they are the same classes."""
    unseen_parts: Sequence[Part] = ()
    """Those that a stored model is known not to have been trained on."""


@dataclass(frozen=True)
class UnseenFeatures:
    """Stand-ins for the features of rows that a backbone was trained on and may have memorised."""

    features: Floats
    """Of every row, as they would be if the row were new to the backbone."""
    trust: Floats
    """How far each row's features can be believed, from 0 (not at all) to 1."""


@dataclass(frozen=True)
class ExportRequest:
    format: str
    head: Head
    outputs: list[int]
    """Each exported output's class. A single one is the log odds of its class."""
    origin: Origin | None
    scaling: tuple[Floats, Floats] | None
    """The shift and scale of each input, which the exported model must apply itself."""
    metadata: dict[str, str]


class Backbone(ABC):
    """Turns a batch of inputs into `width` features a row, on which a linear head decides."""

    architecture: Architecture
    width: int

    @classmethod
    def expected_inputs(
        cls, settings: BackboneSpec, limits: Limits
    ) -> tuple[Architecture, dict[str, Any] | None]:
        """For a new backbone that brings its own preprocessing: that part of its manifest."""
        return Architecture(str(settings.name), image_size=settings.image_size), None

    @classmethod
    @abstractmethod
    def pretrain(
        cls, job: Pretraining, stored: Self | None, progress: ProgressReporter
    ) -> tuple[Self, History]:
        """Trains a new backbone, or goes on from a `stored` one, which it must not change."""

    @abstractmethod
    def embed(self, batch: Any) -> Floats:
        """The batch's features, exactly as a downloaded model computes them."""

    @abstractmethod
    def embed_all(self, trainer: Trainer, progress: ProgressReporter) -> Floats:
        """The features of all of a job's rows."""

    @abstractmethod
    def to_files(self, head: Head) -> Mapping[str, bytes]:
        """The files that a bundle holds for the backbone and its head, `WEIGHTS` among them."""

    @classmethod
    @abstractmethod
    def from_files(
        cls, architecture: Architecture, read: Callable[[str], bytes]
    ) -> tuple[Self, Head]:
        """Undoes `to_files`. Raises `ValueError` if the files do not fit the architecture."""

    @abstractmethod
    def add_to_graph(self, graph: Graph, inputs: str) -> str:
        """Does what `embed` does in ONNX, and gives the name of the features."""

    @abstractmethod
    def export(self, request: ExportRequest) -> bytes:
        """A file in a format of the backbone's own library."""

    @abstractmethod
    def check_uploaded(self, head: Head, origin: Origin | None) -> None:
        """Raises `InputError` if the model cannot predict, or cannot go back as it came."""

    def embed_after(self, earlier: Backbone, features: Floats, batch: Any) -> Floats:
        """As `embed`. One that only adds to `earlier` can start from that one's `features`."""
        return self.embed(batch)

    def unseen_features(
        self, job: Pretraining, features: Floats, progress: ProgressReporter
    ) -> UnseenFeatures | None:
        """None if the backbone has no way to forget a row."""
        return None

    @property
    def own_outputs(self) -> Sequence[int]:
        """Each output's class, if the backbone settles what its exported file gives."""
        return ()

    def explain(self, batch: Any, weights: Floats, reference: Floats | None) -> Floats:
        """[row, input]: each input's share in `embed(batch) @ weights`, if its family can tell."""
        raise NotImplementedError

    def describe(self, format: str) -> dict[str, Any]:
        """What an exported file says about the backbone."""
        return {}

    def on_device(self, device: torch.device) -> Self:
        return self

    def storable_head(
        self, head: Head, origin: Origin | None, sample: Callable[[], Floats]
    ) -> tuple[Head, list[Notice]]:
        """The nearest head that the model's own format can hold. `sample` gives some features."""
        return head, []
