"""The Celery worker: one task, run inline, one job at a time."""

import warnings
from contextlib import closing

from celery.exceptions import SecurityWarning
from celery.signals import worker_shutting_down

from fairhead_store.blobs import open_blobs
from fairhead_store.broker import TASK, consumer_app
from fairhead_store.database import Database
from fairhead_store.repeating import repeating
from fairhead_store.settings import Settings
from fairhead_store.sweeper import tidying_this_machine
from fairhead_worker.presence import announced
from fairhead_worker.supervisor import Supervisor


def run_worker(settings: Settings) -> int:
    """Works until SIGTERM or SIGINT, hands back the job in hand, and returns the exit status."""
    blobs = open_blobs(settings)
    with (
        closing(Database(settings.database_url)) as database,
        tidying_this_machine(settings, database, blobs),
        closing(Supervisor(settings, database, blobs)) as supervisor,
        announced(settings, database, supervisor.id, supervisor.device),
        # For jobs whose message was lost, went to the wrong kind of worker, or came too early.
        repeating("Looking for jobs", settings.poll_seconds, supervisor.work, patience=None),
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
