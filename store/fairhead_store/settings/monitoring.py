"""What the service tells the outside: logs and webhooks."""

from typing import Annotated, Literal

from pydantic import BaseModel, Field, StringConstraints
from pydantic_settings import NoDecode

from fairhead_store.settings.access import FromCommas

LogFormat = Literal["auto", "json", "text"]

_Host = Annotated[
    str,
    StringConstraints(
        to_lower=True, pattern=r"^((\*\.)?[A-Za-z0-9_.-]+|\[[0-9A-Fa-f:]+\])(:(\d+|\*))?$"
    ),
]


class MonitoringSettings(BaseModel):
    log_format: LogFormat = "auto"
    """`auto` is text on a terminal, and JSON elsewhere."""
    webhook_hosts: Annotated[tuple[_Host, ...], NoDecode, FromCommas] = ()
    webhook_retry_seconds: float = Field(5, gt=0, le=3600)
    """The wait after a first failure. Each later one is three times as long."""
