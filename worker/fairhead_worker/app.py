"""The Celery worker: one task, run inline, one job at a time."""

import warnings
from contextlib import closing

from celery.exceptions import SecurityWarning
from celery.signals import worker_shutting_down

from fairhead_store.broker import TASK, consumer_app
from fairhead_store.settings import Settings
from fairhead_worker.supervisor import Supervisor


def run_worker(settings: Settings) -> int:
    """Works until SIGTERM or SIGINT, hands back the job in hand, and returns the exit status."""
    # As root, Celery advises a --uid option that this command does not have.
    warnings.filterwarnings("ignore", "You're running the worker with superuser", SecurityWarning)
    with closing(Supervisor(settings)) as supervisor, consumer_app(settings) as app:

        def run_job(job_id: str) -> None:
            supervisor.run(job_id)

        def stop(**_details: object) -> None:
            supervisor.stopping = True

        app.task(run_job, name=TASK, shared=False)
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
