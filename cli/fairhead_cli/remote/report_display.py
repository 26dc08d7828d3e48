"""Reports and dry runs, for people."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from fairhead.metrics.wording import (
    FOUR_FIFTHS,
    listed,
    luck_in_words,
    metric_of,
    name_of,
    number,
    title_of,
)
from fairhead_cli.remote.terminal import say, show_table

if TYPE_CHECKING:
    from fairhead_client import DryRun, Metric, Report
    from fairhead_client.results import Notice

_ALWAYS = ("balanced_accuracy", "accuracy", "auc")
_AT_POINT = ("selection_rate", "mean_cost")
_SELECTION = (
    "rows",
    "selected",
    "weight",
    "selected_weight",
    "selection_rate",
    "impact_ratio",
    "scoring_rate",
    "scoring_impact_ratio",
)


def show_report(report: "Report") -> None:
    from fairhead.report.schema import WORSE_ON_BOTH

    for harm in (each for each in report.warnings if each.code == WORSE_ON_BOTH):
        say(harm.message, style="bold")
    if report.test:
        sides, checks = _sides(report.test), report.verdict.checks if report.verdict else []
        limits = {check.metric: check.max if check.min is None else check.min for check in checks}
        rows = (
            [
                title_of(name),
                *(
                    _with_interval(side.metrics.get(name), limits.get(name))
                    for side in sides.values()
                ),
            ]
            for name in _headline_metrics(report)
        )
        show_table(["On test rows, with 95% intervals", *sides], [*rows, *_point_rows(report)])
        if luck := report.test.model.luck:
            say(luck_in_words(luck.metric, luck.typical, luck.rare))
        if report.kind == "audit" and report.selection:
            _show_selection(report.selection)
        if report.proxies:
            _show_disclosure(report)
        if report.over:
            _show_periods(report.over, limits.get(report.over.metric))
        if report.input_drift:
            _show_drift(report.input_drift)
        if weight := report.provenance.get("spec", {}).get("sample_weight"):
            say(f"All rates are weighted by the column {weight}.")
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
    show_warnings(each for each in report.warnings if each.code != WORSE_ON_BOTH)


def show_dry_run(dry_run: "DryRun") -> None:
    counts = ", ".join(f"{count:,} {part}" for part, count in dry_run.rows.items() if count)
    say(f"The job can run. Rows: {counts}." if counts else "The job can run.")
    rows = [
        [
            _group_name(group.key),
            cell.label,
            f"{cell.rows:,}",
            f"{cell.test_rows:,}",
            "left out" if cell.left_out else "",
        ]
        for group in dry_run.groups
        for cell in group.cells
    ]
    if dry_run.groups and dry_run.spec.get("label") is None:
        show_table(["Group", "Rows"], ([_group_name(g.key), f"{g.rows:,}"] for g in dry_run.groups))
    elif rows:
        show_table(["Group", "Label", "Rows", "Test rows", ""], rows)
    if dry_run.periods:
        column = dry_run.spec["over"]["column"]
        show_table([column, "Rows"], ([each.name, f"{each.rows:,}"] for each in dry_run.periods))
    if budget := dry_run.smallest_confirmable_budget:
        value = "none" if budget.value is None else f"{budget.value:g}"
        say(f"Smallest confirmable budget: {value}. {budget.assumption or budget.reason}")
    show_warnings(dry_run.warnings)


def show_warnings(warnings: "Iterable[Notice]") -> None:
    for warning in warnings:
        say(f"Warning: {warning.message}")


def _sides(test: Any) -> dict[str, Any]:
    if test.baseline is None:
        return {"Model": test.model}
    if test.original:
        return {"Before": test.original, "Refitted plainly": test.baseline, "After": test.model}
    return {"Before": test.baseline, "After": test.model}


def _point_rows(report: "Report") -> Iterable[list[str | None]]:
    found = report.operating_point.test if report.operating_point else {}
    sides = [found[side] for side in ("original", "baseline", "model") if side in found]
    for name in _AT_POINT:
        if sides and getattr(sides[0], name):
            yield [title_of(name), *(_with_interval(getattr(side, name), None) for side in sides)]


def _headline_metrics(report: "Report") -> list[str]:
    spec = report.provenance.get("spec", {})
    notion = spec.get("fairness", {}).get("notion", "equalized_odds")
    usual = _ALWAYS if spec.get("label") is not None else ("impact_ratio",)
    judged = [check.metric for check in (report.verdict.checks if report.verdict else ())]
    return list(dict.fromkeys(filter(None, [metric_of(notion), *usual, *judged])))


def _show_selection(selection: dict[str, Any]) -> None:
    """The selection table of an audit, with the columns that this report has figures for."""

    def cell(group: dict[str, Any], name: str) -> str | None:
        found = group.get(name)
        if not isinstance(found, dict):
            return None if found is None else f"{found:,.10g}"
        limit = FOUR_FIFTHS if name.endswith("ratio") else None
        return None if found["value"] is None else number(found["value"], "plain", against=limit)

    groups = [group for grouping in selection["groupings"] for group in grouping["groups"]]
    names = [name for name in _SELECTION if any(cell(group, name) for group in groups)]
    rows = (
        [
            _group_name(group["key"]),
            *(cell(group, name) for name in names),
            "left out" if group["left_out"] else "",
        ]
        for group in groups
        if group["rows"]
    )
    show_table(["Group", *map(title_of, names), ""], rows)


def _show_disclosure(report: "Report") -> None:
    """How well the inputs reveal each group, and each group's calibration."""
    from fairhead.report.highlights import strongest_change, worst_calibrated

    def text(figure: Any) -> str | None:
        return None if figure["value"] is None else f"{figure['value']:.3f}"

    rows = [
        [
            _group_name(group["key"]),
            text(group["auc"]),
            text(strongest_change(group)["correlation"]),
            ", ".join(column["name"] for column in group["columns"][:3]),
        ]
        for group in report.proxies["groups"]
    ]
    if rows:
        titles = ["Group guessed from inputs", "AUC", "Correlation with score change", "Columns"]
        show_table(titles, rows)
    rows = [
        [
            _group_name(group["key"]),
            str(group["label"]),
            text(group["true_rate"]),
            *(f"{side['mean']:.3f}" for side in (group["baseline"], group["model"])),
        ]
        for group in worst_calibrated(report.calibration)
    ]
    mean = f"Mean {report.calibration['source']}"
    show_table(["Calibration", "Label", "True rate", f"{mean}, baseline", "Model"], rows)


