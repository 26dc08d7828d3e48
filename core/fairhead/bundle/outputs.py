"""Between Fairhead's head, with a row for each class, and a last layer as a team lays it out."""

from collections.abc import Sequence

import numpy as np

from fairhead.heads.linear import Head


def to_outputs(head: Head, outputs: Sequence[int]) -> Head:
    """The rows of these classes. A single output is the log odds of its class against the other."""
    weight, bias = head.weight[list(outputs)], head.bias[list(outputs)]
    if len(outputs) == 1:
        return Head(weight - head.weight[1 - outputs[0]], bias - head.bias[1 - outputs[0]])
    return Head(weight, bias)


def from_outputs(layer: Head, outputs: Sequence[int]) -> Head:
    count = max(len(outputs), 2)
    weight, bias = np.zeros((count, layer.weight.shape[1])), np.zeros(count)
    weight[list(outputs)], bias[list(outputs)] = layer.weight, layer.bias
    return Head(weight, bias)
