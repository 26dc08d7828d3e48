"""A report for the person who signs a model off. All of it is made from the report's JSON."""

from typing import Any

POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"
"""Even text that escaped its escaping could run nothing, and fetch nothing."""


def report_html(report: dict[str, Any]) -> str:
    """Renders a report as a page for people to read.

    Args:
        report: The report of a `finetune`, `audit` or `compare` job, as a dict.

    Returns:
        One self-contained HTML document.

    Raises:
        InputError: The report is that of a `predict` job.
    """
    # Matplotlib is slow to load, and a job needs only this package's words.
    from fairhead.report.html.page import render

    return render(report)
