"""A `compare` job's report as the tables of Mao et al."""

from typing import Any

from fairhead.notions import NOTIONS

_LEGEND = (
    "Mean ± standard deviation over seeds, all on one split. Fit rows are those that each method "
    "was fitted on. The spread leaves out the sampling error of the test rows."
)


def comparison_markdown(report: dict[str, Any]) -> str:
    entries, lines = report["comparison"], []
    for name in dict.fromkeys(entry["notion"] for entry in entries):
        metrics = ("balanced_accuracy", "auc", NOTIONS[name].metric)
        columns = [(metric, part) for metric in metrics for part in ("fit", "test")]
        columns.append(("af", "test"))
        lines += [
            f"## {name}",
            "",
            _row("Method", "Seeds", *(f"{metric}, {part}" for metric, part in columns), "Warnings"),
            _row("---", *["---:"] * (len(columns) + 1), "---"),
        ]
        for entry in entries:
            if entry["notion"] == name:
                cells = (_cell(entry[part][metric]) for metric, part in columns)
                label, warnings = f"`{entry['label']}`", ", ".join(entry["warnings"])
                lines.append(_row(label, str(len(entry["runs"])), *cells, warnings))
        lines.append("")
    weighted = " Rows are weighted by `sample_weight`." if report.get("sample_weight") else ""
    return "\n".join([*lines, _LEGEND + weighted, ""])


def _row(*cells: str) -> str:
    return f"| {' | '.join(cells)} |"


def _cell(spread: dict[str, Any]) -> str:
    if spread["mean"] is None:
        return "undefined"
    return f"{spread['mean']:.3f}" + ("" if spread["sd"] is None else f" ± {spread['sd']:.3f}")
