"""The parts of a spec that sort rows into groups and into train, validation and test."""

from itertools import pairwise
from typing import Annotated, Self

from pydantic import Field, model_validator

from fairhead.common.schema import Schema

Fraction = Annotated[float, Field(gt=0, lt=1)]


class SensitiveColumn(Schema):
    column: str
    bins: list[float] | None = Field(None, min_length=1, max_length=100)
    """Increasing edges that cut a numeric column into groups. A bin includes its lower edge."""
    names: list[str] | None = None
    """A name for each bin, so one more than there are edges. Bins with one name form one group."""
    constrain: bool = True
    """If false, the attribute is reported on, but does not affect training."""

    @model_validator(mode="after")
    def _check_bins(self) -> Self:
        if self.bins and any(low >= high for low, high in pairwise(self.bins)):
            raise ValueError("bins must rise")
        if self.names is not None and (not self.bins or len(self.names) != len(self.bins) + 1):
            raise ValueError("names needs bins, and one name more than there are edges")
        return self


class Split(Schema):
    column: str | None = None
    """A column that holds `train`, `validation` or `test` for each row."""
    train: Fraction | None = None
    validation: Fraction | str | None = None
    """A fraction of the rows, or another dataset."""
    test: Fraction | str | None = None
    """A fraction of the rows, or another dataset."""
    group_by: str | None = None
    """A column, such as a person's id. Rows with the same value stay in the same part."""
