"""How far rows lie from the decision boundary, in logits."""

import numpy as np

from fairhead.arrays import Floats


def margins(logits: Floats) -> Floats:
    """The largest logit minus the runner-up."""
    logits = logits.astype(np.float64, copy=False)
    if logits.shape[1] == 2:
        return np.abs(logits[:, 1] - logits[:, 0])
    ordered = np.partition(logits, -2, axis=1)
    return ordered[:, -1] - ordered[:, -2]


def shortfalls(logits: Floats, favourable: int) -> Floats:
    """The best other logit minus the favourable one, or 0 where the favourable one wins."""
    logits = logits.astype(np.float64, copy=False)
    best = np.maximum(logits[:, 0], logits[:, 1]) if logits.shape[1] == 2 else logits.max(axis=1)
    return np.asarray(best - logits[:, favourable])
