"""The opening sentences: what was asked, what came of it, what it cost, and how sure that is."""

from collections.abc import Iterator

from fairhead.document.glossary import METRICS, NOTION_TERMS
from fairhead.document.reading import Json, Reading
from fairhead.notions import NOTIONS
from fairhead.report.wording import amount, interval, limit, unit_of_change

_VERDICTS = {
    "met": "The test rows confirm every check, each with 95% confidence.",
    "missed": "The model misses at least one check.",
    "inconclusive": "The test rows can neither confirm nor refute at least one check.",
}


def opening(reading: Reading) -> list[str]:
    if reading.report["kind"] == "compare":
        return list(_comparison(reading))
    return [_request(reading), _fairness(reading), _accuracy(reading), _certainty(reading)]


def attributes(spec: Json) -> str:
    columns = [{"column": each} if isinstance(each, str) else each for each in spec["sensitive"]]
    return " and ".join(f"“{c['column']}”" for c in columns if c.get("constrain", True))


def _request(reading: Reading) -> str:
    spec, term = reading.spec, NOTION_TERMS[reading.notion.name]
    if reading.report["kind"] == "finetune":
        task = f"A model was trained to predict “{spec['label']}”."
    elif spec["prediction_column"] is None:
        task = f"A stored model's predictions of “{spec['label']}” were audited."
    else:
        task = f"The column “{spec['prediction_column']}” was audited against “{spec['label']}”."
    demand = f"The groups by {attributes(spec)} should have {term.demand} ({term.title.lower()})"
    if reading.budget is None:
        return f"{task} {demand}. No budget was set."
    budget = limit(reading.budget, METRICS[reading.notion.metric].unit)
    bound = "at least" if reading.notion.sign > 0 else "a gap of at most"
    return f"{task} {demand}: {bound} {budget}."


def _fairness(reading: Reading) -> str:
    name, rows = reading.notion.metric, reading.report["test"]["rows"]
    term, now = METRICS[name], reading.metric(name)
    subject = f"On {rows:,} test rows, the {term.title.lower()}"
    if now["value"] is None:
        return f"{subject} cannot be measured. {now['reason']}"
    result = f"{amount(now['value'], term.unit)} (95% interval: {interval(now, term.unit)})"
    side = next(iter(reading.sides))
    if side == "model" or (before := reading.metric(name, side)["value"]) is None:
        return f"{subject} is {result}."
    when = "in the network as it came" if side == "original" else "with no fairness constraint"
    return f"{subject} was {amount(before, term.unit)} {when}, and is now {result}."


def _accuracy(reading: Reading) -> str:
    name = reading.spec.get("objective", "balanced_accuracy")
    term, now = METRICS[name], reading.metric(name)
    if now["value"] is None:
        return f"{term.title} cannot be measured. {now['reason']}"
    result = amount(now["value"], term.unit)
    if reading.change is None:
        return f"{term.title} is {result} ({interval(now, term.unit)})."
    before = amount(reading.metric(name, next(iter(reading.sides)))["value"], term.unit)
    change, unit = reading.change["metrics"][name], unit_of_change(term.unit)
    return (
        f"{term.title} went from {before} to {result}, a change of "
        f"{amount(change['value'], unit, signed=True)} ({interval(change, unit, signed=True)})."
    )


def _certainty(reading: Reading) -> str:
    sentences, verdict = [], reading.report["verdict"]
    change = reading.change and reading.change["metrics"][reading.notion.metric]
    if change and change["value"] is not None:
        least, most = sorted(reading.notion.sign * change[end] for end in ("low", "high"))
        if least > 0 or most < 0:
            outcome = "gain" if least > 0 else "loss"
            sentences.append(f"The {outcome} in fairness is larger than chance would explain.")
        else:
            sentences.append("These rows cannot tell the change in fairness from chance.")
    sentences.append(_VERDICTS[verdict["status"]] if verdict else "There was no check to pass.")
    return " ".join(sentences)


def _comparison(reading: Reading) -> Iterator[str]:
    spec, entries = reading.spec, reading.report["comparison"]
    yield (
        f"Methods were compared at predicting “{spec['label']}” fairly between the groups by "
        f"{attributes(spec)}, on {reading.report['rows']['test']:,} test rows."
    )
    for name in dict.fromkeys(entry["notion"] for entry in entries):
        plain, *methods = [entry for entry in entries if entry["notion"] == name]
        usable = [
            entry
            for entry in methods
            if entry["test"]["af"]["mean"] is not None
            and "nearly_constant" not in entry["warnings"]
        ]
        start = f"Under {NOTION_TERMS[name].title.lower()},"
        if not usable or plain["test"]["af"]["mean"] is None:
            yield f"{start} no method gave a model that can be ranked."
            continue
        best = max(usable, key=lambda entry: entry["test"]["af"]["mean"])
        moves = [
            f"{METRICS[metric].title.lower()} from "
            + " to ".join(
                amount(e["test"][metric]["mean"], METRICS[metric].unit) for e in (plain, best)
            )
            for metric in (NOTIONS[name].metric, "balanced_accuracy")
        ]
        yield f"{start} {best['label']} traded best: it took the {moves[0]}, and {moves[1]}."
    seeds = spec["compare"]["seeds"]
    basis = f"are means over {seeds} seeds" if seeds > 1 else "come from one seed"
    yield (
        f"The figures {basis}, on one split. They carry no intervals, "
        "and the best of several looks better than it is: confirm it on new rows."
    )
