"""`fairhead run`: from a file to a model and its report."""

import signal
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated

import typer

from fairhead_cli.commands import Overwrite, Service, WrongCallError, command
from fairhead_cli.flags import JobFlags, ReadFlags
from fairhead_cli.gate import Gate, exit_status, require_verdict
from fairhead_cli.progress import follow
from fairhead_cli.report_display import show_dry_run, show_report
from fairhead_cli.saving import Destination, Format
from fairhead_cli.terminal import show_json

app = typer.Typer()

Data = Annotated[
    str | None,
    typer.Argument(metavar="DATA", help="A table, an archive of images, or a dataset's id."),
]
DryRunFlag = Annotated[bool, typer.Option("--dry-run", help="Only check, and count the rows.")]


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
        list[Format] | None, typer.Option("--format", help="Save the model in this form too.")
    ] = None,
    overwrite: Overwrite = False,
    gate: Gate = False,
    dry_run: DryRunFlag = False,
    flags: JobFlags,
    read: ReadFlags,
    service: Service,
) -> None:
    """Upload the data, run a job, print its report and save the results.

    With no --url, a temporary service does the work. Ctrl-C cancels the job.
    """
    from fairhead_cli.submission import Submission, cancel
    from fairhead_cli.temporary import temporary_service

    submission = Submission(data, flags, read)
    if gate and dry_run:
        raise WrongCallError("--gate has nothing to judge in a dry run.")
    if gate:
        require_verdict(submission.spec)
    if submission.ids and not service.url:
        raise WrongCallError(f"Give the --url of the service that holds {submission.ids[0]}.")
    destination = None if dry_run else Destination(out, submission.kind, formats or [], overwrite)

    with _interruptible(), service.connect() if service.url else temporary_service() as client:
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
    if service.json:
        show_json({"job": job.as_dict(), "report": report.as_dict(), "files": files})
    else:
        show_report(report)
    raise typer.Exit(exit_status(report) if gate else 0)


@contextmanager
def _interruptible() -> Iterator[None]:
    """A scheduler's SIGTERM does what Ctrl-C does."""
    before = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, before)
