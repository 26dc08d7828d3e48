"""Finds the periods of an audit that are beyond a limit, allowing for the many looks.

A false alarm may come from a single period, from a run of periods pooled, or from all rows. The one
time in twenty that is allowed is shared out among these by Bonferroni's rule, which holds however
the looks depend on each other. `Periods.looks` includes those that later audits will take.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fairhead.common.arrays import Floats, Ints, Mask
from fairhead.common.population import UNKNOWN
from fairhead.metrics.evaluation import NEED_NO_LABEL, Evaluation, evaluate
from fairhead.metrics.intervals.margins import ONE_SIDED, TWO_SIDED, bonferroni, wilson
from fairhead.metrics.intervals.measure import Measure
from fairhead.planning.periods import Periods
from fairhead.report.schema import Breach
from fairhead.report.verdict import Limit, is_beyond

MATURE_SHARE = 0.9
"""A late period with less than this share of the labels that early ones had is immature."""
_FEW_LABELS = 10
_SHARE_OF_SINGLE, _SHARE_OF_RUNS, _SHARE_OF_WHOLE = 0.5, 0.25, 0.25
_TESTS_PER_RUN = 13
"""A row is pooled into at most this many runs of one length, which bounds the time they take."""


@dataclass(frozen=True)
class Finding:
    limit: Limit
    run: Breach | None
    """The first run that is beyond the limit, if it ends before the first such period."""
    alone: dict[int, Breach]
    """The periods that are beyond the limit, by their place."""


@dataclass(frozen=True, eq=False)
class Watch:
    """Judges an audit's periods against its limits."""

    whole: Evaluation
    """Of all rows, by the constrained grouping."""
    periods: Periods
    limits: Sequence[Limit]

    @property
    def miss_at(self) -> float:
        """The quantile at which all rows together miss a limit."""
        return self._quantile(_SHARE_OF_WHOLE, 1 + self.periods.over.reruns)

    @cached_property
    def findings(self) -> list[Finding]:
        """One for each limit."""
        count, z = len(self.periods.names), self._quantile(_SHARE_OF_SINGLE, self.periods.looks)
        alone: list[dict[int, Breach]] = [{} for _ in self.limits]
        for place in range(count if self.limits else 0):
            (found,) = self.evaluate(place, place)
            for limit, breaches in zip(self.limits, alone, strict=True):
                if breach := self._breach(found, place, place, limit, z):
                    breaches[place] = breach
        return [
            Finding(limit, self._first_run(limit, min(breaches, default=count)), breaches)
            for limit, breaches in zip(self.limits, alone, strict=True)
        ]

    def _quantile(self, share: float, looks: int) -> float:
        return bonferroni(ONE_SIDED, math.ceil(max(len(self.limits), 1) * looks / share))

    @cached_property
    def codes(self) -> Ints:
        return self.periods.codes[self.whole.decided.rows]

    @cached_property
    def _sorted(self) -> tuple[Ints, Ints]:
        places = np.argsort(self.codes, kind="stable")
        return places, self.codes[places].searchsorted(np.arange(len(self.periods.names) + 1))

    def evaluate(self, first: int, last: int, *, with_views: bool = False) -> list[Evaluation]:
        """The rows from the period `first` to the period `last`."""
        whole, (places, starts) = self.whole, self._sorted
        places = places[starts[first] : starts[last + 1]]
        logits: Floats = whole.decided.overall.outputs.logits[places]
        groupings = None if with_views else [whole.grouping]
        rows = whole.decided.rows[places]
        found = evaluate(whole.population, rows, [logits], whole.notion, groupings, whole.withheld)
        return found[0]

    @cached_property
    def decisions(self) -> Ints:
        """Rows by [period, decision, whether they have a label]."""
        whole, dated = self.whole, self.codes != UNKNOWN
        shape = (len(self.periods.names), len(whole.population.classes), 2)
        has_label = whole.population.labels[whole.decided.rows] != UNKNOWN
        parts = (self.codes, whole.decided.overall.outputs.predictions, has_label.astype(np.intp))
        cells = np.ravel_multi_index([part[dated] for part in parts], shape)
        return np.bincount(cells, minlength=int(np.prod(shape))).reshape(shape)

    @cached_property
    def immature(self) -> Mask:
        """The latest periods, whose labels are not final."""
        count, given = len(self.periods.names), self.periods.over.immature_periods
        if not (self.periods.is_ordered and self.whole.labelled_count):
            return np.zeros(count, dtype=bool)
        if given is not None:
            return np.arange(count) >= count - given
        # Labels are expected by decision. Where only approved rows get one, fewer approvals must
        # not pass for late labels.
        rows, labelled = self.decisions.sum(axis=2), self.decisions[:, :, 1]
        early, sizes = slice(-(-count // 3)), rows.sum(axis=1).clip(1)
        expected = rows @ (labelled[early].sum(axis=0) / rows[early].sum(axis=0).clip(1)) / sizes
        shares = labelled.sum(axis=1) / sizes
        is_short = shares + wilson(shares, sizes * 1.0, TWO_SIDED) < MATURE_SHARE * expected
        # A period with a handful of labels does not show that they have caught up.
        enough = min(_FEW_LABELS, labelled[early].sum(axis=1).mean() / 2)
        is_usual = (shares >= MATURE_SHARE * expected) & (labelled.sum(axis=1) >= enough)
        is_late = np.logical_and.accumulate(~is_usual[::-1])[::-1]
        has_none = np.logical_and.accumulate((labelled.sum(axis=1) == 0)[::-1])[::-1]
        return np.asarray(np.logical_or.accumulate(is_late & is_short) | has_none)

    def _breach(
        self, found: Evaluation, first: int, last: int, limit: Limit, z: float
    ) -> Breach | None:
        if self.immature[last] and limit.metric not in NEED_NO_LABEL:
            return None
        measure = found.metric(limit.metric)
        if not (isinstance(measure, Measure) and is_beyond(measure, limit.side, limit.value, z)):
            return None
        names = self.periods.names
        breach: Breach = {
            "metric": limit.metric,
            "first": names[first],
            "last": names[last],
            "rows": found.row_count if limit.metric in NEED_NO_LABEL else found.labelled_count,
            "value": measure.value,
            "bound": measure.bound(-z if limit.side == "max" else z),
        }
        breach[limit.side] = limit.value
        return breach

    def _first_run(self, limit: Limit, before: int) -> Breach | None:
        """The earliest run of periods that is beyond the limit, if it ends before this one."""
        latest, lengths = len(self.periods.names) - 1, self.periods.run_lengths
        z = self._quantile(_SHARE_OF_RUNS, self.periods.looks * max(len(lengths), 1))
        for last in range(before):
            for length in lengths:
                is_due = last % -(-length // _TESTS_PER_RUN) == 0 or last == latest
                if is_due and (first := last + 1 - length) >= 0:
                    (pooled,) = self.evaluate(first, last)
                    if found := self._breach(pooled, first, last, limit, z):
                        return found
        return None
