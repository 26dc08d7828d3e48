"""What a worker and its training process say to each other, as lines of JSON."""

from pathlib import Path

from pydantic import BaseModel, TypeAdapter

from fairhead.limits import Limits
from fairhead.progress import Progress
from fairhead_store.inputs import Inputs
from fairhead_store.outcomes import Outcome
from fairhead_store.settings.infrastructure import InfrastructureSettings
from fairhead_store.tables import Json


class Assignment(BaseModel):
    """The one line that the worker sends."""

    job_id: str
    attempt: int
    spec: Json
    inputs: Inputs
    cache_prefix: str
    limits: Limits
    settings: InfrastructureSettings
    scratch: Path


MESSAGE: TypeAdapter[Progress | Outcome] = TypeAdapter(Progress | Outcome)
"""The lines that come back: any number of updates, then one outcome."""