def _show_periods(over: Any, limit: float | None) -> None:
    def notes(period: Any) -> str:
        found = [f"{name_of(metric)} beyond its limit" for metric in period.beyond]
        first = ["first"] * (period.name == over.first_beyond)
        return "; ".join([*first, *found, *["labels not mature"] * period.immature])

    rows = (
        [each.name, f"{each.rows:,}", _with_interval(each.metrics[over.metric], limit), notes(each)]
        for each in over.periods
    )
    show_table([over.column, "Rows", title_of(over.metric), ""], rows)
    say(over.message, style="bold" if over.breaches else "")


def _show_drift(drift: Any) -> None:
    named = [*((each.name, each) for each in drift.inputs), ("The model's score", drift.score)]
    rows = [
        [name, listed(["all rows"] * each.drifted + each.drifted_periods), each.message]
        for name, each in named
        if each and (each.drifted or each.drifted_periods)
    ]
    if rows:
        show_table(["Drifted from training", "In", "Largest change, over all rows"], rows)
    say(" ".join(filter(None, [drift.message, drift.notice])))


def _group_name(key: dict[str, str] | None) -> str:
    return ", ".join(f"{name}={value}" for name, value in key.items()) if key else "Unknown"


def _show_comparison(report: "Report") -> None:
    for notion in dict.fromkeys(entry.notion for entry in report.comparison):
        names = list(filter(None, [metric_of(notion), "balanced_accuracy", "auc", "af"]))
        names += [name for name in ("savings", *_AT_POINT) if name in report.comparison[0].test]
        rows = (
            [
                entry.label,
                *(_with_spread(entry.test[n]) for n in names),
                {True: "yes", False: "no"}.get(entry.keeps_budget),
                ", ".join(entry.warnings),
            ]
            for entry in report.comparison
            if entry.notion == notion
        )
        say(f"{notion}, on test rows: mean and standard deviation over seeds")
        show_table(["Method", *map(title_of, names), "Keeps the budget", "Warnings"], rows)
        for advice in report.recommendations or ():
            if advice["notion"] == notion:
                say(advice["rule"])
                say(advice["message"], style="bold")


def _with_interval(metric: "Metric | None", limit: float | None) -> str | None:
    """Adds digits where rounding would put the value on the `limit` that it is checked against."""
    if metric is None or metric.value is None:
        return metric.reason if metric else None
    value = number(metric.value, "plain", against=limit)
    if metric.low is None or metric.high is None:
        return value
    return f"{value} ({metric.low:.3f}{' to ' if metric.low < 0 else '-'}{metric.high:.3f})"


def _with_spread(spread: Any) -> str | None:
    if spread.mean is None:
        return str(spread.reason)
    return f"{spread.mean:.3f}" + ("" if spread.sd is None else f" ({spread.sd:.3f})")
