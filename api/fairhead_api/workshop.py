"""Bounds on the slow work that an API process does itself. A request that waits for its turn
holds no thread, so the other routes keep answering."""

import asyncio
from collections.abc import Callable
from typing import TypeVar
from weakref import WeakValueDictionary

import anyio

T = TypeVar("T")

_READINGS = 4
_CONVERSIONS = 2


class Workshop:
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
