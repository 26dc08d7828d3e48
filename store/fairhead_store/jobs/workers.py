"""Which workers are alive, and why a queued job has not started."""

from datetime import timedelta
from functools import cached_property
from typing import Literal

from pydantic import BaseModel
from sqlalchemy import Select, delete, select
from sqlalchemy.orm import Session

from fairhead.common.errors import Notice
from fairhead_store.database import Database, now
from fairhead_store.database.tables import JobRecord, Status, WorkerRecord
from fairhead_store.jobs.scheduling import full_projects
from fairhead_store.settings import Settings


class Device(BaseModel):
    type: Literal["cpu", "cuda"]
    name: str
    memory_bytes: int
    notice: str | None = None
    """Why a worker that sees a GPU does not use it."""

    @property
    def queue(self) -> str:
        return "gpu" if self.type == "cuda" else "cpu"


def announce(database: Database, worker: WorkerRecord, seconds: float) -> None:
    """Records that the worker counts as alive for another `seconds`."""
    with database.write() as session:
        moment = now(session)
        worker.started_at = worker.started_at or moment
        worker.expires_at = moment + timedelta(seconds=seconds)
        session.merge(worker)


def withdraw(database: Database, worker_id: str) -> None:
    with database.write() as session:
        session.execute(delete(WorkerRecord).where(WorkerRecord.id == worker_id))


def forget_dead_workers(database: Database) -> None:
    with database.write() as session:
        long_ago = now(session) - timedelta(hours=1)
        session.execute(delete(WorkerRecord).where(WorkerRecord.expires_at < long_ago))


def live_workers(session: Session) -> Select[WorkerRecord]:
    return select(WorkerRecord).where(WorkerRecord.expires_at > now(session))


class QueueDiagnosis:
    """Asks the database only when a job is queued, and then once for any number of jobs."""

    def __init__(self, session: Session, settings: Settings) -> None:
        self._session = session
        self._settings = settings

    def why_waiting(self, job: JobRecord) -> Notice | None:
        """None for a job that is not queued, or only waits its turn."""
        if job.status != Status.QUEUED:
            return None
        if not self._queues or job.queue not in {"any", *self._queues}:
            kind = "" if job.queue == "any" else f"{job.queue.upper()} "
            return Notice("no_worker", f"No {kind}worker is alive. The job starts when one is.")
        if job.project in self._full_projects:
            most = self._settings.limits_of(job.project).max_running_jobs
            return Notice("running_limit", f"The project is at its limit of {most} running jobs.")
        if job.requeue_reason:
            return Notice("retrying", f"{job.requeue_reason} The job will run again.")
        return None

    @cached_property
    def _queues(self) -> set[str]:
        return {worker.queue for worker in self._session.scalars(live_workers(self._session))}

    @cached_property
    def _full_projects(self) -> set[str]:
        return full_projects(self._session, self._settings)
