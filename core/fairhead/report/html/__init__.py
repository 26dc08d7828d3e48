"""A report for the person who signs a model off. All of it is made from the report's JSON."""

from typing import Any

POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"
"""Even text that escaped its escaping could run nothing, and fetch nothing."""


def report_html(report: dict[str, Any]) -> str:
    """One self-contained page, for a `finetune`, `audit` or `compare` report."""
    # Matplotlib is slow to load, and a job needs only this package's words.
    from fairhead.report.html.page import render

    return render(report)
