import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeVar

T = TypeVar("T")


@dataclass(frozen=True)
class Row:
    work: str
    baseline: str
    ours: str
    result: str
    target: str
    is_met: bool


def timed(work: Callable[[], T]) -> tuple[float, T]:
    began = time.perf_counter()
    result = work()
    return time.perf_counter() - began, result


def seconds(value: float) -> str:
    return f"{value:,.0f} s" if value >= 100 else f"{value:.3g} s"


def faster(
    work: str, plain: float, ours: float, times: float, afs: tuple[float, float] | None = None
) -> Row:
    """`afs` are the baseline's and ours, where speed must not cost quality."""
    result, target, is_met = (
        f"{plain / ours:,.1f} times faster",
        f"{times:g}",
        plain / ours >= times,
    )
    if afs:
        result += f"; AF {afs[1]:.4f} against {afs[0]:.4f}"
        target += "; AF within 0.005"
        is_met &= abs(afs[0] - afs[1]) <= 0.005
    return Row(work, seconds(plain), seconds(ours), result, target, is_met)
