"""Running blocking work from async routes: database reads, polling and slow tasks."""

import asyncio
import math
import time
from collections import OrderedDict
from collections.abc import AsyncIterator, Awaitable, Callable
from dataclasses import dataclass
from functools import partial
from typing import Generic, TypeVar
from weakref import WeakValueDictionary

import anyio
from sqlalchemy import exc

from fairhead_store.database.records import LOOKUP_SECONDS

T = TypeVar("T")

_POLL_SECONDS = 0.1
_KEY_CHECK_SECONDS = 1


class ReadDeadline:
    def __init__(self, seconds: float) -> None:
        self._seconds = seconds
        # Separate threads, so that these reads never queue behind slow routes.
        self._threads = anyio.CapacityLimiter(8)

    async def run(self, read: Callable[[], T]) -> T:
        """Use this only for reads: a call that times out keeps running in its thread."""
        with anyio.move_on_after(self._seconds):
            return await anyio.to_thread.run_sync(
                read, abandon_on_cancel=True, limiter=self._threads
            )
        raise exc.TimeoutError(f"No answer within {self._seconds:g} s")


class SharedLookup(Generic[T]):
    """Lets the requests that ask the same within `LOOKUP_SECONDS` share one query.

    Whatever takes an answer back must then call `outlast_lookups`.
    """

    def __init__(self, read: Callable[[str], T], read_deadline: ReadDeadline) -> None:
        self._read, self._read_deadline = read, read_deadline
        self._recent: OrderedDict[str, tuple[float, asyncio.Task[T]]] = OrderedDict()

    async def find(self, name: str) -> T:
        moment = time.monotonic()
        while self._recent and next(iter(self._recent.values()))[0] <= moment:
            self._recent.popitem(last=False)
        if name not in self._recent:
            query = asyncio.create_task(self._read_deadline.run(partial(self._read, name)))
            self._recent[name] = (moment + LOOKUP_SECONDS, query)
        query = self._recent[name][1]
        return query.result() if query.done() else await asyncio.shield(query)


@dataclass(frozen=True)
class Poller:
    read_deadline: ReadDeadline
    is_stopping: Callable[[], bool]
    check_key: Callable[[], Awaitable[object]]
    """Raises once the caller's key has been revoked."""

    async def watch(self, read: Callable[[], T], seconds: float = math.inf) -> AsyncIterator[T]:
        """Yields `read()` at least once, and again until the time is up or the server stops."""
        started_at = checked_at = time.monotonic()
        yield await self.read_deadline.run(read)
        while time.monotonic() - started_at < seconds and not self.is_stopping():
            await asyncio.sleep(_POLL_SECONDS)
            if time.monotonic() - checked_at >= _KEY_CHECK_SECONDS:
                checked_at = time.monotonic()
                await self.check_key()
            yield await self.read_deadline.run(read)


class TaskLimits:
    """Caps how much slow work an API process runs at once.

    A request that waits for its turn holds no thread, so the other routes keep answering.
    """

    def __init__(self, prediction_threads: int) -> None:
        self.datasets = anyio.CapacityLimiter(4)
        self.models = anyio.CapacityLimiter(2)  # Each may start a process that loads torch.
        self.report_pages = anyio.CapacityLimiter(1)
        self.prediction_threads = anyio.CapacityLimiter(prediction_threads)
        self.large_predictions = anyio.CapacityLimiter(prediction_threads + 1)
        self._locks: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()

    def lock(self, name: str) -> asyncio.Lock:
        return self._locks.setdefault(name, asyncio.Lock())
