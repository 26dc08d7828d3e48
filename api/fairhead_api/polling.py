"""Waiting for the database to change, holding neither a thread nor a connection meanwhile."""

import asyncio
import math
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from dataclasses import dataclass
from typing import TypeVar

from fairhead_api.patience import Patience

T = TypeVar("T")

_POLL_SECONDS = 0.1
_KEY_CHECK_SECONDS = 1


@dataclass(frozen=True)
class Poller:
    patience: Patience
    is_stopping: Callable[[], bool]
    check_key: Callable[[], Awaitable[object]]
    """Raises once the caller's key has been revoked."""

    async def watch(self, look: Callable[[], T], seconds: float = math.inf) -> AsyncIterator[T]:
        """Looks at least once, and again until the time is up or the server stops."""
        started_at = checked_at = time.monotonic()
        yield await self.patience.ask(look)
        while time.monotonic() - started_at < seconds and not self.is_stopping():
            await asyncio.sleep(_POLL_SECONDS)
            if time.monotonic() - checked_at >= _KEY_CHECK_SECONDS:
                checked_at = time.monotonic()
                await self.check_key()
            yield await self.patience.ask(look)
