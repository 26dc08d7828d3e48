"""The opening sentences: what was asked, what came of it, what it cost, and how sure that is."""

from collections.abc import Iterable, Iterator

from fairhead.document.gaps import extremes
from fairhead.document.glossary import NOTION_TERMS
from fairhead.document.reading import Json, Reading, quoted
from fairhead.document.subject import decision_rule, labelling, weighting
from fairhead.notions import NOTIONS
from fairhead.report.wording import (
    INTERVAL,
    amount,
    interval,
    name_of,
    title_of,
    unit_of,
    unit_of_change,
    written,
    written_limit,
)

_VERDICTS = {
    "met": "The test rows confirm every check.",
    "missed": "At least one check is missed.",
    "inconclusive": "The test rows can neither confirm nor refute at least one check.",
}


def opening(reading: Reading) -> list[str]:
    """One string for each paragraph."""
    if reading.report["kind"] == "compare":
        return list(_comparison(reading))
    cost = _accuracy if reading.labelled_rows else _impact_ratio
    return [_joined(part(reading)) for part in (_request, _fairness, cost, _certainty)]


def attributes(spec: Json) -> str:
    columns = [{"column": each} if isinstance(each, str) else each for each in spec["sensitive"]]
    return " and ".join(quoted(c["column"]) for c in columns if c.get("constrain", True))


def _joined(sentences: Iterable[str]) -> str:
    return " ".join(filter(None, sentences))


def _request(reading: Reading) -> Iterator[str]:
    spec, notion = reading.spec, reading.notion
    label = spec["label"] and quoted(spec["label"])
    if reading.report["kind"] == "finetune":
        yield f"A model was trained to predict {label}."
    else:
        column = spec["prediction_column"]
        audited = f"The column {quoted(column)} was" if column else "A model's predictions were"
        yield f"{audited} audited{f' against {label}' if label else ', with no true label'}."
        yield decision_rule(reading)
    demand = NOTION_TERMS[notion.name].demand
    demand = f"The groups by {attributes(spec)} should have {demand} ({notion.title.lower()})"
    if reading.budget is None:
        yield f"{demand}. No budget was set."
    else:
        bound = "at least" if notion.sign > 0 else "a gap of at most"
        yield f"{demand}: {bound} {written_limit(notion.metric, reading.budget)}."
    yield weighting(reading)


def _fairness(reading: Reading) -> Iterator[str]:
    name = reading.notion.metric
    now, side = reading.metric(name), next(iter(reading.sides))
    yield (note := labelling(reading))
    subject = f"{'The' if note else f'On {reading.rows:,} test rows, the'} {name_of(name)}"
    if now["value"] is None:
        yield f"{subject} cannot be measured. {now['reason']}"
        return
    result = _with_interval(name, now, reading.budget)
    if side == "model" or (before := reading.metric(name, side)["value"]) is None:
        yield f"{subject} is {result}."
    else:
        when = "in the network as it came" if side == "original" else "with no fairness constraint"
        yield f"{subject} was {written(name, before)} {when}, and is now {result}."
    if found := extremes(reading, name):
        yield found.sentence


def _with_interval(name: str, figure: Json, against: float | None = None) -> str:
    value = written(name, figure["value"], against=against)
    return f"{value} ({INTERVAL}: {interval(figure, unit_of(name))})"


def _accuracy(reading: Reading) -> Iterator[str]:
    name = reading.spec.get("objective", "balanced_accuracy")
    title, now = title_of(name), reading.metric(name)
    if now["value"] is None:
        yield f"{title} cannot be measured. {now['reason']}"
    elif reading.change is None:
        yield f"{title} is {_with_interval(name, now)}."
    else:
        before = reading.metric(name, next(iter(reading.sides)))["value"]
        change, unit = reading.change["metrics"][name], unit_of_change(unit_of(name))
        yield (
            f"{title} went from {written(name, before)} to {written(name, now['value'])}, a change "
            f"of {amount(change['value'], unit, signed=True)} "
            f"({INTERVAL}: {interval(change, unit, signed=True)})."
        )


def _impact_ratio(reading: Reading) -> Iterator[str]:
    ratio = reading.metric("impact_ratio")
    if ratio["value"] is not None:
        yield f"The lowest impact ratio is {_with_interval('impact_ratio', ratio, 0.8)}."
    yield "Without labels, this report shows who was selected, but not whether that was right."


def _certainty(reading: Reading) -> Iterator[str]:
    verdict = reading.report["verdict"]
    change = reading.change and reading.change["metrics"][reading.notion.metric]
    if change and change["value"] is not None:
        least, most = sorted(reading.notion.sign * change[end] for end in ("low", "high"))
        if least > 0 or most < 0:
            outcome = "gain" if least > 0 else "loss"
            yield f"The {outcome} in fairness is larger than chance would explain."
        else:
            yield "These rows cannot tell the change in fairness from chance."
    yield _VERDICTS[verdict["status"]] if verdict else "There was no check to pass."


def _comparison(reading: Reading) -> Iterator[str]:
    spec = reading.spec
    task = (
        f"Methods were compared at predicting {quoted(spec['label'])} fairly between the groups by "
        f"{attributes(spec)}, on {reading.rows:,} test rows. The baseline is a "
        "last layer with no fairness constraint."
    )
    yield _joined([task, weighting(reading), labelling(reading)])
    for each, _ in reading.comparisons:
        yield f"{NOTIONS[each['notion']].title}. {each['rule']}"
        yield each["message"]
    seeds = spec["compare"]["seeds"]
    basis = f"are means over {seeds} seeds" if seeds > 1 else "come from one seed"
    yield (
        f"The figures {basis}, on one split. They carry no intervals, so none confirms a budget, "
        "and the best of several looks better than it is. Confirm it on new rows."
    )
