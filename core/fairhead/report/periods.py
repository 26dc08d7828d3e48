"""An audit's `over` section: each period's figures, and in words what was found in them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import timedelta

import numpy as np

from fairhead.common.arrays import Mask
from fairhead.common.errors import Notice
from fairhead.common.population import UNKNOWN
from fairhead.metrics.evaluation import NEED_NO_LABEL, Evaluation
from fairhead.metrics.intervals.measure import Measure
from fairhead.metrics.wording import listed, name_of, written, written_limit
from fairhead.planning.periods import Periods
from fairhead.report.breaches import Finding, Watch
from fairhead.report.schema import Breach, Check, OverSection, Period
from fairhead.report.sections import luck_of, section

_LEAST_CHANCE = 1e-6
"""A period of one decision is pointed out if luck would give it less often than this."""


@dataclass(frozen=True)
class Timeline:
    """What an audit's periods add to its report."""

    section: OverSection
    warnings: list[Notice]
    checks: list[Check]
    miss_at: float


def timeline(watch: Watch) -> Timeline:
    periods, findings = watch.periods, watch.findings
    entries, lacking = [], []
    for place, name in enumerate(periods.names):
        found = watch.evaluate(place, place, with_views=True)
        entries.append(_entry(watch, place, found))
        if _lacks_group(watch, place, found[0]):
            lacking.append(name)
    judged = [each for each in findings if each.limit.noun == "budget"] or findings
    first = min((place for each in judged for place in each.alone), default=None)
    told = [_in_words(periods, each) for each in findings if each.run or each.alone]
    over: OverSection = {
        "column": periods.over.column,
        "every": periods.over.every,
        "ordered": periods.is_ordered,
        "metric": watch.whole.notion.metric,
        "undated_rows": int(np.count_nonzero(watch.codes == UNKNOWN)),
        "looks": periods.looks,
        "periods": entries,
        "first_beyond": periods.names[first] if first is not None and periods.is_ordered else None,
        "breaches": [b for each in findings for b in (each.run, *each.alone.values()) if b],
        "message": _message(watch, told),
    }
    checks: list[Check] = [{"kind": "period", "status": "missed", "message": m} for m in told]
    return Timeline(over, list(_warnings(watch, lacking)), checks, watch.miss_at)


def _entry(watch: Watch, place: int, found: list[Evaluation]) -> Period:
    beyond = [each.limit.metric for each in watch.findings if place in each.alone]
    starts = watch.periods.starts
    return {
        "name": watch.periods.names[place],
        "start": starts[place].isoformat() if starts else None,
        "end": (starts[place + 1] - timedelta(days=1)).isoformat() if starts else None,
        "rows": found[0].row_count,
        "labelled_rows": found[0].labelled_count,
        "immature": bool(watch.immature[place]),
        "beyond": list(dict.fromkeys(beyond)),
        **section(found, is_test=False)["model"],
        "luck": luck_of(found[0]),
    }


def _lacks_group(watch: Watch, place: int, found: Evaluation) -> bool:
    """Whether the gap leaves out a group that it compares over all rows."""
    name = found.notion.metric
    if not found.row_count or (watch.immature[place] and name not in NEED_NO_LABEL):
        return False
    own, overall = found.metrics[name], watch.whole.metrics[name]
    is_complete = isinstance(own, Measure) and own.complete
    return isinstance(overall, Measure) and overall.complete and not is_complete


def _in_words(periods: Periods, finding: Finding) -> str:
    limit, run, alone = finding.limit, finding.run, list(finding.alone.values())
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
        share = f"{len(alone)} of {len(periods.names)}"
        return f"At {share} sites the {name} is shown to be {past}: {sites}."
    sentences = []
    if run:
        sentences.append(
            f"From {run['first']} to {run['last']} taken together, the {name} is {past}: "
            f"{measured(run)}. No single {noun} shows that{' until later' if alone else ''}."
        )
    if alone:
        first, *later = alone
        sentences.append(
            f"The first {noun} whose {name} is shown to be {past} is {first['first']}: "
            f"{measured(first)}."
        )
        if later:
            also = (
                "So is" if len(later) == 1 else f"So are {len(later)} later {noun}s, the last being"
            )
            sentences.append(f"{also} {later[-1]['first']}.")
    return " ".join(sentences)


def _message(watch: Watch, findings: Sequence[str]) -> str:
    periods, limits = watch.periods, watch.limits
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
    if (count := watch.immature.sum()) and {each.metric for each in limits} - NEED_NO_LABEL:
        latest = f"{count} {noun}s" if count > 1 else noun
        unjudged = f" Figures that need labels are not yet judged in the latest {latest}."
    return f"{opening} {' '.join(findings) or none} {allowance}{unjudged}"


def _warnings(watch: Watch, lacking: Sequence[str]) -> Iterator[Notice]:
    periods, decisions = watch.periods, watch.decisions.sum(axis=2)
    noun, rows = periods.noun, decisions.sum(axis=1)

    def named(chosen: Mask) -> str:
        return listed([periods.names[place] for place in np.flatnonzero(chosen).tolist()], most=5)

    if not rows.all():
        yield Notice("empty_periods", f"These {noun}s have no rows: {named(rows == 0)}.")
    if lacking:
        yield Notice(
            "period_lacks_group",
            f"In these {noun}s, a compared group has no rows to measure the "
            f"{name_of(watch.whole.notion.metric)} on, so the true figure may be worse: "
            f"{listed(lacking, most=5)}.",
        )
    if watch.immature.any():
        reason = (
            "have markedly fewer labels than earlier ones. If those are final, set "
            "`over.immature_periods` to 0"
            if periods.over.immature_periods is None
            else "have labels that may still change"
        )
        first = periods.names[int(watch.immature.argmax())]
        yield Notice(
            "immature_labels",
            f"The {noun}s from {first} on {reason}. Their error rates are shown but not judged. "
            "The figures for all rows do use their labels.",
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
