"""Searches in a table's encoded inputs, where a numeric column's unit is its deviation.

A distance in logits shrinks when all logits do, which helps nobody. These do not.
"""

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

_PROJECTIONS = 40
_BISECTIONS = 20
_OVERSHOOT = 1.02
_MOMENTUM = 0.5
_LONGEST_STEP = 2.0
"""A ReLU network is only locally linear, and a nearly flat piece points absurdly far."""


def boundary_distances(network: nn.Module, inputs: Tensor, movable: Tensor) -> Tensor:
    """How far each row's `movable` inputs must go to change its prediction; NaN if none was found.

    Walks to the nearest linearised boundary until it crosses, then bisects the straight line back.
    The result is an upper bound, and exact for a linear network with two classes.
    """
    with torch.no_grad():
        predicted = network(inputs).argmax(1)
    reached, crossed = inputs.clone(), torch.zeros_like(predicted, dtype=torch.bool)
    directions = torch.zeros_like(inputs)
    for _ in range(_PROJECTIONS):
        (open_rows,) = (~crossed).nonzero(as_tuple=True)
        if not len(open_rows):
            break
        points = reached[open_rows].requires_grad_()
        first, second = network(points).topk(2).values.T
        (slopes,) = torch.autograd.grad((first - second).sum(), points)
        with torch.no_grad():
            # Some of the last direction is kept, or the walk would zigzag across a ReLU's crease.
            slopes = slopes * movable + _MOMENTUM * directions[open_rows]
            directions[open_rows] = slopes
            slopes = slopes * (1 - _MOMENTUM)
            lengths = slopes.norm(dim=1)
            steps = (_OVERSHOOT * (first - second) / lengths + 1e-4).clamp(max=_LONGEST_STEP)
            reached[open_rows] -= slopes * (steps / lengths).where(lengths > 0, 0.0)[:, None]
            crossed[open_rows] = network(reached[open_rows]).argmax(1) != predicted[open_rows]

    moves = reached - inputs
    near, far = inputs.new_zeros(len(inputs)), inputs.new_ones(len(inputs))
    with torch.no_grad():
        for _ in range(_BISECTIONS):
            middle = (near + far) / 2
            beyond = network(inputs + middle[:, None] * moves).argmax(1) != predicted
            near, far = near.where(beyond, middle), middle.where(beyond, far)
    distances: Tensor = far * moves.norm(dim=1)
    return distances.where(crossed, torch.nan)


def survives_attack(
    network: nn.Module, inputs: Tensor, labels: Tensor, movable: Tensor, size: float
) -> Tensor:
    """Whether each row is right, and still is after one signed-gradient step (FGSM) of `size`."""
    points = inputs.clone().requires_grad_()
    logits = network(points)
    (slopes,) = torch.autograd.grad(cross_entropy(logits, labels, reduction="sum"), points)
    with torch.no_grad():
        attacked: Tensor = network(inputs + size * slopes.sign() * movable)
    return attacked.argmax(1).eq(labels).logical_and(logits.argmax(1) == labels)
