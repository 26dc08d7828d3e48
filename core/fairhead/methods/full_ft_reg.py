from typing import Literal

from fairhead.methods.grid import FitRows
from fairhead.methods.networks import PenalisedNetwork


class FullFtReg(PenalisedNetwork):
    """The whole network under the notion's penalty. A large one overfits its fairness."""

    name: Literal["full_ft_reg"] = "full_ft_reg"
    rows: Literal["train", "validation"] = "train"
    """Those that pretraining used, or those that it held out."""

    @property
    def fit_rows(self) -> FitRows:
        return self.rows
