"""Waiting for the database to change, holding neither a thread nor a connection meanwhile."""

import asyncio
import math
import time
from collections.abc import AsyncIterator, Callable
from dataclasses import dataclass
from typing import TypeVar

from fastapi.concurrency import run_in_threadpool

T = TypeVar("T")

_POLL_SECONDS = 0.2


@dataclass(frozen=True)
class Poller:
    is_stopping: Callable[[], bool]

    async def watch(self, look: Callable[[], T], seconds: float = math.inf) -> AsyncIterator[T]:
        """Looks at least once, and again until the time is up or the server stops."""
        deadline = time.monotonic() + seconds
        yield await run_in_threadpool(look)
        while time.monotonic() < deadline and not self.is_stopping():
            await asyncio.sleep(_POLL_SECONDS)
            yield await run_in_threadpool(look)
