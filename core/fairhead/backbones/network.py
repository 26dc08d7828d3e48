"""What all backbones that are torch networks have in common."""

from __future__ import annotations

import warnings
from abc import abstractmethod
from collections.abc import Callable, Mapping
from copy import deepcopy
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
import safetensors.torch
import torch
from safetensors import SafetensorError
from torch import Tensor, nn

from fairhead.backbones.architecture import Architecture, BlockName, Origin
from fairhead.backbones.base import WEIGHTS, Backbone, Pretraining
from fairhead.common.arrays import Floats
from fairhead.common.errors import InputError
from fairhead.common.population import Part
from fairhead.common.progress import History, ProgressReporter
from fairhead.common.sampling import balanced_sample, training_weights
from fairhead.heads.linear import Head
from fairhead.training.loop import Schedule
from fairhead.training.losses import CrossEntropy
from fairhead.training.network import FeatureExtractor, Network, embed_batch, weights_of
from fairhead.training.runtime import Runtime
from fairhead.training.trainer import Trainer

if TYPE_CHECKING:
    from fairhead.common.onnx_graph import Graph


class NetworkBackbone(FeatureExtractor, Backbone):
    architecture: Architecture
    free_axes: ClassVar[tuple[int, ...]] = (0,)
    """Those along which a batch may have any size."""

    def __init__(self, architecture: Architecture) -> None:
        """Builds the network with random weights."""
        super().__init__()
        self.architecture = architecture
        self.spare: dict[str, Tensor] = {}
        """An uploaded network's auxiliary heads, which predict nothing but go back with it."""
        self._device = torch.device("cpu")

    @staticmethod
    def of(backbone: object) -> NetworkBackbone:
        """For the methods that train networks. The planner has refused them for other backbones."""
        assert isinstance(backbone, NetworkBackbone)
        return backbone

    @abstractmethod
    def blocks(self) -> dict[BlockName, list[nn.Parameter]]:
        """Every parameter, by the block that surgical tuning knows it under."""

    @abstractmethod
    def sample_inputs(self, count: int) -> Tensor:
        """A made-up batch, to trace or try the network with."""

    @classmethod
    def initial(cls, job: Pretraining) -> Self:
        """The network that pretraining starts from."""
        with job.trainer.runtime.seeded(job.seed):
            return cls(job.architecture).eval()

    def starting_head(self, job: Pretraining, progress: ProgressReporter) -> Head | None:
        """The last layer that pretraining starts from, if not a random one."""
        return None

    @classmethod
    def pretrain(
        cls, job: Pretraining, stored: Self | None, progress: ProgressReporter
    ) -> tuple[Self, History]:
        """Plain (ERM) training under a last layer that is then thrown away."""
        settings, population, runtime = job.settings, job.population, job.trainer.runtime
        backbone = (cls.initial(job) if stored is None else stored).on_device(runtime.device)
        if not (settings.epochs and settings.learning_rate and settings.batch_size):
            return backbone, []
        backbone = deepcopy(backbone) if backbone is stored else backbone
        patience, balanced = settings.patience or 0, bool(settings.balanced)
        schedule = Schedule(
            settings.epochs, settings.learning_rate, settings.batch_size, job.seed, patience
        )
        parts = [population.rows_in(Part.TRAIN), population.rows_in(Part.VALIDATION)]
        train, validation = (
            balanced_sample(population, rows, job.seed) if balanced else rows for rows in parts
        )
        weights = None
        if population.weights is not None:
            weights = training_weights(population, train, balanced=balanced)
            weights += training_weights(population, validation, balanced=balanced)
        starting, training = progress.split(0.5, settings.epochs)
        head = backbone.starting_head(job, starting)
        progress = progress if head is None else training
        with runtime.seeded(job.seed):
            network = Network(backbone, len(population.classes), runtime, head)
        loss = CrossEntropy(population.labels, weights)
        return backbone, job.trainer.train(
            network, train, loss, schedule, progress, validation_rows=validation
        )

    def on_device(self, device: torch.device) -> Self:
        self._device = device
        return self.to(device)

    def embed(self, batch: Any) -> Floats:
        return embed_batch(self, batch, Runtime(self._device))

    def embed_all(self, trainer: Trainer, progress: ProgressReporter) -> Floats:
        return trainer.embed_all(self, progress)

    def to_files(self, head: Head) -> Mapping[str, bytes]:
        return {WEIGHTS: safetensors.torch.save(self.tensors(head))}

    def body(self) -> dict[str, Tensor]:
        return weights_of(self)

    def tensors(self, head: Head) -> dict[str, Tensor]:
        return {
            **{f"backbone.{name}": value for name, value in self.body().items()},
            **{f"spare.{name}": value for name, value in self.spare.items()},
            "head.weight": torch.tensor(head.weight),
            "head.bias": torch.tensor(head.bias),
        }

    @staticmethod
    def split_tensors(content: bytes) -> tuple[dict[str, Tensor], dict[str, Tensor], Head]:
        """Undoes `tensors`: the body, the spare ones and the head."""
        try:
            rest = safetensors.torch.load(content)
            head = Head(rest.pop("head.weight").numpy(), rest.pop("head.bias").numpy())
        except (KeyError, SafetensorError, TypeError) as error:
            raise ValueError("the weights have no head") from error
        spare = {
            k.removeprefix("spare."): rest.pop(k) for k in list(rest) if k.startswith("spare.")
        }
        return {key.removeprefix("backbone."): value for key, value in rest.items()}, spare, head

    @classmethod
    def from_files(
        cls, architecture: Architecture, read: Callable[[str], bytes]
    ) -> tuple[Self, Head]:
        with torch.random.fork_rng([]):
            backbone = cls(architecture).eval()
        body, backbone.spare, head = cls.split_tensors(read(WEIGHTS))
        try:
            backbone.load_state_dict(body)
        except RuntimeError as error:
            raise ValueError("the weights do not fit the architecture") from error
        return backbone, head

    def add_to_graph(self, graph: Graph, inputs: str) -> str:
        """Traces the network. ONNX is imported here, so that training works without it."""
        from fairhead.common.onnx_graph import OPSET, check_size

        check_size(sum(tensor.nbytes for tensor in self.state_dict().values()))
        untraceable = InputError(
            "export_unsupported",
            f"torch cannot express {self.architecture.name!r} in ONNX's standard operators.",
            field="format",
            hint="Export it in the format of its own library.",
        )
        try:
            with warnings.catch_warnings(action="ignore"):
                program = torch.onnx.export(
                    deepcopy(self).cpu().eval(),
                    (self.sample_inputs(2).cpu(),),
                    dynamic_shapes=(dict.fromkeys(self.free_axes, torch.export.Dim.DYNAMIC),),
                    opset_version=OPSET,
                    dynamo=True,
                    verbose=False,
                )
        except torch.onnx.OnnxExporterError as error:
            raise untraceable from error
        assert program is not None
        traced = program.model_proto.graph
        if any(node.domain for node in traced.node):
            raise untraceable
        for node in traced.node:
            # These hold stack traces, with the paths of the machine that exports.
            node.ClearField("metadata_props")
        return graph.include(traced, inputs)

    def check_uploaded(self, head: Head, origin: Origin | None) -> None:
        tensors = self.tensors_as_uploaded(head, origin)
        if broken := [name for name, tensor in tensors.items() if not tensor.isfinite().all()]:
            message = f"Some weights are NaN or infinite, first in {broken[0]!r}."
        elif np.isfinite(head.logits(self.embed(self.sample_inputs(1)))).all():
            return
        else:
            message = "The network's outputs are NaN or infinite."
        hint = "Upload a checkpoint from before its training diverged."
        raise InputError("invalid_weights", message, field="file", hint=hint)

    def tensors_as_uploaded(self, head: Head, origin: Origin | None) -> dict[str, Tensor]:
        return self.tensors(head)
