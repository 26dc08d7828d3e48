"""A linear last layer, and conversions to and from an uploaded network's order of outputs."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from fairhead.common.arrays import Floats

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

    def shifted(self, shift: Floats) -> "Head":
        """With `shift` added to each class's logit."""
        return Head(self.weight, self.bias + shift)

    def logits(self, features: Floats) -> Floats:
        """Computed in float64, so that a row's result does not depend on its batch."""
        weight = self.weight.T.astype(np.float64)
        logits = np.empty((len(features), len(self.bias)))
        for start in range(0, len(features), _CHUNK_ROWS):
            chunk = slice(start, start + _CHUNK_ROWS)
            logits[chunk] = features[chunk] @ weight + self.bias
        return logits


def to_outputs(head: Head, outputs: Sequence[int]) -> Head:
    """The head with only these classes, in this order. A single output gives its log odds."""
    weight, bias = head.weight[list(outputs)], head.bias[list(outputs)]
    if len(outputs) == 1:
        return Head(weight - head.weight[1 - outputs[0]], bias - head.bias[1 - outputs[0]])
    return Head(weight, bias)


def from_outputs(layer: Head, outputs: Sequence[int]) -> Head:
    count = max(len(outputs), 2)
    weight, bias = np.zeros((count, layer.weight.shape[1])), np.zeros(count)
    weight[list(outputs)], bias[list(outputs)] = layer.weight, layer.bias
    return Head(weight, bias)
