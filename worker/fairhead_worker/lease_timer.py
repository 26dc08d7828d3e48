"""Stops the work when the lease runs out, even if the worker is stuck in a database call."""

import threading
from collections.abc import Callable


class LeaseTimer:
    def __init__(self, seconds: float, on_lapse: Callable[[], None]) -> None:
        self.lapsed = False
        self._seconds = seconds
        self._on_lapse = on_lapse
        self._timer = self._start()

    def renew(self) -> None:
        self._timer.cancel()
        self._timer = self._start()

    def cancel(self) -> None:
        self._timer.cancel()

    def _start(self) -> threading.Timer:
        timer = threading.Timer(self._seconds, self._lapse)
        timer.daemon = True
        timer.start()
        return timer

    def _lapse(self) -> None:
        self.lapsed = True
        self._on_lapse()
