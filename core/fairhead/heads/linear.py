from dataclasses import dataclass

import numpy as np

from fairhead.arrays import Floats

_CHUNK_ROWS = 8192


@dataclass(frozen=True)
class Head:
    """A last layer, laid out as `torch.nn.Linear` is, in float32 as it is stored."""

    weight: Floats
    bias: Floats

    def __post_init__(self) -> None:
        # Rounded here, so that the head that is evaluated is the head that is shipped.
        object.__setattr__(self, "weight", np.ascontiguousarray(self.weight, dtype=np.float32))
        object.__setattr__(self, "bias", np.ascontiguousarray(self.bias, dtype=np.float32))

    def logits(self, features: Floats) -> Floats:
        """Summed in float64, so that a row's answer does not depend on the rows beside it."""
        weight = self.weight.T.astype(np.float64)
        logits = np.empty((len(features), len(self.bias)))
        for start in range(0, len(features), _CHUNK_ROWS):
            chunk = slice(start, start + _CHUNK_ROWS)
            logits[chunk] = features[chunk] @ weight + self.bias
        return logits
