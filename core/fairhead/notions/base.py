"""The interface of a fairness notion. Loads without torch."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar, Literal

from fairhead.notions.rates import Rate

if TYPE_CHECKING:
    from torch import Tensor

    from fairhead.notions.cells import Cells

Statistic = Literal["probability", "loss", "shortfall"]
Aim = Literal["confirm", "expected"]
"""What it means to keep a budget: that the test rows confirm it, or that it holds on average."""


@dataclass(frozen=True)
class Notion(ABC):
    name: ClassVar[str]
    title: ClassVar[str]
    metric: ClassVar[str]
    form: ClassVar[Literal["gap", "floor", "distance"]] = "gap"
    """How the metric is made. `gap`: the largest range of any rate between groups. `floor`: the
    lowest rate of any group. `distance`: from distances to the boundary; its rates then only
    decide which groups qualify."""
    needs: ClassVar[Literal["positive", "favourable"] | None] = None
    """The class that the spec must name when there are more than two."""
    statistic: ClassVar[Statistic] = "probability"
    """The cell means that `penalty` reads."""

    @property
    def budget(self) -> Literal["max_gap", "min_accuracy"]:
        return "min_accuracy" if self.form == "floor" else "max_gap"

    @property
    def sign(self) -> int:
        """AF is balanced accuracy plus the metric times this."""
        return 1 if self.form == "floor" else -1

    @abstractmethod
    def rates(self, class_count: int, positive: int | None) -> list[Rate]: ...

    @abstractmethod
    def penalty(self, means: Tensor, cells: Cells) -> Tensor:
        """The differentiable stand-in for the metric, one value per head.

        `means` is `statistic` averaged in each cell: [head, group, label, channel].
        """
