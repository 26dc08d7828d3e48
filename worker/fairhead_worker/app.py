"""The Celery worker: one task, run inline, one job at a time."""

import logging
import socket
import warnings
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from importlib.metadata import version

from celery.exceptions import SecurityWarning
from celery.signals import worker_shutting_down

from fairhead_store.blobs import open_blobs
from fairhead_store.database import Database
from fairhead_store.database.tables import WorkerRecord
from fairhead_store.errors import DATABASE_OUTAGES
from fairhead_store.jobs.broker import TASK, consumer_app
from fairhead_store.jobs.workers import Device, announce, withdraw
from fairhead_store.maintenance.sweeper import cleaning_local_disk
from fairhead_store.periodic import repeating
from fairhead_store.settings import Settings
from fairhead_worker.supervisor import Supervisor

logger = logging.getLogger(__name__)


def run_worker(settings: Settings) -> int:
    """Works until SIGTERM or SIGINT, requeues the running job, and returns the exit status."""
    blobs = open_blobs(settings)
    with (
        closing(Database(settings.database_url)) as database,
        cleaning_local_disk(settings, database, blobs),
        closing(Supervisor(settings, database, blobs)) as supervisor,
        announced(settings, database, supervisor.id, supervisor.device),
        # For jobs whose message was lost, went to the wrong kind of worker, or came too early.
        repeating("Looking for jobs", settings.poll_seconds, supervisor.work, grace_seconds=None),
    ):
        try:
            return _consume(settings, supervisor) or int(supervisor.is_broken)
        finally:
            supervisor.stopping = True


def _consume(settings: Settings, supervisor: Supervisor) -> int:
    # As root, Celery advises a --uid option that this command does not have.
    warnings.filterwarnings("ignore", "You're running the worker with superuser", SecurityWarning)

    def wake_up(_job_id: str) -> None:
        supervisor.work()

    def stop(**_details: object) -> None:
        supervisor.stopping = True

    with consumer_app(settings) as app:
        app.task(wake_up, name=TASK, shared=False)
        worker_shutting_down.connect(stop)
        worker = app.Worker(
            # Prefork's daemonic children cannot start data loaders, nor be forked after CUDA.
            pool="solo",
            concurrency=1,
            quiet=True,
            without_gossip=True,
            without_mingle=True,
            without_heartbeat=True,
        )
        worker.start()
        return int(worker.exitcode or 0)


@contextmanager
def announced(
    settings: Settings, database: Database, worker_id: str, device: Device
) -> Iterator[None]:
    record = WorkerRecord(
        id=worker_id,
        host=socket.gethostname(),
        version=version("fairhead"),
        queue=device.queue,
        device=device.model_dump(),
    )

    def renew() -> None:
        announce(database, record, settings.lease_seconds)
        if settings.health_file:
            settings.health_file.touch()

    if device.notice:
        logger.warning("%s", device.notice)
    logger.info("The worker %s is ready, on %s (%s)", worker_id, device.type, device.name)
    try:
        with repeating("Announcing", min(10, settings.lease_seconds / 3), renew):
            yield
    finally:
        with suppress(*DATABASE_OUTAGES):
            withdraw(database, worker_id)
