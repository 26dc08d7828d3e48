"""Telling the service that this worker is alive."""

import logging
import socket
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib.metadata import version

from fairhead_store.database import UNAVAILABLE, Database
from fairhead_store.repeating import repeating
from fairhead_store.settings import Settings
from fairhead_store.tables.workers import WorkerRecord
from fairhead_store.workers import Device, announce, withdraw

logger = logging.getLogger(__name__)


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

    logger.info("The worker %s is ready, on %s (%s)", worker_id, device.type, device.name)
    try:
        with repeating("Announcing", min(10, settings.lease_seconds / 3), renew):
            yield
    finally:
        with suppress(*UNAVAILABLE):
            withdraw(database, worker_id)
