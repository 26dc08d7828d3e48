"""The default method. docs/methods.md gives its objective as equations."""

from __future__ import annotations

from typing import TYPE_CHECKING, Annotated, Any, Literal

from pydantic import Field

from fairhead.methods.base import Method
from fairhead.notions import Notion

if TYPE_CHECKING:
    from fairhead.methods.context import FitContext, Fitted, Trial


Strength = Annotated[float, Field(gt=0, le=100)]


class Auto(Method):
    """The most accurate last layer that should keep the budget. With no budget, the best AF."""

    name: Literal["auto"] = "auto"
    l2: Strength | Annotated[list[Strength], Field(min_length=1, max_length=8)] = [3e-2, 3e-3, 3e-4]
    """The L2 strengths of the changes to the baseline that are blended."""
    folds: int = Field(4, ge=2, le=10)
    infer_group: bool = True
    """Whether the blend may include heads that predict the group from the features, and rows
    without a group may count by such a guess."""
    point: float | None = Field(None, ge=0, le=16)
    """Takes this point of the frontier in place of the best one. Copy it from the `settings` of a
    frontier that the same spec gave."""

    def fit(self, trial: Trial) -> Fitted:
        from fairhead.methods.auto.search import choose, finish

        choice = trial.with_room(
            lambda placed: choose(placed, self._strengths, self.folds, infer_group=self.infer_group)
        )
        if self.point is not None:
            choice.take(self.point)
        return finish(choice, trial)

    def fits(self, notion: Notion) -> int:
        """For each fold, one plain head and a change at each strength. The blends are cheap."""
        return (1 + len(self._strengths)) * self.folds

    def report_sections(
        self, context: FitContext, fitted: Fitted, report: dict[str, Any]
    ) -> dict[str, Any]:
        return {"aim": fitted.aim} if fitted.aim else {}

    @property
    def _strengths(self) -> list[float]:
        return self.l2 if isinstance(self.l2, list) else [self.l2]
