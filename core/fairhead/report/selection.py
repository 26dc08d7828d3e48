"""The `selection` section: who gets the favourable outcome, as a bias audit tabulates it.

It follows New York City's rule for Local Law 144 (6 RCNY 5-301): each attribute and their
intersection, the count of unknowns, and for scores the share above the median.
"""

from collections.abc import Sequence
from typing import Literal, cast

import numpy as np

from fairhead.common.arrays import Floats, Mask
from fairhead.metrics.evaluation import NO_FAVOURABLE, NO_ROWS, Evaluation, with_unknown
from fairhead.metrics.figures import GroupFigure, Intervals, group_figure, ratios_to_highest
from fairhead.metrics.intervals.measure import Undefined
from fairhead.metrics.intervals.table import shares
from fairhead.metrics.wording import key_of
from fairhead.report.schema import Selection, SelectionGroup, SelectionTable

_NO_SCORES = Undefined("It takes scores, and the column holds decisions.")


def selection(model: Sequence[Evaluation], scores: Floats | None) -> Selection:
    """`scores` are the positive class's, or with more than two classes the favourable one's."""
    population, decided = model[0].population, model[0].decided.overall
    favourable = population.favourable
    selected: Mask | Undefined = NO_FAVOURABLE
    scoring: Mask | Undefined = NO_FAVOURABLE if favourable is None else _NO_SCORES
    median = None
    side: Literal["above", "below"] | None = None
    if favourable is not None:
        selected = decided.outputs.predictions == favourable
    if favourable is not None and scores is not None and len(scores):
        # With a risk score, the low end is the one that people want.
        is_risk = len(population.classes) == 2 and favourable != population.positive
        scores = scores.astype(np.float64)
        median = _median(scores, decided.sample.links.weights)
        side, scoring = ("below", scores < median) if is_risk else ("above", scores > median)
    apart = [each for each in model if len(each.grouping.families) == 1]
    ordered = sorted(apart, key=lambda evaluation: len(evaluation.grouping.attributes))
    return {
        "class": None if favourable is None else population.classes[favourable],
        "median_score": median,
        "scoring_side": side,
        "groupings": [_grouping(each, selected, scoring) for each in ordered],
    }


def _median(scores: Floats, weights: Floats) -> float:
    # An infinite score still has a rank, but JSON cannot hold it.
    finite = np.nan_to_num(scores)
    lower, upper = (
        sign * np.quantile(sign * finite, 0.5, weights=weights, method="inverted_cdf")
        for sign in (1, -1)
    )
    return float(lower / 2 + upper / 2)


def _grouping(
    evaluation: Evaluation, selected: Mask | Undefined, scoring: Mask | Undefined
) -> SelectionTable:
    grouping, sample = evaluation.grouping, evaluation.decided.by_group.sample
    links, counted = sample.links, grouping.in_impact_ratio
    totals: dict[str, Floats | None] = {"rows": links.rows}
    weights: dict[str, Floats | None] = {"weight": links.total(sample.units.weights)}
    figures: dict[str, Intervals | Undefined] = {}
    for hits, count, rate, ratio in (
        (selected, "selected", "selection_rate", "impact_ratio"),
        (scoring, "scoring", "scoring_rate", "scoring_impact_ratio"),
    ):
        if isinstance(hits, Undefined):
            totals[count] = weights[f"{count}_weight"] = None
            figures[rate] = figures[ratio] = hits
            continue
        hits = hits[sample.places]
        table = shares(links, hits)
        totals[count] = links.total(hits)
        weights[f"{count}_weight"] = links.total(sample.units.weights * hits)
        figures[rate] = GroupFigure(table, NO_ROWS).intervals()
        figures[ratio] = ratios_to_highest(table, grouping)
    if evaluation.population.weights is None:
        weights = {}
    groups = [
        {
            "key": None if group == len(counted) else key_of(grouping, group),
            **{name: None if v is None else int(v[0, group]) for name, v in totals.items()},
            **{name: None if v is None else float(v[0, group]) for name, v in weights.items()},
            "left_out": not is_counted,
            **{name: group_figure(each, group) for name, each in figures.items()},
        }
        for group, is_counted in enumerate(with_unknown(counted)[0])
    ]
    return {"attributes": list(grouping.attributes), "groups": cast(list[SelectionGroup], groups)}
