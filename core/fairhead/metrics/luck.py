"""What a notion's metric would show by luck alone, if all groups had the same true rates."""

from dataclasses import dataclass

import numpy as np

from fairhead.common.arrays import Floats, Mask
from fairhead.common.population import count_cells
from fairhead.metrics.confusion import RateSet, rates_of
from fairhead.metrics.evaluation import Evaluation
from fairhead.metrics.intervals.contrasts import Contrasts
from fairhead.metrics.intervals.margins import divide
from fairhead.metrics.intervals.measure import Undefined

_DRAWS = (100, 2000)
_DRAWN_VALUES = 1_000_000
"""With many rates and groups there are fewer draws, within `_DRAWS`, to stay near this."""


@dataclass(frozen=True)
class Luck:
    typical: float
    """The median."""
    rare: float
    """Luck alone gives a worse figure one time in twenty."""


def luck(evaluation: Evaluation) -> Luck | None:
    """By seeded simulation, on as many rows as were measured. None if the metric is undefined."""
    notion, population = evaluation.notion, evaluation.population
    metric = evaluation.metrics[notion.metric]
    rates = rates_of(notion, len(population.classes), population.positive)
    if isinstance(metric, Undefined) or metric.contrasts is None or rates is None:
        return None
    contrasts, random = metric.contrasts, np.random.default_rng(0)
    if notion.form == "distance":
        drawn = [(contrasts.compared[0], _distances(contrasts, random))]
    else:
        drawn = _rates(evaluation, rates, contrasts, random)
    if notion.form == "floor":
        worst = np.min([values[:, compared].min(axis=1) for compared, values in drawn], axis=0)
        return Luck(*np.quantile(worst, [0.5, 0.05]).tolist())
    assert contrasts.families is not None
    ranges = [
        np.ptp(values[:, family], axis=1)
        for compared, values in drawn
        for family in compared & contrasts.families
        if family.any()
    ]
    return Luck(*np.quantile(np.max(ranges, axis=0), [0.5, 0.95]).tolist())


def _rates(
    evaluation: Evaluation, rates: RateSet, contrasts: Contrasts, random: np.random.Generator
) -> list[tuple[Mask, Floats]]:
    """For each rate, the groups that it compares, and its values as [draw, group].

    Hits are drawn for each atom, so groups that share rows share their luck.
    """
    table, grouping, tables = contrasts.table, evaluation.grouping, evaluation.tables_for(rates)
    links, sample = table.links, tables.overall.sample
    _, atoms, codes = np.unique(grouping.codes[tables.rows], return_index=True, return_inverse=True)
    by_atom = count_cells(codes, sample.labels, len(atoms), sample.class_count)
    members = np.pad(grouping.membership(tables.rows[atoms]), ((0, 0), (0, 1))).astype(np.float32)
    draws = int(np.clip(_DRAWN_VALUES // (len(rates.rates) * len(atoms)), *_DRAWS))

    # Uneven weights, and clusters of rows that go together, widen the noise.
    influence, scale = np.nan_to_num(table.influence), links.weight**2 * contrasts.compared
    together, apart = links.total_of_squares(influence), links.total(influence**2)
    clustering = np.nan_to_num(divide((together * scale).sum(1), (apart * scale).sum(1)), nan=1)
    widening = np.sqrt(divide(links.rows, links.effective) * clustering[:, None])

    drawn = []
    for rate in np.flatnonzero(contrasts.compared.any(axis=1)):
        compared, rows = contrasts.compared[rate], by_atom @ rates.given[rate]
        pooled = np.average(table.value[rate, compared], weights=links.weight[rate, compared])
        hits = random.binomial(rows, min(pooled, 1), (draws, len(rows))).astype(np.float32)
        noise = divide(hits @ members, links.rows[rate]) - pooled
        drawn.append((compared, np.clip(pooled + noise * widening[rate], 0, 1)))
    return drawn


def _distances(contrasts: Contrasts, random: np.random.Generator) -> Floats:
    """[draw, group]: normal noise of the size that each group's mean distance has."""
    table = contrasts.table
    count = table.value.shape[1]
    between = np.broadcast_to(table.correlation_between_groups(np.array([0])), (1, count, count))
    correlation = np.where(np.eye(count, dtype=bool), 1.0, np.nan_to_num(between[0]))
    noise = random.multivariate_normal(np.zeros(count), correlation, _DRAWS[1], method="eigh")
    return np.asarray(noise * np.sqrt(table.variance[0]))
