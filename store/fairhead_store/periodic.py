"""Work that a process does again and again in the background."""

import logging
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from fairhead_store.errors import DATABASE_OUTAGES, StorageUnavailableError

logger = logging.getLogger(__name__)


@contextmanager
def repeating(
    name: str, seconds: float, work: Callable[[], object], grace_seconds: float | None = 1
) -> Iterator[None]:
    """Calls `work` every `seconds` in a thread. The last call gets `grace_seconds` to end."""
    stop = threading.Event()

    def repeat() -> None:
        is_outage = False
        while not stop.is_set():
            try:
                work()
                is_outage = False
            except (*DATABASE_OUTAGES, StorageUnavailableError) as error:
                if not is_outage:
                    logger.warning("%s waits for an outage to end: %s", name, error)
                is_outage = True
            except Exception:
                logger.exception("%s failed", name)
            stop.wait(seconds)

    thread = threading.Thread(target=repeat, name=name, daemon=True)
    thread.start()
    try:
        yield
    finally:
        stop.set()
        thread.join(grace_seconds)
