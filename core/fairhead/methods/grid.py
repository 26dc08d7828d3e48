"""Methods that fit every setting of a grid, choose on held-out rows and refit the winner."""

from __future__ import annotations

import math
from abc import abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import product
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Literal, Self, TypeAlias, TypeVar

from pydantic import Field, model_validator

from fairhead.common.arrays import Floats, Ints
from fairhead.common.errors import InputError
from fairhead.common.population import Part, Population
from fairhead.common.progress import ProgressReporter
from fairhead.common.sampling import balanced_sample, deal_folds, group_totals, training_weights
from fairhead.methods.base import Method, MethodRequest
from fairhead.notions import Notion

if TYPE_CHECKING:
    from fairhead.methods.context import Classifier, Fitted, Trial

MOST_SETTINGS = 1000

T = TypeVar("T")
Grid: TypeAlias = T | Annotated[list[T], Field(min_length=1)]
LearningRate = Annotated[float, Field(gt=0, le=100)]
Epochs = Annotated[int, Field(ge=1, le=100_000)]
Weight = Annotated[float, Field(ge=0, le=1e6)]
Settings = dict[str, Any]
FitRows = Literal["train", "balanced", "validation"]


@dataclass(frozen=True)
class Folds:
    """Which rows a method fits on."""

    pairs: list[tuple[Ints, Ints]]
    """Rows to fit a candidate on, each with the rows to score it on."""
    final: Ints


def on_train(population: Population, seed: int) -> Folds:
    train = population.rows_in(Part.TRAIN)
    return Folds([(train, population.rows_in(Part.VALIDATION))], train)


def on_balanced(population: Population, seed: int) -> Folds:
    train = balanced_sample(population, population.rows_in(Part.TRAIN), seed)
    both = balanced_sample(population, population.rows_in(Part.TRAIN, Part.VALIDATION), seed)
    return Folds([(train, population.rows_in(Part.VALIDATION))], both)


def on_validation(population: Population, seed: int) -> Folds:
    """Each half of the validation rows scores the candidates fitted on the other."""
    rows = population.rows_in(Part.VALIDATION)
    first = deal_folds(population, rows, 2, seed) == 0
    return Folds([(rows[first], rows[~first]), (rows[~first], rows[first])], rows)


_FOLDS = {"train": on_train, "balanced": on_balanced, "validation": on_validation}


class GridMethod(Method):
    tuning: Literal["held_out", "paper"] = "held_out"
    """`held_out` scores candidates on rows that they were not fitted on, and refits the winner.
    `paper` scores them on the validation rows even if they were, as Mao et al. do."""

    axes: ClassVar[tuple[str, ...]]
    """The fields in which a list is a search grid."""
    least_lead: ClassVar[float] = 0.0
    """The share of the best candidate's lead over guessing that the winner must keep."""

    @property
    @abstractmethod
    def fit_rows(self) -> FitRows: ...

    @abstractmethod
    def train(
        self, trial: Trial, rows: Ints, grid: list[Settings], progress: ProgressReporter
    ) -> Iterable[Classifier]:
        """One classifier for each of the grid's settings, in order."""

    def weights(self, population: Population, rows: Ints) -> Floats:
        """One for each of the population's rows, when `rows` are fitted on."""
        return training_weights(population, rows, balanced=self.fit_rows == "balanced")

    def grid(self, notion: Notion) -> list[Settings]:
        # The max-min objective replaces the loss, so it has no alpha.
        axes = [axis for axis in self.axes if axis != "alpha" or notion.form != "floor"]
        return [dict(zip(axes, point, strict=True)) for point in product(*map(self._values, axes))]

    def check(self, job: MethodRequest) -> None:
        population = job.population
        folds = self._folds(population, job.seed).pairs
        if not all(len(rows) for fold in folds for rows in fold):
            raise InputError(
                "too_few_rows",
                f"The validation part is too small for {self.name}, which fits on one half of it "
                "and scores on the other.",
                field="split",
                hint="Make it larger, or use the method 'auto'.",
            )
        present = group_totals(population, population.rows_in(Part.VALIDATION)).any(axis=1)
        if self.needs_groups and (population.grouping.families & present).sum(axis=1).max() < 2:
            raise InputError(
                "too_few_groups",
                f"{self.name} measures fairness on the validation rows, which hold fewer than two "
                "known groups.",
                field="split",
                hint="Put rows of every group there, or use the method 'auto'.",
            )

    def fit(self, trial: Trial) -> Fitted:
        from fairhead.methods.search import search_grid

        folds = self._folds(trial.context.population, trial.seed)
        grid = self.grid(trial.notion)
        return search_grid(trial, grid, folds.pairs, folds.final, self.train, self.least_lead)

    def fits(self, notion: Notion) -> int:
        """The grid in each fold, and the winner's refit."""
        folds = 2 if (self.fit_rows, self.tuning) == ("validation", "held_out") else 1
        return len(self.grid(notion)) * folds + 1

    def narrowed(self, fitted: Fitted) -> Self:
        return self.model_copy(update=fitted.settings)

    def _folds(self, population: Population, seed: int) -> Folds:
        folds = _FOLDS[self.fit_rows](population, seed)
        if self.tuning == "held_out":
            return folds
        return Folds([(folds.final, population.rows_in(Part.VALIDATION))], folds.final)

    def _values(self, axis: str) -> list[Any]:
        value = getattr(self, axis)
        return list(dict.fromkeys(value)) if isinstance(value, list) else [value]

    @model_validator(mode="after")
    def _check_size(self) -> Self:
        if (size := math.prod(len(self._values(axis)) for axis in self.axes)) > MOST_SETTINGS:
            raise ValueError(f"the grid has {size} settings, and at most {MOST_SETTINGS} may be")
        return self
