"""The dry run's preview: the sizes of the cells, and the smallest budget they can confirm."""

import numpy as np

from fairhead.common.arrays import Floats
from fairhead.common.population import UNKNOWN, LabelValue, Part, Population
from fairhead.common.sampling import group_totals
from fairhead.common.schema import Schema
from fairhead.metrics.confusion import RateSet, families_of, rates_of
from fairhead.metrics.sample import Sample
from fairhead.metrics.sample_size import confirmable_gap
from fairhead.metrics.wording import key_of, round_outward
from fairhead.notions import NOTIONS, Notion
from fairhead.planning.periods import Periods
from fairhead.report.sections import count_parts, small_cells
from fairhead.spec import AuditSpec, JudgedSpec

ASSUMED_RATE = 0.8
POWER = 0.8


class CellCount(Schema):
    label: LabelValue
    rows: int
    test_rows: int
    left_out: bool
    """Too small to enter constraints and headline gaps."""


class GroupCount(Schema):
    key: dict[str, str]
    rows: int
    cells: list[CellCount]


class ConfirmableBudget(Schema):
    value: float | None
    assumption: str | None = None
    reason: str | None = None
    """Why there is no value."""


class PeriodCount(Schema):
    name: str
    rows: int


class Preview(Schema):
    rows: dict[str, int]
    """The number of rows in all, and in each part of the split."""
    min_cell_rows: int
    groups: list[GroupCount]
    unknown_group_rows: int
    smallest_confirmable_budget: ConfirmableBudget
    periods: list[PeriodCount] | None = None
    """For an audit with `over`, the periods or sites in their order."""


def preview(spec: JudgedSpec, population: Population, periods: Periods | None = None) -> Preview:
    grouping, test = population.grouping, population.rows_in(Part.TEST)
    rows = group_totals(population, np.arange(len(population.labels)))
    test_rows, count = group_totals(population, test), len(grouping.keys)
    small = small_cells(grouping)
    # An audit counts unlabelled rows. A job that trains lists the rows that it can learn from.
    counted = population.labels != UNKNOWN
    if isinstance(spec, AuditSpec):
        counted[population.unlabelled_test] = True
    totals = np.bincount(grouping.pairs(np.flatnonzero(counted))[1], minlength=count + 1)
    groups = [
        GroupCount(
            key=key_of(grouping, group),
            rows=int(totals[group]),
            cells=[
                CellCount(
                    label=label,
                    rows=int(rows[group, index]),
                    test_rows=int(test_rows[group, index]),
                    left_out=bool(small[group, index]),
                )
                for index, label in enumerate(population.classes)
            ],
        )
        for group in range(count)
    ]
    return Preview(
        rows=count_parts(population.parts),
        min_cell_rows=int(grouping.judged.minimum),
        groups=groups,
        unknown_group_rows=int(totals[-1]),
        smallest_confirmable_budget=_confirmable(NOTIONS[spec.fairness.notion], population),
        periods=None if periods is None else _count_periods(periods, population),
    )


def _count_periods(periods: Periods, population: Population) -> list[PeriodCount]:
    codes = periods.codes[population.evaluated_rows]
    counts = np.bincount(codes[codes != UNKNOWN], minlength=len(periods.names)).tolist()
    return [PeriodCount(name=n, rows=rows) for n, rows in zip(periods.names, counts, strict=True)]


def _confirmable(notion: Notion, population: Population) -> ConfirmableBudget:
    def none(reason: str) -> ConfirmableBudget:
        return ConfirmableBudget(value=None, reason=reason)

    rates = rates_of(notion, len(population.classes), population.positive)
    if notion.form != "gap" or rates is None:
        return none(f"For {notion.name} it depends on the model, not only on the number of rows.")
    sizes = _compared_sizes(rates, population)
    if not sizes:
        return none("Fewer than two groups have enough rows to be compared.")
    if not all(rows.all() for rows in sizes):
        return none("A group that should be compared has no test rows to measure it on.")
    budget = confirmable_gap(sizes, ASSUMED_RATE, POWER)
    if budget >= 1:
        return none("The test rows are too few to confirm any budget.")
    alike = "" if population.clusters is None else " Rows of one cluster are taken to be alike."
    if population.weights is not None:
        alike += " Errors are taken to be as likely in heavy rows as in light ones."
    if population.grouping.overlaps:
        alike += " Groups that share rows are taken to be independent, which is cautious."
    return ConfirmableBudget(
        value=round_outward(budget, upward=True),
        assumption=(
            f"A model with no true gap, whose compared rates are {ASSUMED_RATE:.0%} or "
            f"{1 - ASSUMED_RATE:.0%} in every group, would be confirmed within this budget about "
            f"{POWER:.0%} of the time. Rates nearer 50%, or any true gap, need a larger one.{alike}"
        ),
    )


def _compared_sizes(rates: RateSet, population: Population) -> list[Floats]:
    """The compared groups' effective rows, for each family and each rate's set of labels."""
    _, firsts = np.unique(rates.given, axis=0, return_index=True)
    distinct = RateSet.of([rates.rates[first] for first in firsts])
    grouping = population.grouping
    test = population.rows_in(Part.TEST) if rates.need_label else population.evaluated_rows
    sample = Sample.of(population, test).by(grouping, test)
    links, _ = sample.link(distinct, sample.labels)
    return [
        rows[mask]
        for rows, qualifying in zip(
            links.independent(), distinct.qualifying(grouping.judged), strict=True
        )
        for mask in qualifying & families_of(grouping)
        if mask.sum() >= 2
    ]
