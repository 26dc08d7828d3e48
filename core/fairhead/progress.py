"""How a running job tells its caller where it is."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Literal

Stage = Literal["prepare", "pretrain", "embed", "fit", "evaluate"]


@dataclass(frozen=True)
class Progress:
    stage: Stage
    fraction: float
    """Of the whole job. It never falls."""
    seconds_left: float | None = None
    """Of this stage, at its pace so far. Early stopping may end it sooner."""
    figures: Mapping[str, float] = field(default_factory=dict)
    """Finite figures worth keeping, such as an epoch's `epoch`, `loss` and `validation_loss`."""


OnProgress = Callable[[Progress], None]
"""Called many times a second. An exception raised in it stops the job."""
