"""`fairhead jobs`."""

from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from fairhead_cli.remote.base import Limit, Overwrite, ServiceFlags, command
from fairhead_cli.remote.flags import FilterFlags, JobFlags, ReadFlags
from fairhead_cli.remote.report_display import show_dry_run, show_report, show_warnings
from fairhead_cli.remote.run import Data, DryRunFlag, Gate, exit_status, require_verdict
from fairhead_cli.remote.saving import check_can_save
from fairhead_cli.remote.terminal import follow, local_time, say, show_json, show_list, show_naming
from fairhead_cli.remote.tracking import TrackingFlags

if TYPE_CHECKING:
    from fairhead_client import Event, Job

app = typer.Typer(help="Start and follow jobs, and fetch their results.", no_args_is_help=True)

JobId = Annotated[str, typer.Argument(metavar="ID")]


@app.command()
@command
def create(
    *,
    data: Data = None,
    dry_run: DryRunFlag = False,
    flags: JobFlags,
    read: ReadFlags,
    service: ServiceFlags,
) -> None:
    """Queue a job, and return at once."""
    from fairhead_cli.remote.submission import Submission

    submission = Submission(data, flags, read, service)
    if dry_run:
        service.show(submission.dry_run(service.client), show_dry_run)
    else:
        service.show(submission.create(service.client), _show)


@app.command("list")
@command
def list_jobs(
    *,
    status: Annotated[str | None, typer.Option(help="Such as running or failed.")] = None,
    limit: Limit = None,
    only: FilterFlags,
    service: ServiceFlags,
) -> None:
    """List the jobs, newest first."""
    found = service.client.jobs(status, **only.options())
    service.show_all(list(islice(found, limit)), _show_all)


@app.command()
@command
def get(job: JobId, service: ServiceFlags) -> None:
    """Show how a job stands."""
    service.show(service.client.job(job), _show)


@app.command()
@command
def wait(
    *,
    job: JobId,
    timeout: Annotated[float | None, typer.Option(min=0, help="In seconds.")] = None,
    gate: Gate = False,
    service: ServiceFlags,
) -> None:
    """Wait until a job has succeeded. Ctrl-C leaves it running."""
    if gate:
        require_verdict(service.client.job(job).spec)
    done = follow(service.client, job, timeout)
    status = exit_status(service.client.report(job)) if gate else 0
    service.show(done, _show)
    raise typer.Exit(status)


@app.command()
@command
def events(
    *,
    job: JobId,
    follow: Annotated[bool, typer.Option(help="Go on until the job ends.")] = True,
    service: ServiceFlags,
) -> None:
    """Print a job's stages and losses. With --json, each is a line of JSON."""
    for event in service.client.events(job, follow=follow):
        if service.json:
            show_json(event.as_dict(), indent=None)
        else:
            say(_describe(event))


@app.command()
@command
def cancel(job: JobId, service: ServiceFlags) -> None:
    """Stop a queued or running job."""
    service.show(service.client.cancel(job), _show)


@app.command()
@command
def report(
    *,
    job: JobId,
    gate: Gate = False,
    html: Annotated[Path | None, typer.Option(help="Save it to this file too, as a page.")] = None,
    overwrite: Overwrite = False,
    service: ServiceFlags,
) -> None:
    """Print a job's report."""
    if html:
        check_can_save(html, overwrite)
    if gate:
        require_verdict(service.client.job(job).spec)
    found = service.client.report(job)
    if html:
        say(f"Saved {service.client.download_report(job, html)}", stderr=True)
    service.show(found, show_report)
    raise typer.Exit(exit_status(found) if gate else 0)


@app.command()
@command
def predictions(
    *,
    job: JobId,
    out: Annotated[Path | None, typer.Option(help="A file. By default <ID>.csv.")] = None,
    overwrite: Overwrite = False,
    service: ServiceFlags,
) -> None:
    """Save a job's predictions as CSV."""
    path = out or Path(f"{job}.csv")
    check_can_save(path, overwrite)
    service.confirm("saved", service.client.download_predictions(job, path))


@app.command()
@command
def log(*, job: JobId, gate: Gate = False, tracking: TrackingFlags, service: ServiceFlags) -> None:
    """Log a finished job as an MLflow run."""
    spec = service.client.job(job).spec
    if gate:
        require_verdict(spec)
    tracking.check(spec["kind"])
    status = exit_status(service.client.report(job)) if gate else 0
    run = tracking.log(service.client, job, passed=status == 0)
    service.show(run, lambda run: say(run.model_uri or run.run_id))
    raise typer.Exit(status)


@app.command()
@command
def delete(job: JobId, service: ServiceFlags) -> None:
    """Erase a finished job with its events, report and predictions. Its model stays."""
    service.client.delete_job(job)
    service.confirm("deleted", job)


def _show_all(jobs: "list[Job]") -> None:
    rows = ([j.spec["kind"], _status_text(j), local_time(j.created_at)] for j in jobs)
    show_list(jobs, ["Kind", "Status", "Created"], rows)


def _show(job: "Job") -> None:
    say(f"{job.id}: {_status_text(job)}", style="bold")
    show_naming(job)
    say(f"Dataset: {job.spec['dataset']}")
    if job.model:
        say(f"Model: {job.model}")
    if job.waiting:
        say(job.waiting.message)
    if job.error:
        say(f"Cause: {job.error.detail} {job.error.hint or ''}".rstrip())
    show_warnings(job.warnings)


def _status_text(job: "Job") -> str:
    if job.status != "running":
        return job.status
    stage = "cancelling" if job.cancel_requested else job.progress.stage or "starting"
    return f"running ({stage}, {job.progress.fraction:.0%})"


def _describe(event: "Event") -> str:
    figures = (f"{name}={value:.4g}" for name, value in (event.figures or {}).items())
    words = [event.status or event.stage or event.type, event.reason, *figures]
    return " ".join([f"{event.created_at.astimezone():%H:%M:%S}", *filter(None, words)])
