"""The methods that a spec can name. Loads without torch."""

from typing import Literal

from fairhead.schema import Schema


class Fdr(Schema):
    name: Literal["fdr"] = "fdr"
    learning_rate: float | list[float] = [3e-4, 1e-3, 3e-3]
    epochs: int | list[int] = [500, 1000, 1500, 2000]
    alpha: float | list[float] = [0.5, 1, 2, 5, 10]

    def check(self, spec: object, notion: str, kind: str, class_count: int) -> None:
        """FDR serves every notion and kind of data."""


MethodSpec = Fdr
DEFAULT_METHOD = Fdr()
