"""What the methods that train more than the last layer have in common."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Iterator
from copy import deepcopy
from typing import TYPE_CHECKING

from pydantic import Field

from fairhead.arrays import Ints
from fairhead.methods.grid import Epochs, Grid, GridMethod, LearningRate, Settings, Weight
from fairhead.progress import Meter

if TYPE_CHECKING:
    from fairhead.training.loop import BatchLoss, RateScales
    from fairhead.training.network import Network
    from fairhead.workbench import Classifier, Trial


class NetworkMethod(GridMethod):
    learning_rate: Grid[LearningRate] = 1e-3
    epochs: Grid[Epochs] = 10
    batch_size: int = Field(256, ge=2, le=65_536)

    def start(self, trial: Trial) -> Network:
        """A copy of the pretrained network, with gradients on for the weights that may move.

        From random weights, a penalty can hold a network at predicting one class for everyone.
        """
        from fairhead.training.network import Network

        bench = trial.bench
        with bench.runtime.seeded(trial.seed):
            return Network(
                deepcopy(bench.backbone),
                len(bench.population.classes),
                bench.runtime,
                bench.baseline.train_only,
            )

    @abstractmethod
    def loss(self, trial: Trial, rows: Ints, settings: Settings) -> BatchLoss: ...

    def rate_scales(self) -> RateScales | None:
        return None

    def train(
        self, trial: Trial, rows: Ints, grid: list[Settings], meter: Meter
    ) -> Iterator[Classifier]:
        from fairhead.training.loop import Schedule
        from fairhead.workbench import Classifier

        for settings, piece in zip(grid, meter.pieces(len(grid)), strict=True):
            network, loss = self.start(trial), self.loss(trial, rows, settings)
            schedule = Schedule(
                settings["epochs"], settings["learning_rate"], self.batch_size, trial.seed
            )
            history = trial.bench.trainer.train(
                network, rows, loss, schedule, piece, rate_scales=self.rate_scales()
            )
            yield Classifier(network.head(), network.backbone, history)


class PenalisedNetwork(NetworkMethod):
    alpha: Grid[Weight] = 2.0
    """The penalty's weight. `max_min` has none."""

    axes = ("learning_rate", "epochs", "alpha")

    def loss(self, trial: Trial, rows: Ints, settings: Settings) -> BatchLoss:
        from fairhead.training.losses import Penalised

        bench = trial.bench
        weights = self.weights(bench.population, rows)
        return Penalised(
            bench.population.labels,
            bench.population.grouping.codes,
            weights,
            bench.constraint,
            trial.notion,
            settings.get("alpha", 1.0),
            bench.class_weights(rows, weights[rows]),
        )
