"""The parts of a spec that say what counts as fair, and as good enough."""

from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from fairhead.common.errors import suggest
from fairhead.common.schema import Schema
from fairhead.notions import NOTIONS
from fairhead.notions.base import Aim

MetricName = Literal[
    "accuracy",
    "balanced_accuracy",
    "auc",
    "equalized_odds_gap",
    "equal_opportunity_gap",
    "accuracy_gap",
    "worst_group_accuracy",
    "demographic_parity_gap",
    "impact_ratio",
    "recourse_gap",
    "margin_gap",
    "robustness",
    "af",
]


def _known_notion(name: str) -> str:
    if name not in NOTIONS:
        raise ValueError(f"unknown notion. {suggest(name, NOTIONS)}")
    return name


NotionName = Annotated[
    str, AfterValidator(_known_notion), Field(json_schema_extra={"enum": [*NOTIONS]})
]


class Fairness(Schema):
    notion: NotionName = "equalized_odds"
    max_gap: float | None = Field(None, gt=0, le=1)
    """The budget for every notion but `max_min`: the largest acceptable gap between groups."""
    min_accuracy: float | None = Field(None, gt=0, lt=1)
    """The budget for `max_min`: the lowest acceptable worst-group accuracy."""
    across: Literal["intersection", "each", "both"] = "intersection"
    """With several sensitive attributes, which groups are compared: their intersections, the groups
    of each attribute among themselves, or both. The gap is the widest of those comparisons."""
    aim: Aim = "confirm"
    """How `auto` keeps the budget. `confirm` leaves a margin, where the test rows are enough to
    confirm it. `expected` leaves none, so the true gap is within the budget on average."""
    min_cell_rows: int | None = Field(None, ge=1, le=1_000_000_000)
    """A cell (one group's rows with one label) with fewer rows than this is listed, but left out of
    constraints and headline gaps. The default is 150, or as low as 10 if two groups need that to
    qualify."""
    ignore_small_cells: bool = False
    """Let the verdict be `met` although cells were left out."""

    @property
    def budget(self) -> float | None:
        return self.min_accuracy if self.max_gap is None else self.max_gap

    @model_validator(mode="after")
    def _check_budget(self) -> Self:
        fitting = NOTIONS[self.notion].budget
        for name in {"max_gap", "min_accuracy"} - {fitting}:
            if getattr(self, name) is not None:
                raise ValueError(f"the budget of {self.notion} is {fitting}, not {name}")
        return self


class Requirement(Schema):
    min: float | None = None
    max: float | None = None

    @model_validator(mode="after")
    def _check_order(self) -> Self:
        if self.min is None and self.max is None:
            raise ValueError("give min, max or both")
        if self.min is not None and self.max is not None and self.min > self.max:
            raise ValueError("min is above max")
        return self
