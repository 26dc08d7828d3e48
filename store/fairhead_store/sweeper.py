"""Finds the jobs that a dead worker or a lost message has stranded. Any number may run."""

import logging
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from time import monotonic

from fairhead_store.database import UNAVAILABLE, Database
from fairhead_store.publisher import Publisher
from fairhead_store.transitions import expire_leases

logger = logging.getLogger(__name__)

_SWEEP_SECONDS = 1.0


class Sweeper:
    def __init__(self, database: Database, publisher: Publisher, grace_seconds: float) -> None:
        self._database = database
        self._publisher = publisher
        self._grace_seconds = grace_seconds
        self._reachable_since = monotonic()

    def sweep(self) -> None:
        try:
            # No worker can renew its lease during an outage, so each gets time to do so after.
            if monotonic() - self._reachable_since >= self._grace_seconds:
                for job_id in expire_leases(self._database):
                    logger.warning("The lease on %s expired", job_id)
            self._publisher.publish_due()
        except UNAVAILABLE as error:
            self._reachable_since = monotonic()
            logger.warning("The sweeper cannot reach the database: %s", error)

    @contextmanager
    def running(self) -> Iterator[None]:
        stop = threading.Event()
        thread = threading.Thread(target=self._run, args=[stop], name="sweeper", daemon=True)
        thread.start()
        try:
            yield
        finally:
            stop.set()
            thread.join(timeout=5)

    def _run(self, stop: threading.Event) -> None:
        while not stop.is_set():
            try:
                self.sweep()
            except Exception:
                logger.exception("A sweep failed")
            stop.wait(_SWEEP_SECONDS)
