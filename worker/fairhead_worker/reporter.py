"""The training process's side of the pipe to its worker."""

from dataclasses import replace
from time import monotonic
from typing import BinaryIO

from fairhead.progress import Progress
from fairhead_store.outcomes import Outcome
from fairhead_worker.protocol import MESSAGE

_UPDATE_SECONDS = 0.2


class Reporter:
    def __init__(self, pipe: BinaryIO) -> None:
        self._pipe = pipe
        self._stage: str | None = None
        self._sent_at = 0.0

    def update(self, progress: Progress) -> None:
        """Sends every new stage and all figures, and a few of the other updates a second."""
        moment = monotonic()
        is_event = progress.stage != self._stage or progress.figures
        if is_event or moment - self._sent_at >= _UPDATE_SECONDS:
            self._stage, self._sent_at = progress.stage, moment
            self._send(replace(progress, figures=dict(progress.figures)))

    def finish(self, outcome: Outcome) -> None:
        self._send(outcome)

    def _send(self, message: Progress | Outcome) -> None:
        self._pipe.write(MESSAGE.dump_json(message) + b"\n")
        self._pipe.flush()
