"""An audit's `over` section: each period's figures, and the periods that are beyond a limit.

A false alarm may come from a single period, from a run of periods pooled, or from all rows. The one
time in twenty that is allowed is shared out among these by Bonferroni's rule, which holds however
the looks depend on each other. `Periods.looks` includes those that later audits will take.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import timedelta
from functools import cached_property

import numpy as np

from fairhead.common.arrays import Floats, Ints, Mask
from fairhead.common.errors import Notice
from fairhead.common.population import UNKNOWN
from fairhead.metrics.evaluation import NEED_NO_LABEL, Evaluation, evaluate
from fairhead.metrics.intervals.margins import ONE_SIDED, TWO_SIDED, bonferroni, wilson
from fairhead.metrics.intervals.measure import Measure
from fairhead.metrics.wording import listed, name_of, written, written_limit
from fairhead.planning.periods import Periods
from fairhead.report.schema import Breach, Check, OverSection, Period
from fairhead.report.sections import section
from fairhead.report.verdict import Limit, is_beyond, limits_of
from fairhead.spec import AuditSpec

MATURE_SHARE = 0.9
"""A late period with less than this share of the labels that early ones had is immature."""
_TESTS_PER_RUN = 13
"""A row is pooled into at most this many runs of one length, which bounds the time they take."""
_LEAST_CHANCE = 1e-6


@dataclass(frozen=True)
class Timeline:
    """What an audit's periods add to its report."""

    section: OverSection
    warnings: list[Notice]
    checks: list[Check]
    miss_at: float
    """The quantile at which all rows together miss a limit."""


