"""The area under the ROC curve, from ranks."""

from dataclasses import dataclass

import numpy as np

from fairhead.common.arrays import Floats, Ints, Mask
from fairhead.metrics.intervals.margins import divide


def log_odds(logits: Floats) -> Floats:
    """Each class's log-odds, as [class, row]. Unlike the softmax, they do not saturate and tie."""
    logits = np.ascontiguousarray(logits.T, dtype=np.float64)
    if len(logits) == 2:
        return np.asarray(logits - logits[::-1])
    top = logits.argmax(axis=0), np.arange(logits.shape[1])
    below_top = logits - logits[top]
    below_top[top] = -np.inf
    runner_up = below_top.max(axis=0)
    # Summed in sorted order, so that rows whose logits are permutations of each other tie.
    rest = np.sort(np.exp(below_top - runner_up), axis=0).sum(axis=0)
    odds = below_top - np.log1p(np.maximum(rest * np.exp(runner_up) - np.exp(below_top), 0))
    odds[top] = -runner_up - np.log(rest)
    return np.asarray(odds)


@dataclass(frozen=True)
class Ranking:
    """One class's scores, sorted once for every grouping."""

    scores: Floats
    order: Ints

    @classmethod
    def of(cls, scores: Floats) -> "Ranking":
        return cls(scores, np.argsort(scores))

    def among(self, members: Mask) -> "Ranking":
        """Of some of the rows, without sorting again."""
        places = members.cumsum() - 1
        return Ranking(self.scores[members], places[self.order[members[self.order]]])

    def auc(
        self, is_positive: Mask, weights: Floats, groups: Ints, group_count: int
    ) -> tuple[Floats, Floats]:
        """The AUC within each group, and each row's influence on its group's (DeLong's)."""
        order = self.order
        if group_count > 1:  # a stable sort of narrow integers is a radix sort
            narrow = groups.astype(np.min_scalar_type(group_count))
            order = order[np.argsort(narrow[order], kind="stable")]
        scores, positive, group = self.scores[order], is_positive[order], groups[order]
        # All groups share one running sum, so weights are rescaled to keep small ones precise.
        cell, weight = 2 * group + positive, weights[order]
        weight = weight / divide(np.bincount(cell, weight), np.bincount(cell))[cell]
        starts = np.ones(len(order), dtype=bool)
        starts[1:] = (scores[1:] != scores[:-1]) | (group[1:] != group[:-1])
        tie, tie_group = starts.cumsum() - 1, group[starts]

        def below(members: Mask) -> tuple[Floats, Floats]:
            """For each tie, the share of its group's members that score lower; and the totals."""
            tied = np.bincount(tie, weight * members)
            totals = np.bincount(tie_group, tied, group_count).astype(np.float64)
            lower = tied.cumsum() - tied / 2 - (totals.cumsum() - totals)[tie_group]
            return lower / np.where(totals > 0, totals, 1)[tie_group], totals

        (negatives_below, negatives), (positives_below, positives) = map(
            below, (~positive, positive)
        )
        placement = np.where(positive, negatives_below[tie], 1 - positives_below[tie])
        defined = (positives > 0) & (negatives > 0)
        placed = np.bincount(group, weight * placement * positive, group_count)
        area = divide(placed, positives * defined)
        influence = np.empty(len(order))
        peers = np.where(positive, positives[group], negatives[group])
        influence[order] = weight * (placement - np.nan_to_num(area)[group]) / peers
        return np.clip(area, 0, 1), influence


def scored_classes(labels: Ints, class_count: int) -> list[int]:
    """The classes whose one-against-rest AUCs are averaged. With two, both AUCs are equal."""
    present = np.flatnonzero(np.bincount(labels, minlength=class_count)).tolist()
    return list(present[1:] if len(present) < 2 or class_count == 2 else present)
