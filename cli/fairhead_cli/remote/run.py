"""`fairhead run`: upload a file, run a job, and save the model and its report."""

import signal
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from fairhead.common.installation import is_full_install, needs_full_install
from fairhead_cli.remote.base import ERROR, Overwrite, ServiceFlags, UsageError, command
from fairhead_cli.remote.flags import JobFlags, ReadFlags
from fairhead_cli.remote.report_display import show_dry_run, show_report
from fairhead_cli.remote.saving import ModelFormat, ResultFolder
from fairhead_cli.remote.terminal import follow, show_json
from fairhead_cli.remote.tracking import MlflowFlag, TrackingFlags

if TYPE_CHECKING:
    from fairhead_client import Report

Gate = Annotated[
    bool,
    typer.Option("--gate", help="Exit with 0 for met, 3 for missed and 4 for inconclusive."),
]

_STATUSES = {"met": 0, "missed": 3, "inconclusive": 4}
app = typer.Typer()
Data = Annotated[
    str | None,
    typer.Argument(metavar="DATA", help="A table, an archive of images, or a dataset's id."),
]
DryRunFlag = Annotated[bool, typer.Option("--dry-run", help="Only check, and count the rows.")]


def require_verdict(spec: Mapping[str, Any]) -> None:
    if (kind := spec.get("kind")) in ("compare", "predict"):
        raise UsageError(f"--gate has nothing to judge: a {kind} job has no verdict.")
    fairness = spec.get("fairness", {})
    if not (fairness.get("max_gap") or fairness.get("min_accuracy") or spec.get("require")):
        raise UsageError(
            "--gate has nothing to judge: the job needs --max-gap, --min-accuracy or --require."
        )


def exit_status(report: "Report") -> int:
    """Only `met` opens the gate: a verdict that is absent or unknown does not."""
    return _STATUSES.get(report.verdict.status, ERROR) if report.verdict else ERROR


@app.command()
@command
def run(
    *,
    data: Data = None,
    out: Annotated[
        Path | None,
        typer.Option(file_okay=False, help="A folder. By default fairhead-results/<job id>."),
    ] = None,
    formats: Annotated[
        list[ModelFormat] | None, typer.Option("--format", help="Save the model in this form too.")
    ] = None,
    overwrite: Overwrite = False,
    gate: Gate = False,
    dry_run: DryRunFlag = False,
    flags: JobFlags,
    read: ReadFlags,
    mlflow: MlflowFlag = False,
    tracking: TrackingFlags,
    service: ServiceFlags,
) -> None:
    """Upload the data, run a job, print its report and save the results.

    With no --url, a temporary service does the work. Ctrl-C cancels the job.
    """
    from fairhead_cli.remote.submission import Submission, cancel
    from fairhead_cli.server.temporary import temporary_service

    if not (service.url or is_full_install()):
        missing = needs_full_install("A temporary service")
        raise UsageError(f"Give the --url of a service, or set FAIRHEAD_URL. {missing}")
    submission = Submission(data, flags, read, service)
    if gate and dry_run:
        raise UsageError("--gate has nothing to judge in a dry run.")
    if gate:
        require_verdict(submission.spec)
    if submission.ids and not service.url:
        raise UsageError(f"Give the --url of the service that holds {submission.ids[0]}.")
    destination = None if dry_run else ResultFolder(out, submission.kind, formats or [], overwrite)

    if mlflow := mlflow or tracking != TrackingFlags():
        if dry_run:
            raise UsageError("A dry run leaves nothing to log to MLflow.")
        tracking.check(submission.kind)

    with _interruptible(), service.client if service.url else temporary_service() as client:
        if destination is None:
            service.show(submission.dry_run(client), show_dry_run)
            return
        job = submission.create(client)
        try:
            job = follow(client, job)
        except KeyboardInterrupt:
            cancel(client, job)
            raise
        report = client.report(job)
        # First, because a closed stdout would end the command.
        files = destination.save(client, job, report)
        results: dict[str, Any] = {"job": job.as_dict(), "report": report.as_dict(), "files": files}
        status = exit_status(report) if gate else 0
        if mlflow:
            results["mlflow"] = tracking.log(client, job, passed=status == 0).as_dict()
    if service.json:
        show_json(results)
    else:
        show_report(report)
    raise typer.Exit(status)


@contextmanager
def _interruptible() -> Iterator[None]:
    """A scheduler's SIGTERM does what Ctrl-C does."""
    before = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, before)
