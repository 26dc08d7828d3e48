"""The part of a spec that says where the decision threshold goes."""

from typing import Self

from pydantic import Field, model_validator

from fairhead.common.schema import Schema

_LARGEST_COST_RATIO = 10_000


class Costs(Schema):
    """What each kind of error costs, in any one unit."""

    false_positive: float = Field(gt=0, le=1e12)
    """The cost of predicting `positive` for a row with the other label."""
    false_negative: float = Field(gt=0, le=1e12)
    """The cost of predicting the other label for a `positive` row."""

    @model_validator(mode="after")
    def _check_ratio(self) -> Self:
        low, high = sorted((self.false_positive, self.false_negative))
        if high > _LARGEST_COST_RATIO * low:
            raise ValueError(f"one cost may be at most {_LARGEST_COST_RATIO:,} times the other")
        return self


class OperatingPoint(Schema):
    """One threshold for everyone, set by either a selection rate or the costs of errors."""

    selection_rate: float | None = Field(None, ge=0.001, le=0.999)
    """The share of rows that should get the `favourable` outcome."""
    costs: Costs | None = None
    """Puts the threshold where the mean cost of errors is lowest."""

    @model_validator(mode="after")
    def _check_choice(self) -> Self:
        if (self.selection_rate is None) == (self.costs is None):
            raise ValueError("give either selection_rate or costs, since each sets the threshold")
        return self
