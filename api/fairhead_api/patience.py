"""Asking the database with a deadline, which holds even when the server is frozen."""

from collections.abc import Callable
from typing import TypeVar

import anyio
from sqlalchemy import exc

T = TypeVar("T")

_THREADS = 8


class Patience:
    def __init__(self, seconds: float) -> None:
        self._seconds = seconds
        # Its own, so that these reads never queue behind slow routes.
        self._threads = anyio.CapacityLimiter(_THREADS)

    async def ask(self, read: Callable[[], T]) -> T:
        """Only for reads: one that is given up on runs on in its thread."""
        with anyio.move_on_after(self._seconds):
            return await anyio.to_thread.run_sync(
                read, abandon_on_cancel=True, limiter=self._threads
            )
        raise exc.TimeoutError(f"No answer within {self._seconds:g} s")
