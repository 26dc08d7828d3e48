"""Running blocking work from async routes: database reads, polling and slow tasks."""

import asyncio
import math
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from dataclasses import dataclass
from typing import TypeVar
from weakref import WeakValueDictionary

import anyio
from sqlalchemy import exc

T = TypeVar("T")

_THREADS = 8
_POLL_SECONDS = 0.1
_KEY_CHECK_SECONDS = 1
_READINGS = 4
_CONVERSIONS = 2


class ReadDeadline:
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


@dataclass(frozen=True)
class Poller:
    read_deadline: ReadDeadline
    is_stopping: Callable[[], bool]
    check_key: Callable[[], Awaitable[object]]
    """Raises once the caller's key has been revoked."""

    async def watch(self, look: Callable[[], T], seconds: float = math.inf) -> AsyncIterator[T]:
        """Looks at least once, and again until the time is up or the server stops."""
        started_at = checked_at = time.monotonic()
        yield await self.read_deadline.ask(look)
        while time.monotonic() - started_at < seconds and not self.is_stopping():
            await asyncio.sleep(_POLL_SECONDS)
            if time.monotonic() - checked_at >= _KEY_CHECK_SECONDS:
                checked_at = time.monotonic()
                await self.check_key()
            yield await self.read_deadline.ask(look)


class TaskLimits:
    def __init__(self) -> None:
        self._readers = anyio.CapacityLimiter(_READINGS)
        self._converters = anyio.CapacityLimiter(_CONVERSIONS)
        self._drawers = anyio.CapacityLimiter(1)
        self._locks: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()

    async def read_dataset(self, work: Callable[[], T]) -> T:
        return await anyio.to_thread.run_sync(work, limiter=self._readers)

    async def convert_model(self, work: Callable[[], T]) -> T:
        """Each may start a process that loads torch."""
        return await anyio.to_thread.run_sync(work, limiter=self._converters)

    async def draw(self, work: Callable[[], T]) -> T:
        return await anyio.to_thread.run_sync(work, limiter=self._drawers)

    def lock(self, name: str) -> asyncio.Lock:
        return self._locks.setdefault(name, asyncio.Lock())
