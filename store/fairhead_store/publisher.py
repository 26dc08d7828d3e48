"""Telling workers about queued jobs, again and again until one takes them."""

import logging
from datetime import timedelta

from sqlalchemy import select, update

from fairhead_store.broker import TASK, publisher_app
from fairhead_store.database import Database, now
from fairhead_store.settings import Settings
from fairhead_store.tables import JobRecord, Status

logger = logging.getLogger(__name__)

_MAX_DOUBLINGS = 5
_BATCH = 200


class Publisher:
    def __init__(self, settings: Settings, database: Database) -> None:
        self._database = database
        self._app = publisher_app(settings)
        self._republish_after = timedelta(seconds=settings.republish_seconds)
        self._broker_is_down = False

    def publish(self, job: JobRecord) -> bool:
        """False if the broker is down. The job then stays due."""
        try:
            self._app.send_task(TASK, args=[job.id], ignore_result=True)
        except Exception as error:  # Each transport raises errors of its own.
            if not self._broker_is_down:
                logger.warning("The broker is down, and queued jobs wait for it: %s", error)
            self._broker_is_down = True
            return False
        self._broker_is_down = False
        self._postpone(job)
        return True

    def publish_due(self) -> None:
        with self._database.read() as session:
            due = session.scalars(
                select(JobRecord)
                .where(JobRecord.status == Status.QUEUED, JobRecord.publish_at <= now(session))
                .order_by(JobRecord.publish_at, JobRecord.id)
                .limit(_BATCH)
            ).all()
        for job in due:
            if not self.publish(job):
                return

    def close(self) -> None:
        self._app.close()

    def _postpone(self, job: JobRecord) -> None:
        # A lost message looks like one that waits its turn, so the repeats back off.
        delay = self._republish_after * 2 ** min(job.publishes, _MAX_DOUBLINGS)
        with self._database.write() as session:
            session.execute(
                update(JobRecord)
                .where(JobRecord.id == job.id, JobRecord.attempt == job.attempt)
                .values(publish_at=now(session) + delay, publishes=job.publishes + 1)
            )


def mark_messages_lost(database: Database, job_id: str | None = None) -> None:
    """Makes one queued job, or all, due at once."""
    lost = update(JobRecord).where(JobRecord.status == Status.QUEUED)
    if job_id:
        lost = lost.where(JobRecord.id == job_id)
    with database.write() as session:
        session.execute(lost.values(publish_at=now(session), publishes=0))
