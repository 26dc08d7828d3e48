"""Waking a worker for a new job. Idle workers also look for themselves, so this may fail."""

import logging
from time import monotonic

from fairhead_store.broker import TASK, publisher_app
from fairhead_store.settings import Settings

logger = logging.getLogger(__name__)

_REST_SECONDS = 5


class Publisher:
    def __init__(self, settings: Settings) -> None:
        self._app = publisher_app(settings)
        self._next_try = 0.0

    def publish(self, job_id: str) -> bool:
        """False if the broker is down. It is then left alone a while, as each try takes seconds."""
        if monotonic() < self._next_try:
            return False
        try:
            self._app.send_task(TASK, args=[job_id], ignore_result=True)
        except Exception as error:  # Each transport raises errors of its own.
            logger.warning("The broker is down, so jobs start a little later: %s", error)
            self._next_try = monotonic() + _REST_SECONDS
            return False
        return True

    def close(self) -> None:
        self._app.close()
