"""What each peer's search tries, and what it chose for each dataset."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from sklearn.model_selection import ParameterGrid

from benchmarks.boosters import contenders
from fairhead.common.arrays import Floats

Settings = dict[str, Any]
TUNING_SEEDS = (200, 201)


@dataclass(frozen=True)
class Contender:
    decide: Callable[..., Floats]
    searched: list[Settings] = field(default_factory=list)
    is_randomised: bool = False
    needs_group: bool = False


def _grid(**values: list[Any]) -> list[Settings]:
    return list(ParameterGrid(values))


CONTENDERS = {
    "fairhead-lightgbm": Contender(partial(contenders.fairhead, backbone="lightgbm")),
    "fairhead-mlp": Contender(partial(contenders.fairhead, backbone="mlp")),
    "lightgbm": Contender(contenders.unconstrained, _grid(num_leaves=[4, 10, 31])),
    "fairlearn": Contender(
        contenders.fairlearn,
        _grid(bound=[0.002, 0.01], num_leaves=[4, 10]) + _grid(bound=[0.04], num_leaves=[10]),
        is_randomised=True,
    ),
    "fairgbm": Contender(
        contenders.fair_gbm,
        _grid(balance=["threshold", "repeat"], step=[0.008, 0.02, 0.07], num_leaves=[6, 20]),
    ),
    "oxonfair": Contender(
        contenders.oxonfair,
        _grid(search=["fast", "hybrid"], bound=[0.005, 0.01, 0.02, 0.04, 0.08, 0.15]),
    ),
    "error-parity": Contender(
        contenders.error_parity,
        _grid(bound=[0.0, 0.01, 0.02, 0.05]),
        is_randomised=True,
        needs_group=True,
    ),
}
OURS = [name for name, contender in CONTENDERS.items() if not contender.searched]
PEERS = [name for name in CONTENDERS if name not in OURS]

# The best of each search by mean AF on the tuning seeds, as `--tune` prints it.
CHOSEN: dict[str, dict[str, Settings]] = {
    "lightgbm": {
        "adult": {"num_leaves": 10},
        "bank": {"num_leaves": 31},
        "meps": {"num_leaves": 10},
        "acs": {"num_leaves": 10},
    },
    "fairlearn": {
        "adult": {"bound": 0.002, "num_leaves": 10},
        "bank": {"bound": 0.002, "num_leaves": 4},
        "meps": {"bound": 0.002, "num_leaves": 10},
        "acs": {"bound": 0.002, "num_leaves": 10},
    },
    "fairgbm": {
        "adult": {"balance": "repeat", "num_leaves": 6, "step": 0.02},
        "bank": {"balance": "repeat", "num_leaves": 6, "step": 0.008},
        "meps": {"balance": "repeat", "num_leaves": 20, "step": 0.07},
        "acs": {"balance": "threshold", "num_leaves": 6, "step": 0.07},
    },
    "oxonfair": {
        "adult": {"search": "fast", "bound": 0.005},
        "bank": {"search": "fast", "bound": 0.08},
        "meps": {"search": "fast", "bound": 0.01},
        "acs": {"search": "fast", "bound": 0.02},
    },
    "error-parity": {
        "adult": {"bound": 0.0},
        "bank": {"bound": 0.0},
        "meps": {"bound": 0.01},
        "acs": {"bound": 0.01},
    },
}
