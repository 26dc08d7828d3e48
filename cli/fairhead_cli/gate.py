"""`--gate`: the verdict as the exit status."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Annotated, Any

import typer

from fairhead_cli.commands import ERROR, WrongCallError

if TYPE_CHECKING:
    from fairhead_client import Report

Gate = Annotated[
    bool,
    typer.Option("--gate", help="Exit with 0 for met, 3 for missed and 4 for inconclusive."),
]

_STATUSES = {"met": 0, "missed": 3, "inconclusive": 4}


def require_verdict(spec: Mapping[str, Any]) -> None:
    if (kind := spec.get("kind")) in ("compare", "predict"):
        raise WrongCallError(f"--gate has nothing to judge: a {kind} job has no verdict.")
    fairness = spec.get("fairness", {})
    if not (fairness.get("max_gap") or fairness.get("min_accuracy") or spec.get("require")):
        raise WrongCallError(
            "--gate has nothing to judge: the job needs --max-gap, --min-accuracy or --require."
        )


def exit_status(report: "Report") -> int:
    """Only `met` opens the gate: a verdict that is absent or unknown does not."""
    return _STATUSES.get(report.verdict.status, ERROR) if report.verdict else ERROR
