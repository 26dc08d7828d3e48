"""How a running job tells its caller where it is."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import accumulate
from time import monotonic
from typing import Literal

Stage = Literal["prepare", "pretrain", "embed", "fit", "evaluate"]
History = list[dict[str, float]]
"""Each finished epoch's `epoch`, `loss` and, with early stopping, `validation_loss`."""


@dataclass(frozen=True)
class Progress:
    stage: Stage
    fraction: float
    """How much of the whole job is done. It never decreases."""
    seconds_left: float | None = None
    """The time left in this stage, at its pace so far. Early stopping may end it sooner."""
    figures: Mapping[str, float] = field(default_factory=dict)
    """Finite figures worth keeping, such as an epoch's `epoch`, `loss` and `validation_loss`."""


OnProgress = Callable[[Progress], None]
"""Called many times a second. An exception raised in it stops the job."""


@dataclass(frozen=True)
class ProgressReporter:
    """One piece of a stage's work. It reports how much of itself is done, from 0 to 1."""

    report: Callable[[float, Mapping[str, float]], None] = lambda done, figures: None
    start: float = 0.0
    length: float = 1.0

    def __call__(self, done: float, **figures: float) -> None:
        self.report(self.start + self.length * done, figures)

    def split(self, *weights: float) -> list["ProgressReporter"]:
        lengths = [self.length * weight / sum(weights) for weight in weights]
        starts = accumulate(lengths, initial=self.start)
        return [
            ProgressReporter(self.report, *piece) for piece in zip(starts, lengths, strict=False)
        ]

    def pieces(self, count: int) -> list["ProgressReporter"]:
        return self.split(*[1] * count)


class Stages:
    """Times a job's stages, and turns their reports into the job's progress."""

    def __init__(self, on_progress: OnProgress | None) -> None:
        self.timings: dict[Stage, float] = {}
        self._on_progress = on_progress or (lambda progress: None)
        self._fraction = 0.0

    @contextmanager
    def run(self, stage: Stage, until: float) -> Iterator[ProgressReporter]:
        """A stage that ends when the job is at the fraction `until`."""
        began, start = monotonic(), self._fraction

        def report(done: float, figures: Mapping[str, float]) -> None:
            self._fraction = max(self._fraction, start + (until - start) * min(done, 1.0))
            left = (monotonic() - began) * max(1 - done, 0.0) / done if done > 0 else None
            self._on_progress(Progress(stage, self._fraction, left, figures))

        progress = ProgressReporter(report)
        progress(0.0)
        yield progress
        progress(1.0)
        self.timings[stage] = round(monotonic() - began, 3)
