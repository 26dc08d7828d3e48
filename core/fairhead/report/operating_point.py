"""The `operating_point` section: what the test rows got at the threshold, and at other ones."""

from collections.abc import Iterator, Mapping

import numpy as np
from scipy.special import expit

from fairhead.bundle.predictions import log_odds
from fairhead.common.arrays import Floats
from fairhead.common.errors import Notice
from fairhead.common.population import Population
from fairhead.metrics.evaluation import Evaluation, evaluate
from fairhead.metrics.figures import figure
from fairhead.metrics.intervals.margins import ONE_SIDED, TWO_SIDED
from fairhead.metrics.intervals.measure import Measure, Undefined
from fairhead.metrics.thresholds import shifts_to_rates
from fairhead.metrics.wording import amount, limit
from fairhead.notions import NOTIONS
from fairhead.report.schema import AtThreshold, OperatingPoint
from fairhead.spec import JobSpec

_RATES = np.array([1, 2, *range(5, 100, 5), 98, 99]) / 100
_BEYOND_CHANCE = TWO_SIDED * 2**0.5 * 1.1
"""The threshold comes from a sample too, which may be no larger than the test part."""


def operating_point_section(
    spec: JobSpec, population: Population, logits: Mapping[str, Floats], original_shift: Floats
) -> OperatingPoint:
    """`logits` are each side's on the evaluated rows. The original's include `original_shift`."""
    rows, notion = population.evaluated_rows, NOTIONS[spec.fairness.notion]
    point, positive, favourable = spec.operating_point, population.positive, population.favourable
    assert point is not None
    assert positive is not None
    assert favourable is not None

    def at(side: str, shift: Floats) -> AtThreshold:
        ((found,),) = evaluate(
            population, rows, [logits[side] + shift], notion, [population.grouping]
        )
        whole_shift = shift + original_shift * (side == "original")
        figures = {name: figure(each) for name, each in point_figures(found).items()}
        entry: AtThreshold = {
            "threshold": float(expit(-log_odds(whole_shift[None], positive)[0])),
            "selection_rate": figures["selection_rate"],
            "fairness": figure(found.fairness(notion)),
        }
        if "mean_cost" in figures:
            entry["mean_cost"] = figures["mean_cost"]
        return entry

    def curve(side: str) -> list[AtThreshold]:
        shifts = shifts_to_rates(population, rows, logits[side], _RATES)
        distinct = np.unique(np.vstack([shifts, np.zeros(2)]), axis=0)
        return [at(side, shift) for shift in distinct]

    return {
        "asked": point.model_dump(exclude_none=True),
        "selected_class": population.classes[favourable],
        "metric": notion.metric,
        "test": {side: at(side, np.zeros(2)) for side in logits},
        "curves": {side: curve(side) for side in logits},
    }


def point_figures(model: Evaluation) -> dict[str, Measure | Undefined]:
    """The share of rows that get the favourable outcome and, given costs, the mean cost."""
    population = model.population
    if not population.has_operating_point or population.favourable is None:
        return {}
    rate = Measure(model.decided.overall.selection(population.favourable).only())
    cost = {} if population.error_costs is None else {"mean_cost": model.mean_cost}
    return {"selection_rate": rate, **cost}


def operating_point_warnings(model: Evaluation) -> Iterator[Notice]:
    asked, rate = model.population.selection_rate, point_figures(model).get("selection_rate")
    if (
        asked is not None
        and isinstance(rate, Measure)
        and not rate.bound(-_BEYOND_CHANCE) <= asked <= rate.bound(_BEYOND_CHANCE)
    ):
        cause = (
            "The threshold was set on rows with a label, and the rate counts the others too."
            if model.labelled_count < model.row_count
            else "Either many rows share one score, or the test rows are unlike those that the "
            "threshold was set on."
        )
        yield Notice(
            "selection_rate_missed",
            f"A selection rate of {limit(asked, 'percent')} was asked for, but the test rows got "
            f"{amount(rate.value, 'percent')}, which is more than chance explains. {cause}",
        )
    savings = model.metrics.get("savings")
    if isinstance(savings, Measure) and savings.bound(-ONE_SIDED) <= 0:
        yield Notice(
            "no_savings",
            "At these costs, the test rows do not show that the model is cheaper than giving "
            f"everyone the same decision: it saves {amount(savings.value, 'percent')}.",
        )
