"""Who may call the API, and how much each project may ask of it."""

import json
from typing import Annotated

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    PositiveInt,
    StringConstraints,
)
from pydantic_settings import NoDecode

PROJECT_PATTERN = r"^[a-z0-9][a-z0-9_-]{0,62}$"

FromCommas = BeforeValidator(
    lambda value: [part.strip() for part in value.split(",")] if isinstance(value, str) else value
)
# Left to pydantic-settings, bad JSON would not be a validation error.
_FromJson = BeforeValidator(lambda value: json.loads(value) if isinstance(value, str) else value)
_Prefix = Annotated[str, StringConstraints(pattern=r"^(file:///|s3://[\w.-]+(/|$))")]


class ProjectLimits(BaseModel):
    model_config = ConfigDict(extra="forbid")

    max_upload_bytes: PositiveInt = 20 * 2**30
    max_stored_bytes: PositiveInt = 2**40
    max_queued_jobs: PositiveInt = 10_000
    max_running_jobs: PositiveInt = 64
    max_requests_per_minute: PositiveInt = 30_000
    source_prefixes: Annotated[tuple[_Prefix, ...], NoDecode, FromCommas] = ()
    """The URLs under which datasets may be registered."""


class AccessSettings(ProjectLimits):
    require_keys: bool = False
    """Refuse requests without a key even before the first key exists."""
    metrics_token: str | None = Field(None, min_length=16, repr=False)
    projects: Annotated[
        dict[Annotated[str, StringConstraints(pattern=PROJECT_PATTERN)], ProjectLimits],
        NoDecode,
        _FromJson,
    ] = Field(default_factory=dict)
    """By project, the limits that differ from everyone's."""
    idempotency_seconds: float = Field(24 * 3600, gt=0, le=10**8)
    database_wait_seconds: float = Field(5, gt=0)
    """How long a request waits for a silent database."""
    upload_idle_seconds: float = Field(300, gt=0)

    def limits_of(self, project: str) -> ProjectLimits:
        common = {name: getattr(self, name) for name in ProjectLimits.model_fields}
        own = self.projects.get(project, ProjectLimits()).model_dump(exclude_unset=True)
        return ProjectLimits(**common | own)
