"""A `compare` job's report as Markdown, in the layout of Mao et al.'s tables."""

import re
from collections.abc import Iterable, Iterator
from itertools import product
from typing import Literal

from fairhead.metrics.wording import heading_of, number, unit_of, unit_of_change
from fairhead.notions import NOTIONS
from fairhead.report.html.subject import Fact, labelling, operating_point, subject, weighting
from fairhead.report.html.view import ReportView, budget_mark, notes_on, printable
from fairhead.report.schema import (
    ComparedMethod,
    Recommendation,
    Report,
)

_PARTS: tuple[Literal["fit", "test"], ...] = ("fit", "test")
_LEGEND = (
    "Mean ± standard deviation over seeds, all on one split. Fit rows are those that each method "
    "was fitted on. The spread leaves out the sampling error of the test rows, so no figure here "
    "confirms a budget."
)


def comparison_markdown(report: Report) -> str:
    view = ReportView(report)
    blocks = [fact_list(subject(view))]
    for recommendation, entries in view.comparisons:
        blocks += [
            f"## {NOTIONS[recommendation['notion']].title}",
            escaped(recommendation["rule"]),
            escaped(recommendation["message"]),
            "\n".join(_table(recommendation, entries, view.point_metric_names)),
        ]
    blocks.append(
        " ".join(
            filter(
                None,
                [
                    _LEGEND,
                    escaped(operating_point(view)),
                    escaped(weighting(view)),
                    labelling(view),
                ],
            )
        )
    )
    if warnings := [f"- {escaped(warning['message'])}" for warning in report["warnings"]]:
        blocks += ["## Warnings", "\n".join(warnings)]
    return "\n\n".join(blocks) + "\n"


def escaped(value: object) -> str:
    """Escapes text so that none of it is read as Markdown, HTML or mathematics.

    An underscore between letters or digits, as in an id, is not emphasis, so it is left alone.
    """
    special = r"[\\`*\[\]<>|$&#~]|(?<![^\W_])_|_(?![^\W_])"
    return re.sub(special, r"\\\g<0>", printable(value))


def fact_list(facts: Iterable[Fact]) -> str:
    return "\n".join(
        f"- {fact.title}: {escaped(fact.text)}"
        + (f". {fact.hash_name}: `{fact.hash}`" if fact.hash else "")
        for fact in facts
    )


def _table(
    recommendation: Recommendation, entries: list[ComparedMethod], at_point: list[str]
) -> Iterator[str]:
    metrics = (recommendation["objective"], "auc", recommendation["metric"])
    columns = [*product(metrics, _PARTS), *product(("af", *at_point), _PARTS[1:])]
    budget = [] if recommendation["budget"] is None else ["Budget"]
    headings = (f"{heading_of(metric)}, {part}" for metric, part in columns)
    yield _row("Method", "Seeds", *headings, *budget, "Notes")
    yield _row("---", *["---:"] * (len(columns) + 1), *["---"] * (len(budget) + 1))
    for entry in entries:
        yield _row(
            f"`{entry['label']}`",
            str(len(entry["runs"])),
            *(_cell(entry, metric, part, recommendation) for metric, part in columns),
            *(budget_mark(entry) for _ in budget),
            ", ".join(notes_on(entry, recommendation)),
        )


def _row(*cells: str) -> str:
    return f"| {' | '.join(cells)} |"


def _cell(
    entry: ComparedMethod, metric: str, part: Literal["fit", "test"], recommendation: Recommendation
) -> str:
    spread, unit = entry[part][metric], unit_of(metric)
    if spread["mean"] is None:
        return "not measured"
    budget = recommendation["budget"] if metric == recommendation["metric"] else None
    deviation = "" if spread["sd"] is None else f" ± {number(spread['sd'], unit_of_change(unit))}"
    return number(spread["mean"], unit, against=budget) + deviation
