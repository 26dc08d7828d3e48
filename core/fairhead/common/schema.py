"""The bases of the JSON that users send and receive. It needs only pydantic."""

from typing import NotRequired

from pydantic import BaseModel, ConfigDict, with_config
from typing_extensions import TypedDict  # Before Python 3.12, pydantic refuses typing's.


class Schema(BaseModel):
    """The base of every model that validates a user's JSON."""

    model_config = ConfigDict(
        extra="forbid", frozen=True, allow_inf_nan=False, use_attribute_docstrings=True
    )


@with_config(use_attribute_docstrings=True)
class JsonObject(TypedDict):
    """The base of the parts of a report. Their docstrings reach the OpenAPI document."""


class Metric(JsonObject):
    """A value with its 95% interval, or no value and the reason why it cannot be measured."""

    value: float | None
    low: NotRequired[float]
    high: NotRequired[float]
    reason: NotRequired[str]
