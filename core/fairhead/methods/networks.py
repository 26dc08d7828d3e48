"""The methods that train more than the last layer, and what they have in common."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Iterator
from copy import deepcopy
from typing import TYPE_CHECKING, Literal, Self

from pydantic import Field

from fairhead.backbones.family import Family
from fairhead.common.arrays import Ints
from fairhead.common.errors import InputError
from fairhead.common.progress import ProgressReporter
from fairhead.methods.base import MethodRequest
from fairhead.methods.grid import Epochs, FitRows, Grid, GridMethod, LearningRate, Settings, Weight

if TYPE_CHECKING:
    from fairhead.methods.context import Classifier, Trial
    from fairhead.training.loop import BatchLoss, RateScales
    from fairhead.training.network import Network


class NetworkMethod(GridMethod):
    learning_rate: Grid[LearningRate] = 1e-3
    epochs: Grid[Epochs] = 10
    batch_size: int = Field(256, ge=2, le=65_536)

    def for_family(self, family: Family) -> Self:
        given = self.model_fields_set
        defaults = {k: v for k, v in family.method_defaults.items() if k not in given}
        return self.model_validate(self.model_dump() | defaults) if defaults else self

    def check(self, job: MethodRequest) -> None:
        if not job.family.has_gradients:
            raise InputError(
                "method_mismatch",
                f"{self.name} trains a network, and {job.backbone.name!r} is none.",
                field="method.name",
                hint="Use 'auto', or a last-layer method such as 'fdr'.",
            )
        super().check(job)

    def start(self, trial: Trial) -> Network:
        """A copy of the pretrained network, with gradients on for the weights that may move.

        From random weights, a penalty can hold a network at predicting one class for everyone.
        """
        from fairhead.backbones.network import NetworkBackbone
        from fairhead.training.network import Network

        context = trial.context
        with context.runtime.seeded(trial.seed):
            return Network(
                deepcopy(NetworkBackbone.of(context.backbone)),
                len(context.population.classes),
                context.runtime,
                context.baseline.train_only,
            )

    @abstractmethod
    def loss(self, trial: Trial, rows: Ints, settings: Settings) -> BatchLoss: ...

    def rate_scales(self) -> RateScales | None:
        return None

    def train(
        self, trial: Trial, rows: Ints, grid: list[Settings], progress: ProgressReporter
    ) -> Iterator[Classifier]:
        from fairhead.backbones.network import NetworkBackbone
        from fairhead.methods.context import Classifier
        from fairhead.training.loop import Schedule

        for settings, piece in zip(grid, progress.pieces(len(grid)), strict=True):
            network, loss = self.start(trial), self.loss(trial, rows, settings)
            schedule = Schedule(
                settings["epochs"], settings["learning_rate"], self.batch_size, trial.seed
            )
            history = trial.context.trainer.train(
                network, rows, loss, schedule, piece, rate_scales=self.rate_scales()
            )
            yield Classifier(network.head(), NetworkBackbone.of(network.backbone), history)


class PenalisedNetwork(NetworkMethod):
    alpha: Grid[Weight] = 2.0
    """The penalty's weight. `max_min` has none."""

    axes = ("learning_rate", "epochs", "alpha")

    def loss(self, trial: Trial, rows: Ints, settings: Settings) -> BatchLoss:
        from fairhead.training.losses import Penalised

        context = trial.context
        weights = self.weights(context.population, rows)
        return Penalised(
            context.population.labels,
            context.population.grouping.codes,
            weights,
            context.constraint,
            trial.notion,
            settings.get("alpha", 1.0),
            context.class_weights(rows, weights[rows]),
        )


class FullFtReg(PenalisedNetwork):
    """The whole network under the notion's penalty. A large one overfits its fairness."""

    name: Literal["full_ft_reg"] = "full_ft_reg"
    rows: Literal["train", "validation"] = "train"
    """Those that pretraining used, or those that it held out."""

    @property
    def fit_rows(self) -> FitRows:
        return self.rows
