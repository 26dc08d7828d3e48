"""A token bucket for each project, in this process's memory."""

import math
import time
from collections.abc import Callable

from fairhead_store.errors import RefusalError


class RateLimit:
    """A bucket holds a minute's requests, and refills evenly."""

    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self._clock = clock
        self._buckets: dict[str, tuple[float, float]] = {}

    def count(self, project: str, per_minute: int) -> None:
        moment = self._clock()
        tokens, counted_at = self._buckets.get(project, (per_minute, moment))
        tokens = min(per_minute, tokens + (moment - counted_at) * per_minute / 60)
        if tokens < 1:
            raise RefusalError(
                429,
                "too_many_requests",
                f"The project is over its limit of {per_minute:,} requests a minute.",
                hint="Use ?wait= in place of polling, or raise FAIRHEAD_MAX_REQUESTS_PER_MINUTE.",
                headers={"Retry-After": str(math.ceil((1 - tokens) * 60 / per_minute))},
            )
        self._buckets[project] = (tokens - 1, moment)
