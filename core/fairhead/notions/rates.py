"""Rates: the shares of a group's confusion matrix that fairness notions compare."""

from dataclasses import dataclass

import numpy as np

from fairhead.common.arrays import Mask
from fairhead.common.population import CellSizes


@dataclass(frozen=True)
class Rate:
    """Among the rows whose label is in `given`, the share whose [label, prediction] is a hit."""

    given: Mask
    hits: Mask

    @property
    def needs_label(self) -> bool:
        return not (self.given.all() and (self.hits == self.hits[0]).all())

    def qualifying(self, sizes: CellSizes) -> Mask:
        """The groups in which this rate rests on enough rows to be compared.

        A rate over all labels includes a group's small cells. For example, a selection rate that
        left out the group's few positive rows would be biased.
        """
        if not self.needs_label:
            return sizes.decision_groups
        enough: Mask = sizes.rows[:, self.given].sum(axis=1) >= sizes.minimum
        return enough


def predicted_given(prediction: int, label: int, class_count: int) -> Rate:
    hits = np.zeros((class_count, class_count), dtype=bool)
    hits[label, prediction] = True
    return Rate(np.arange(class_count) == label, hits)


def recall(label: int, class_count: int) -> Rate:
    return predicted_given(label, label, class_count)


def selection(prediction: int, class_count: int) -> Rate:
    hits = np.zeros((class_count, class_count), dtype=bool)
    hits[:, prediction] = True
    return Rate(np.ones(class_count, dtype=bool), hits)


def accuracy(class_count: int) -> Rate:
    return Rate(np.ones(class_count, dtype=bool), np.eye(class_count, dtype=bool))
