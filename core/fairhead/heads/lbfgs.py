"""L-BFGS for a stack of independent problems, whose losses are computed together.

SciPy and torch solve one problem at a time. Here each keeps its own history and step length, and
all of them share each pass over the rows.
"""

from collections import deque
from collections.abc import Callable

import numpy as np

from fairhead.common.arrays import Floats

Loss = Callable[[Floats], tuple[Floats, Floats]]
"""Takes points [problem, ...], and gives each one's loss and gradient."""
Scale = Callable[[Floats], Floats]

_HISTORY = 10
_SHORTEST_STEP = 1e-3


def minimise(loss: Loss, start: Floats, scale: Scale, iterations: int, tolerance: float) -> Floats:
    """`scale` is a symmetric linear map, under which the loss has a curvature of about 1.

    A problem is solved when its gradient, in those units, is shorter than `tolerance`. Each
    iteration computes the loss once. A step that does not lower it is shortened for the next.
    """

    def evaluate(steps: Floats) -> tuple[Floats, Floats]:
        values, slopes = loss(start + scale(steps.reshape(start.shape)))
        return values, scale(slopes).reshape(len(start), -1)

    points = np.zeros((len(start), start[0].size))
    values, slopes = evaluate(points)
    if not (np.isfinite(values).all() and np.isfinite(slopes).all()):
        raise FloatingPointError("the loss is not finite where the search starts")
    history: deque[tuple[Floats, Floats, Floats]] = deque(maxlen=_HISTORY)
    lengths, scales = np.ones((2, len(start), 1))
    for _ in range(iterations):
        is_open = (_dot(slopes, slopes) > tolerance**2) & (lengths > _SHORTEST_STEP)
        if not is_open.any():
            break
        steps = -_newton_direction(slopes, history, scales)
        steps *= is_open * lengths / np.sqrt(_dot(steps, steps)).clip(min=1)
        new_values, new_slopes = evaluate(points + steps)
        changes = np.nan_to_num(new_slopes - slopes, posinf=0, neginf=0)
        curvature = _dot(steps, changes)
        is_convex = curvature > 1e-14
        history.append((steps, changes, is_convex / np.where(is_convex, curvature, 1)))
        np.divide(curvature, _dot(changes, changes), out=scales, where=is_convex)
        fell = new_values < values
        points[fell] += steps[fell]
        values[fell], slopes[fell] = new_values[fell], new_slopes[fell]
        # Where the loss falls ever faster, the history cannot tell how far to go.
        scales[fell & ~is_convex[:, 0]] *= 2
        lengths = np.where(fell[:, None], (3 * lengths).clip(max=1), lengths / 3)
    return np.asarray(start + scale(points.reshape(start.shape)))


def _newton_direction(
    slopes: Floats, history: deque[tuple[Floats, Floats, Floats]], scales: Floats
) -> Floats:
    """The two-loop recursion."""
    direction, shares = slopes.copy(), []
    for step, change, inverse in reversed(history):
        shares.append(inverse * _dot(step, direction))
        direction -= shares[-1] * change
    direction *= scales
    for (step, change, inverse), share in zip(history, reversed(shares), strict=True):
        direction += (share - inverse * _dot(change, direction)) * step
    return direction


def _dot(first: Floats, second: Floats) -> Floats:
    return np.asarray(np.vecdot(first, second))[:, None]
