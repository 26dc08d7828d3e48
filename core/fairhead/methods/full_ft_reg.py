from __future__ import annotations

from typing import TYPE_CHECKING, Literal

from fairhead.methods.grid import Layout, on_train, on_validation
from fairhead.methods.networks import PenalisedNetwork, network_on
from fairhead.population import Population

if TYPE_CHECKING:
    from fairhead.training.network import Network
    from fairhead.workbench import Trial


class FullFtReg(PenalisedNetwork):
    """The whole network under the notion's penalty. A large one overfits its fairness."""

    name: Literal["full_ft_reg"] = "full_ft_reg"
    rows: Literal["train", "validation"] = "train"
    """`train` takes the place of pretraining. `validation` follows it, on rows that it held out."""

    def layout(self, population: Population, seed: int) -> Layout:
        return (on_train if self.rows == "train" else on_validation)(population, seed)

    def start(self, trial: Trial) -> Network:
        bench = trial.bench
        if self.rows == "train":
            return network_on(trial, bench.initial)
        return network_on(trial, bench.backbone, bench.baseline.train_only)