@dataclass(frozen=True, eq=False)
class _Audited:
    whole: Evaluation
    periods: Periods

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
        return evaluate(whole.population, rows, [logits], whole.notion, groupings, whole.withheld)[
            0
        ]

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
        is_late = np.logical_and.accumulate((is_short | ~labelled.any(axis=1))[::-1])[::-1]
        return np.asarray(is_late)

    def breach(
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

    def first_run(self, limit: Limit, before: int, z: float) -> Breach | None:
        """The earliest run of periods that is beyond the limit, if it ends before this one."""
        latest = len(self.periods.names) - 1
        for last in range(before):
            for length in self.periods.run_lengths:
                is_due = last % -(-length // _TESTS_PER_RUN) == 0 or last == latest
                if is_due and (first := last + 1 - length) >= 0:
                    (pooled,) = self.evaluate(first, last)
                    if found := self.breach(pooled, first, last, limit, z):
                        return found
        return None


def timeline(spec: AuditSpec, periods: Periods, whole: Evaluation) -> Timeline:
    """`whole` is the evaluation of all rows, by the constrained grouping."""
    audited, limits = _Audited(whole, periods), limits_of(spec)
    # Single periods get half of the false alarms, runs a quarter, and all rows a quarter.
    each, runs = max(len(limits), 1), max(len(periods.run_lengths), 1)
    alone_at = bonferroni(ONE_SIDED, 2 * each * periods.looks)
    pooled_at = bonferroni(ONE_SIDED, 4 * each * periods.looks * runs)
    miss_at = bonferroni(ONE_SIDED, 4 * each * (1 + periods.over.reruns))

    entries, lacking = [], []
    beyond: list[dict[int, Breach]] = [{} for _ in limits]
    for place in range(len(periods.names)):
        found = audited.evaluate(place, place, with_views=True)
        for limit, breaches in zip(limits, beyond, strict=True):
            if breach := audited.breach(found[0], place, place, limit, alone_at):
                breaches[place] = breach
        metrics = [breaches[place]["metric"] for breaches in beyond if place in breaches]
        entries.append(_entry(audited, place, found, list(dict.fromkeys(metrics))))
        if _lacks_group(audited, place, found[0]):
            lacking.append(periods.names[place])

    every_breach, findings = [], []
    for limit, breaches in zip(limits, beyond, strict=True):
        run = audited.first_run(limit, min(breaches, default=len(entries)), pooled_at)
        every_breach += [*filter(None, [run]), *breaches.values()]
        if run or breaches:
            findings.append(_finding(periods, limit, run, list(breaches.values())))
    judged = beyond[:1] if spec.fairness.budget is not None else beyond
    first = min((place for breaches in judged for place in breaches), default=None)
    over: OverSection = {
        "column": periods.over.column,
        "every": periods.over.every,
        "ordered": periods.is_ordered,
        "metric": whole.notion.metric,
        "undated_rows": int(np.count_nonzero(audited.codes == UNKNOWN)),
        "looks": periods.looks,
        "periods": entries,
        "first_beyond": periods.names[first] if first is not None and periods.is_ordered else None,
        "breaches": every_breach,
        "message": _message(audited, limits, findings),
    }
    checks: list[Check] = [{"kind": "period", "status": "missed", "message": m} for m in findings]
    return Timeline(over, list(_warnings(audited, lacking)), checks, miss_at)


def _entry(audited: _Audited, place: int, found: list[Evaluation], beyond: list[str]) -> Period:
    starts = audited.periods.starts
    return {
        "name": audited.periods.names[place],
        "start": starts[place].isoformat() if starts else None,
        "end": (starts[place + 1] - timedelta(days=1)).isoformat() if starts else None,
        "rows": found[0].row_count,
        "labelled_rows": found[0].labelled_count,
        "immature": bool(audited.immature[place]),
        "beyond": beyond,
        **section(found, is_test=False)["model"],
    }


def _lacks_group(audited: _Audited, place: int, found: Evaluation) -> bool:
    """Whether the gap leaves out a group that it compares over all rows."""
    name = found.notion.metric
    if not found.row_count or (audited.immature[place] and name not in NEED_NO_LABEL):
        return False
    own, overall = found.metrics[name], audited.whole.metrics[name]
    is_complete = isinstance(own, Measure) and own.complete
    return isinstance(overall, Measure) and overall.complete and not is_complete


def _finding(periods: Periods, limit: Limit, run: Breach | None, alone: Sequence[Breach]) -> str:
    name, noun, side = (
        name_of(limit.metric),
        periods.noun,
        "above" if limit.side == "max" else "below",
    )
    past = f"{side} the {limit.noun} of {written_limit(limit.metric, limit.value)}"

    def measured(breach: Breach) -> str:
        value = written(limit.metric, breach["value"], against=limit.value)
        return f"{value} on {breach['rows']:,} rows"

    if not periods.is_ordered:
        worst = sorted(alone, key=lambda breach: -abs(breach["value"] - limit.value))
        sites = listed([f"{each['first']} ({measured(each)})" for each in worst], most=5)
        return f"The {name} is {past} at {len(alone)} of {len(periods.names)} sites: {sites}."
    sentences = []
    if run:
        sentences.append(
            f"From {run['first']} to {run['last']} taken together, the {name} is {past}: "
            f"{measured(run)}. No single {noun} shows that{' until later' if alone else ''}."
        )
    if alone:
        first, *later = alone
        sentences.append(
            f"The first {noun} whose {name} is {past} is {first['first']}: {measured(first)}."
        )
        if later:
            also = (
                "So is" if len(later) == 1 else f"So are {len(later)} later {noun}s, the last being"
            )
            sentences.append(f"{also} {later[-1]['first']}.")
    return " ".join(sentences)


def _message(audited: _Audited, limits: Sequence[Limit], findings: Sequence[str]) -> str:
    periods = audited.periods
    names, noun, reruns = periods.names, periods.noun, periods.over.reruns
    span = f", from {names[0]} to {names[-1]}" if periods.is_ordered and names[1:] else ""
    opening = (
        f"By column {periods.over.column!r}, the rows fall in {len(names)} "
        f"{noun}{'s' if names[1:] else ''}{span}."
    )
    if not limits:
        return f"{opening} No budget was set, so no {noun} is judged."
    pooled = f", alone or pooled with the {noun}s before it" if periods.is_ordered else ""
    asked = "the budget" if [limit.noun for limit in limits] == ["budget"] else "a limit"
    none = (
        f"No {noun} is shown to be beyond {asked}{pooled}. That does not confirm that each is "
        "within it."
    )
    later = f", here and in {reruns} more audit{'s' if reruns > 1 else ''} within a year"
    allowance = f"This allows for looking at every {noun}{later if reruns else ''}."
    unjudged = ""
    if (count := audited.immature.sum()) and {each.metric for each in limits} - NEED_NO_LABEL:
        latest = f"{count} {noun}s" if count > 1 else noun
        unjudged = f" Figures that need labels are not yet judged in the latest {latest}."
    return f"{opening} {' '.join(findings) or none} {allowance}{unjudged}"


def _warnings(audited: _Audited, lacking: Sequence[str]) -> Iterator[Notice]:
    periods, decisions = audited.periods, audited.decisions.sum(axis=2)
    noun, rows = periods.noun, decisions.sum(axis=1)

    def named(chosen: Mask) -> str:
        return listed([periods.names[place] for place in np.flatnonzero(chosen)], most=5)

    if not rows.all():
        yield Notice("empty_periods", f"These {noun}s have no rows: {named(rows == 0)}.")
    if lacking:
        yield Notice(
            "period_lacks_group",
            f"In these {noun}s, a compared group has no rows to measure the "
            f"{name_of(audited.whole.notion.metric)} on, so the true figure may be worse: "
            f"{listed(lacking, most=5)}.",
        )
    if audited.immature.any():
        reason = (
            "have markedly fewer labels than earlier ones. If those are final, set "
            "`over.immature_periods` to 0"
            if periods.over.immature_periods is None
            else "have labels that may still change"
        )
        yield Notice(
            "immature_labels",
            f"The {noun}s from {periods.names[audited.immature.argmax()]} on {reason}. Their error "
            "rates are shown but not judged. The figures for all rows do use their labels.",
        )
    usual = decisions.sum(axis=0) / rows.sum()
    is_constant = ((decisions == rows[:, None]) & (usual ** rows[:, None] < _LEAST_CHANCE)).any(
        axis=1
    )
    if is_constant.any():
        yield Notice(
            "constant_period",
            f"In these {noun}s every row got the same decision, which leaves no gap to find: "
            f"{named(is_constant)}.",
        )
