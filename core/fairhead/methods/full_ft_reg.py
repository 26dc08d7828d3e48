from typing import Literal

from fairhead.methods.grid import Layout, on_train, on_validation
from fairhead.methods.networks import PenalisedNetwork
from fairhead.population import Population


class FullFtReg(PenalisedNetwork):
    """The whole network under the notion's penalty. A large one overfits its fairness."""

    name: Literal["full_ft_reg"] = "full_ft_reg"
    rows: Literal["train", "validation"] = "train"
    """Those that pretraining used, or those that it held out."""

    def layout(self, population: Population, seed: int) -> Layout:
        return (on_train if self.rows == "train" else on_validation)(population, seed)

    @property
    def fold_count(self) -> int:
        return 1 if self.rows == "train" else 2
