"""The four last-layer methods of Mao et al.: two choices of rows, with and without the penalty."""

from __future__ import annotations

from typing import TYPE_CHECKING, ClassVar, Literal

from fairhead.arrays import Ints
from fairhead.methods.grid import (
    Epochs,
    Grid,
    GridMethod,
    Layout,
    LearningRate,
    Settings,
    Weight,
    on_balanced,
    on_validation,
)
from fairhead.population import Population
from fairhead.progress import Meter

if TYPE_CHECKING:
    from fairhead.workbench import Classifier, Trial


class LastLayer(GridMethod):
    """A new head by full-batch SGD. The default grids are the paper's Table 5."""

    learning_rate: Grid[LearningRate] = [3e-4, 1e-3, 3e-3]
    epochs: Grid[Epochs] = [500, 1000, 1500, 2000]

    axes: ClassVar[tuple[str, ...]] = ("learning_rate", "epochs")

    def train(
        self, trial: Trial, rows: Ints, grid: list[Settings], meter: Meter
    ) -> list[Classifier]:
        from fairhead.heads.stacked import HeadSettings, fit_stacked
        from fairhead.workbench import Classifier

        bench = trial.bench
        features = bench.features_of(rows)
        heads = fit_stacked(
            features.to(bench.runtime.dtype),
            bench.cells_of(rows),
            trial.notion if "alpha" in self.axes else None,
            features.new_tensor(bench.class_weights(rows)),
            [HeadSettings(**settings) for settings in grid],
            trial.seed,
            meter,
        )
        return [Classifier(head) for head in heads]


class PenalisedLastLayer(LastLayer):
    alpha: Grid[Weight] = [0.5, 1.0, 2.0, 5.0, 10.0]
    """The penalty's weight. `max_min` has none."""

    axes = (*LastLayer.axes, "alpha")


class LastFt(LastLayer):
    """A new last layer on the validation rows."""

    name: Literal["last_ft"] = "last_ft"

    def layout(self, population: Population, seed: int) -> Layout:
        return on_validation(population, seed)

    @property
    def fold_count(self) -> int:
        return 2


class LastFtRw(LastLayer):
    """A new last layer on a sample with equally many rows of each group and label."""

    name: Literal["last_ft_rw"] = "last_ft_rw"

    def layout(self, population: Population, seed: int) -> Layout:
        return on_balanced(population, seed)


class LastFtReg(PenalisedLastLayer):
    """A new last layer on the validation rows, under the notion's penalty."""

    name: Literal["last_ft_reg"] = "last_ft_reg"

    def layout(self, population: Population, seed: int) -> Layout:
        return on_validation(population, seed)

    @property
    def fold_count(self) -> int:
        return 2


class Fdr(PenalisedLastLayer):
    """Fair deep feature reweighting: a balanced sample and the notion's penalty."""

    name: Literal["fdr"] = "fdr"

    def layout(self, population: Population, seed: int) -> Layout:
        return on_balanced(population, seed)
