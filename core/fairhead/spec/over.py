"""The part of an audit's spec that cuts its rows into periods or sites."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from fairhead.common.population import LabelValue
from fairhead.common.schema import Schema
from fairhead.data.dates import DateOrder

MAX_PERIODS = 400
Every = Literal["day", "week", "month", "quarter", "year"]
_Listed = Annotated[list[LabelValue], Field(min_length=1, max_length=MAX_PERIODS)]


class Over(Schema):
    column: str
    """It holds each row's date or, without `every`, its period or site."""
    every: Every | None = None
    """The length of the calendar periods that dates are sorted into."""
    date_order: DateOrder | None = None
    """The order of day, month and year in dates such as 01/02/2024. It is needed only if the
    column can be read in more than one way."""
    time_zone: str | None = Field(None, pattern=r"^[A-Za-z][A-Za-z0-9_+/-]{0,63}$")
    """A zone such as `Europe/Paris`, into which times with an offset are converted. By default a
    row's date is the one that is written."""
    order: _Listed | Literal["none"] | None = None
    """Without `every`: the column's values from first to last, or `none` for sites. By default,
    numbers, dates and names of periods are put in order, and other values are taken for sites."""
    immature_periods: int | None = Field(None, ge=0, le=MAX_PERIODS)
    """How many of the latest periods have labels that may still change. Their error rates are shown
    but not judged. By default, those that have markedly fewer labels than earlier ones."""
    reruns: int = Field(12, ge=0, le=1000)
    """How often the audit will be run again within a year. False alarms are limited over all of
    these runs together."""

    @model_validator(mode="after")
    def _check_order(self) -> Self:
        if self.every and self.order is not None:
            raise ValueError("order is for a column of periods or sites; leave it out with every")
        if self.time_zone and not self.every:
            raise ValueError("time_zone needs every")
        return self
