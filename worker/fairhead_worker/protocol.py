"""The messages between a worker and its training process, as lines of JSON."""

import logging
from dataclasses import replace
from pathlib import Path
from time import monotonic
from typing import BinaryIO

from pydantic import BaseModel, TypeAdapter

from fairhead.common.errors import InputError, UnreachableError
from fairhead.common.limits import Limits
from fairhead.common.progress import Progress
from fairhead_store.database.tables import Json
from fairhead_store.errors import StorageUnavailableError, is_disk_full
from fairhead_store.jobs.inputs import JobInputs
from fairhead_store.jobs.outcomes import Crashed, Outcome, Postponed, Refused
from fairhead_store.logs import describe_error
from fairhead_store.settings import InfrastructureSettings

MESSAGE: TypeAdapter[Progress | Outcome] = TypeAdapter(Progress | Outcome)
"""The lines that come back: any number of updates, then one outcome."""
_UPDATE_SECONDS = 0.2
logger = logging.getLogger(__name__)


class Assignment(BaseModel):
    """The job to run. It is the only message that the worker sends."""

    job_id: str
    attempt: int
    spec: Json
    inputs: JobInputs
    cache_prefix: str
    limits: Limits
    settings: InfrastructureSettings
    scratch: Path


class ProgressSender:
    def __init__(self, pipe: BinaryIO) -> None:
        self._pipe = pipe
        self._stage: str | None = None
        self._sent_at = 0.0

    def update(self, progress: Progress) -> None:
        """Sends every new stage and all figures, and a few of the other updates a second."""
        moment = monotonic()
        is_event = progress.stage != self._stage or progress.figures
        if is_event or moment - self._sent_at >= _UPDATE_SECONDS:
            self._stage, self._sent_at = progress.stage, moment
            self.send(replace(progress, figures=dict(progress.figures)))

    def send(self, message: Progress | Outcome) -> None:
        self._pipe.write(MESSAGE.dump_json(message) + b"\n")
        self._pipe.flush()


def outcome_of(error: Exception) -> Outcome:
    if is_disk_full(error):
        return Postponed(reason="A disk is full.")
    if isinstance(error, StorageUnavailableError):
        logger.warning("The storage is down: %s", error)
        return Postponed(reason="The storage is not answering.")
    if isinstance(error, UnreachableError):
        return Postponed(reason=error.message, refusal=Refused.by(error))
    if isinstance(error, InputError):
        return Refused.by(error)
    logger.error("The attempt crashed", exc_info=error)
    return Crashed(cause=describe_error(error))
