"""The four last-layer methods of Mao et al.: two choices of rows, with and without the penalty."""

from __future__ import annotations

from typing import TYPE_CHECKING, ClassVar, Literal

from fairhead.common.arrays import Ints
from fairhead.common.progress import ProgressReporter
from fairhead.methods.grid import (
    Epochs,
    FitRows,
    Grid,
    GridMethod,
    LearningRate,
    Settings,
    Weight,
)
from fairhead.notions import Notion

if TYPE_CHECKING:
    from fairhead.methods.context import Classifier, Fitted, Trial

_ALPHAS = [0.5, 1.0, 2.0, 5.0, 10.0]
_RECOURSE_ALPHAS = [0.03, 0.1, 0.5, 2.0, 10.0]


class HeadMethod(GridMethod):
    """Fits a head on a network's features, or on the leaves of trees added to a booster."""

    def fit(self, trial: Trial) -> Fitted:
        from fairhead.backbones.boosters.booster import Booster
        from fairhead.methods.leaves import fit_on_leaves

        fit = super().fit
        if isinstance(backbone := trial.context.backbone, Booster):
            return fit_on_leaves(trial, backbone, lambda on_leaves: on_leaves.with_room(fit))
        return trial.with_room(fit)


class LastLayer(HeadMethod):
    """A new head by full-batch SGD. The default grids are the paper's Table 5."""

    learning_rate: Grid[LearningRate] = [3e-4, 1e-3, 3e-3]
    epochs: Grid[Epochs] = [500, 1000, 1500, 2000]

    axes: ClassVar[tuple[str, ...]] = ("learning_rate", "epochs")

    def train(
        self, trial: Trial, rows: Ints, grid: list[Settings], progress: ProgressReporter
    ) -> list[Classifier]:
        from fairhead.heads.stacked import HeadSettings, fit_stacked
        from fairhead.methods.context import Classifier

        context, fixed = trial.context, trial.context.margin_count
        features, weights = context.features_of(rows), self.weights(context.population, rows)[rows]
        heads = fit_stacked(
            features[:, fixed:].to(context.runtime.dtype),
            context.cells_of(rows, weights),
            trial.notion if "alpha" in self.axes else None,
            features.new_tensor(context.class_weights(rows, weights)),
            [HeadSettings(**settings, seed=trial.seed) for settings in grid],
            progress,
            margins=features[:, :fixed] if fixed else None,
        )
        return [Classifier(head) for head in heads]


class PenalisedLastLayer(LastLayer):
    alpha: Grid[Weight] = _ALPHAS
    """The penalty's weight. `max_min` has none."""

    axes = (*LastLayer.axes, "alpha")

    def grid(self, notion: Notion) -> list[Settings]:
        # The paper's weights are for its own notions. Under recourse, on a small sample, each of
        # them can give a head that only guesses.
        if notion.form == "distance" and self.alpha == _ALPHAS:
            return self.model_copy(update={"alpha": _RECOURSE_ALPHAS}).grid(notion)
        return super().grid(notion)


class LastFt(LastLayer):
    """A new last layer on the validation rows."""

    name: Literal["last_ft"] = "last_ft"

    @property
    def fit_rows(self) -> FitRows:
        return "validation"


class LastFtRw(LastLayer):
    """A new last layer on a sample with equally many rows of each group and label."""

    name: Literal["last_ft_rw"] = "last_ft_rw"

    @property
    def fit_rows(self) -> FitRows:
        return "balanced"


class LastFtReg(PenalisedLastLayer):
    """A new last layer on the validation rows, under the notion's penalty."""

    name: Literal["last_ft_reg"] = "last_ft_reg"

    @property
    def fit_rows(self) -> FitRows:
        return "validation"


class Fdr(PenalisedLastLayer):
    """Fair deep feature reweighting: a balanced sample and the notion's penalty."""

    name: Literal["fdr"] = "fdr"

    @property
    def fit_rows(self) -> FitRows:
        return "balanced"
