"""A report for the person who signs a model off. All of it is made from the report's JSON."""

from fairhead.report.schema import Report

POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"
"""The content security policy. Even if escaping failed, the page could run and fetch nothing."""


def report_html(report: Report) -> str:
    """Renders a report as a page for people to read.

    Args:
        report: The report of a `finetune`, `audit` or `compare` job, as a dict.

    Returns:
        One self-contained HTML document.

    Raises:
        InputError: The report is that of a `predict` job.
    """
    # Matplotlib is slow to load, and a running job imports this package only for the model card.
    from fairhead.report.html.page import render

    return render(report)
