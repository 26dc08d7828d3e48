"""The parts of a spec that sort rows into groups and into train, validation and test."""

from itertools import pairwise
from typing import Annotated, Literal, Self

from pydantic import Field, ValidationError, model_validator

from fairhead.common.schema import Schema

Fraction = Annotated[float, Field(gt=0, lt=1)]
FLAGS_TITLE = "group"
FLAG_THRESHOLD = 0.5


class SensitiveColumn(Schema):
    column: str | None = None
    """It holds each row's group, or a list of its groups. Give this or `flags`."""
    bins: list[float] | None = Field(None, min_length=1, max_length=100)
    """Increasing edges that cut a numeric column into groups. A bin includes its lower edge."""
    names: list[str] | None = None
    """A name for each bin, so one more than there are edges. Bins with one name form one group."""
    separator: str | None = Field(None, min_length=1, max_length=8)
    """The text between the groups in a cell that lists them, such as `|`."""
    flags: list[str] | None = Field(None, min_length=1, max_length=1000)
    """One column for each group. A row belongs to every group whose flag is set."""
    threshold: float | None = None
    """The least value at which a flag is set. By default 0.5."""
    name: str | None = Field(None, min_length=1, max_length=200)
    """What the report calls the attribute that `flags` make. By default `group`."""
    empty: Literal["unknown", "none"] | None = None
    """Whether an empty cell means that the row's group is unknown, or that it is in the group
    `(none)`. By default unknown, unless `separator` or `flags` leave no other way to write none."""
    constrain: bool = True
    """If false, the attribute is reported on, but does not affect training."""

    @property
    def columns(self) -> list[str]:
        return self.flags or [str(self.column)]

    @property
    def title(self) -> str:
        return self.column or self.name or FLAGS_TITLE

    @model_validator(mode="after")
    def _check_source(self) -> Self:
        if self.column is None and self.flags is None:
            # Programs know this mistake by the code of a missing field.
            raise ValidationError.from_exception_data(
                type(self).__name__, [{"type": "missing", "loc": ("column",), "input": {}}]
            )
        if self.column is not None and self.flags is not None:
            raise ValueError("give either column or flags")
        if self.flags is None and (self.threshold is not None or self.name is not None):
            raise ValueError("threshold and name are for flags")
        if self.flags and (self.bins or self.separator):
            raise ValueError("bins and separator are for a column, not for flags")
        if self.bins and (self.separator or self.empty):
            raise ValueError("bins cannot be combined with separator or empty")
        return self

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
