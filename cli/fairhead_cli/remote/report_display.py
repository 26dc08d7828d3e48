"""Reports and dry runs, for people."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

from fairhead_cli.remote.terminal import say, show_table

if TYPE_CHECKING:
    from fairhead_client import DryRun, Metric, Report
    from fairhead_client.report import Evaluation, Section, Spread
    from fairhead_client.results import Notice

_ALWAYS = ("balanced_accuracy", "accuracy", "auc")


def show_report(report: "Report") -> None:
    if report.test:
        sides = _sides(report.test)
        rows = (
            [_title(name), *(_with_interval(side.metrics.get(name)) for side in sides.values())]
            for name in _headline_metrics(report)
        )
        show_table(["On test rows, with 95% intervals", *sides], rows)
    elif report.comparison:
        _show_comparison(report)
    else:
        say(f"Scored {report.rows['total']:,} rows.")
    if report.verdict:
        say(f"Verdict: {report.verdict.status}", style="bold")
        for check in report.verdict.checks:
            say(check.message)
    elif report.test:
        say("No verdict: the job has no budget and requires nothing.")
    show_warnings(report.warnings)


def show_dry_run(dry_run: "DryRun") -> None:
    counts = ", ".join(f"{count:,} {part}" for part, count in dry_run.rows.items() if count)
    say(f"The job can run. Rows: {counts}." if counts else "The job can run.")
    rows = [
        [
            ", ".join(f"{name}={value}" for name, value in group.key.items()),
            cell.label,
            f"{cell.rows:,}",
            f"{cell.test_rows:,}",
            "left out" if cell.left_out else "",
        ]
        for group in dry_run.groups
        for cell in group.cells
    ]
    if rows:
        show_table(["Group", "Label", "Rows", "Test rows", ""], rows)
    if budget := dry_run.smallest_confirmable_budget:
        value = "none" if budget.value is None else f"{budget.value:g}"
        say(f"Smallest confirmable budget: {value}. {budget.assumption or budget.reason}")
    show_warnings(dry_run.warnings)


def show_warnings(warnings: "Iterable[Notice]") -> None:
    for warning in warnings:
        say(f"Warning: {warning.message}")


def _sides(test: "Section") -> "dict[str, Evaluation]":
    if test.baseline is None:
        return {"Model": test.model}
    if test.original:
        return {"Before": test.original, "Refitted plainly": test.baseline, "After": test.model}
    return {"Before": test.baseline, "After": test.model}


def _headline_metrics(report: "Report") -> list[str]:
    notion = report.provenance.get("spec", {}).get("fairness", {}).get("notion", "equalized_odds")
    judged = [check.metric for check in (report.verdict.checks if report.verdict else ())]
    return list(dict.fromkeys(filter(None, [_metric_of(notion), *_ALWAYS, *judged])))


def _show_comparison(report: "Report") -> None:
    for notion in dict.fromkeys(entry.notion for entry in report.comparison):
        names = list(filter(None, [_metric_of(notion), "balanced_accuracy", "auc", "af"]))
        rows = (
            [entry.label, *(_with_spread(entry.test[n]) for n in names), ", ".join(entry.warnings)]
            for entry in report.comparison
            if entry.notion == notion
        )
        say(f"{notion}, on test rows: mean and standard deviation over seeds")
        show_table(["Method", *map(_title, names), "Warnings"], rows)


def _metric_of(notion: str) -> str | None:
    from fairhead.notions import NOTIONS

    return NOTIONS[notion].metric if notion in NOTIONS else None


def _title(metric: str) -> str:
    return metric.upper() if metric in ("auc", "af") else metric.replace("_", " ").capitalize()


def _with_interval(metric: "Metric | None") -> str | None:
    if metric is None or metric.value is None:
        return metric.reason if metric else None
    if metric.low is None or metric.high is None:
        return f"{metric.value:.3f}"
    between = " to " if metric.low < 0 else "-"
    return f"{metric.value:.3f} ({metric.low:.3f}{between}{metric.high:.3f})"


def _with_spread(spread: "Spread") -> str | None:
    if spread.mean is None:
        return spread.reason
    return f"{spread.mean:.3f}" + ("" if spread.sd is None else f" ({spread.sd:.3f})")
