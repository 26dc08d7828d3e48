"""The opening sentences: what was asked, what came of it, what it cost, and how sure that is."""

from collections.abc import Iterable, Iterator

from fairhead.common.schema import Metric
from fairhead.metrics.wording import (
    FOUR_FIFTHS,
    INTERVAL,
    amount,
    interval,
    luck_in_words,
    name_of,
    title_of,
    unit_of,
    unit_of_change,
    written,
    written_limit,
)
from fairhead.notions import NOTIONS
from fairhead.report.html.gaps import extremes
from fairhead.report.html.glossary import NOTION_TERMS
from fairhead.report.html.subject import decision_rule, labelling, operating_point, weighting
from fairhead.report.html.view import Json, ReportView, constrained, quoted
from fairhead.report.schema import WORSE_ON_BOTH

_VERDICTS = {
    "met": "The test rows confirm every check.",
    "missed": "At least one check is missed.",
    "inconclusive": "The test rows can neither confirm nor refute at least one check.",
}


def opening(view: ReportView) -> list[str]:
    """One string for each paragraph."""
    if view.report["kind"] == "compare":
        return list(_comparison(view))
    cost = _accuracy if view.labelled_rows else _impact_ratio
    harm = [each["message"] for each in view.report["warnings"] if each["code"] == WORSE_ON_BOTH]
    parts = (_request, _fairness, _periods, cost, _certainty)
    return [*harm, *filter(None, (_joined(part(view)) for part in parts))]


def attributes(spec: Json) -> str:
    return " and ".join(map(quoted, constrained(spec)))


def _groups(view: ReportView) -> str:
    how = {"each": ", each attribute alone,", "both": ", each attribute alone and intersected,"}
    return f"groups by {attributes(view.spec)}{how.get(view.across, '')}"


def _joined(sentences: Iterable[str]) -> str:
    return " ".join(filter(None, sentences))


def _request(view: ReportView) -> Iterator[str]:
    spec, notion = view.spec, view.notion
    label = spec["label"] and quoted(spec["label"])
    if view.report["kind"] == "finetune":
        yield f"A model was trained to predict {label}."
    else:
        column = spec["prediction_column"]
        audited = f"The column {quoted(column)} was" if column else "A model's predictions were"
        yield f"{audited} audited{f' against {label}' if label else ', with no true label'}."
        yield decision_rule(view)
    demand = NOTION_TERMS[notion.name].demand
    demand = f"The {_groups(view)} should have {demand} ({notion.title.lower()})"
    if view.budget is None:
        yield f"{demand}. No budget was set."
    else:
        bound = "at least" if notion.sign > 0 else "a gap of at most"
        yield f"{demand}: {bound} {written_limit(notion.metric, view.budget)}."
    if view.evaluation().get("overlapping"):
        yield "A row counts in each of its groups, so their sizes add up to more than the rows."
    yield operating_point(view)
    yield weighting(view)


def _fairness(view: ReportView) -> Iterator[str]:
    name = view.notion.metric
    now, side = view.metric(name), next(iter(view.sides))
    yield (note := labelling(view))
    subject = f"{'The' if note else f'On {view.rows:,} test rows, the'} {name_of(name)}"
    if now["value"] is None:
        yield f"{subject} cannot be measured. {now['reason']}"
        return
    result = _with_interval(name, now, view.budget)
    if side == "model" or (before := view.metric(name, side)["value"]) is None:
        yield f"{subject} is {result}."
    else:
        when = _original_in_words(view) if side == "original" else "with no fairness constraint"
        yield f"{subject} was {written(name, before)} {when}, and is now {result}."
    if found := extremes(view, name):
        yield found.sentence
    if luck := view.evaluation().get("luck"):
        yield luck_in_words(name, luck["typical"], luck["rare"])


def _periods(view: ReportView) -> Iterator[str]:
    if over := view.report.get("over"):
        yield over["message"]


def _original_in_words(view: ReportView) -> str:
    if "operating_point" in view.report:
        return "in your own model at that operating point"
    return "in your own model as it came"


def _with_interval(name: str, figure: Metric, against: float | None = None) -> str:
    assert figure["value"] is not None
    value = written(name, figure["value"], against=against)
    return f"{value} ({INTERVAL}: {interval(figure, unit_of(name))})"


def _accuracy(view: ReportView) -> Iterator[str]:
    name = view.spec.get("objective", "balanced_accuracy")
    title, now = title_of(name), view.metric(name)
    if now["value"] is None:
        yield f"{title} cannot be measured. {now['reason']}"
    elif view.change is None:
        yield f"{title} is {_with_interval(name, now)}."
    else:
        before = view.metric(name, next(iter(view.sides)))["value"]
        change, unit = view.change["metrics"][name], unit_of_change(unit_of(name))
        assert before is not None
        assert change["value"] is not None
        yield (
            f"{title} went from {written(name, before)} to {written(name, now['value'])}, a change "
            f"of {amount(change['value'], unit, signed=True)} "
            f"({INTERVAL}: {interval(change, unit, signed=True)})."
        )
    if point := view.report.get("operating_point"):
        model, first = (point["test"][side] for side in ("model", next(iter(view.sides))))
        costs = [each.get("mean_cost", {"value": None})["value"] for each in (first, model)]
        if texts := [written("mean_cost", cost) for cost in costs if cost is not None]:
            yield "They are measured against giving everyone the same decision."
            yield f"The mean cost of errors went from {' to '.join(texts)} per row."
        rate = model["selection_rate"]
        yield f"The selection rate is {_with_interval('selection_rate', rate)}."


def _impact_ratio(view: ReportView) -> Iterator[str]:
    ratio = view.metric("impact_ratio")
    if ratio["value"] is not None:
        yield f"The lowest impact ratio is {_with_interval('impact_ratio', ratio, FOUR_FIFTHS)}."
    yield "Without labels, this report shows who was selected, but not whether that was right."


def _certainty(view: ReportView) -> Iterator[str]:
    verdict = view.report["verdict"]
    change = view.change["metrics"][view.notion.metric] if view.change else None
    if change and change["value"] is not None:
        least, most = sorted(view.notion.sign * end for end in (change["low"], change["high"]))
        if least > 0 or most < 0:
            outcome = "gain" if least > 0 else "loss"
            yield f"The {outcome} in fairness is larger than chance would explain."
        else:
            yield "These rows cannot tell the change in fairness from chance."
    yield _VERDICTS[verdict["status"]] if verdict else "There was no check to pass."


def _comparison(view: ReportView) -> Iterator[str]:
    spec, baseline = view.spec, "booster" if view.has_trees else "last layer"
    task = (
        f"Methods were compared at predicting {quoted(spec['label'])} fairly between the "
        f"{_groups(view).rstrip(',')}, on {view.rows:,} test rows. The baseline is a "
        f"{baseline} with no fairness constraint."
    )
    yield _joined([task, operating_point(view), weighting(view), labelling(view)])
    for each, _ in view.comparisons:
        yield f"{NOTIONS[each['notion']].title}. {each['rule']}"
        yield each["message"]
    seeds = spec["compare"]["seeds"]
    basis = f"are means over {seeds} seeds" if seeds > 1 else "come from one seed"
    yield (
        f"The figures {basis}, on one split. They carry no intervals, so none confirms a budget, "
        "and the best of several looks better than it is. Confirm it on new rows."
    )
