"""The `selection` section: who gets the favourable outcome, as a bias audit tabulates it."""

from collections.abc import Sequence
from dataclasses import replace

from fairhead.metrics.evaluation import NO_FAVOURABLE, Evaluation
from fairhead.metrics.groups import group_figures, impact_ratios
from fairhead.metrics.measure import Undefined
from fairhead.report.figures import Json, group_figure
from fairhead.report.wording import key_of


def selection(model: Sequence[Evaluation]) -> Json:
    """Each attribute alone, then their intersection."""
    population = model[0].population
    favourable = population.favourable
    # `positive` may be the outcome that people fear, for which a low rate would be no harm.
    favouring = replace(population, positive=favourable)
    ordered = sorted(model, key=lambda evaluation: len(evaluation.grouping.attributes))
    return {
        "class": None if favourable is None else population.classes[favourable],
        "groupings": [_grouping(replace(each, population=favouring)) for each in ordered],
    }


def _grouping(evaluation: Evaluation) -> Json:
    grouping, favourable = evaluation.grouping, evaluation.population.favourable
    counts, rates = evaluation.by_group.counts, group_figures(evaluation)["selection_rate"]
    figures = {
        "selection_rate": NO_FAVOURABLE if isinstance(rates, Undefined) else rates.intervals(),
        "impact_ratio": NO_FAVOURABLE if favourable is None else impact_ratios(evaluation),
    }
    unknown = len(grouping.keys)
    return {
        "attributes": list(grouping.attributes),
        "groups": [
            {
                "key": None if group == unknown else key_of(grouping, group),
                "rows": int(counts[group].sum()),
                "selected": None if favourable is None else int(counts[group, :, favourable].sum()),
                "left_out": group == unknown or not evaluation.large_groups[0, group],
                **{name: group_figure(each, group) for name, each in figures.items()},
            }
            for group in range(unknown + 1)
        ],
    }
