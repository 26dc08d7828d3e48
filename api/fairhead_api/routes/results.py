from contextlib import suppress
from typing import cast

from anyio.to_thread import run_sync
from fastapi import APIRouter
from fastapi.responses import (
    HTMLResponse,
    JSONResponse,
    PlainTextResponse,
    Response,
    StreamingResponse,
)

from fairhead.report.html import POLICY, report_html
from fairhead.report.html.markdown import comparison_markdown
from fairhead.report.html.selection import selection_csv
from fairhead.report.schema import Report
from fairhead_api.dependencies import BlobsDep, DatabaseDep, TaskLimitsDep
from fairhead_api.http.bodies import attachment, download_openapi
from fairhead_store.blobs.base import Download
from fairhead_store.database import Database
from fairhead_store.database.records import find
from fairhead_store.database.tables import LIVE, JobRecord, Status
from fairhead_store.errors import ConflictError, RefusalError

router = APIRouter(prefix="/v1/jobs", tags=["results"])

_CSV = "text/csv"
_PAGE_POLICY = f"{POLICY}; frame-ancestors 'self'"


class MarkdownResponse(PlainTextResponse):
    media_type = "text/markdown"


@router.get("/{job_id}/report", response_model=Report)
def get_report(job_id: str, database: DatabaseDep) -> JSONResponse:
    # Passing it through the model would drop any field that this release does not know.
    return JSONResponse(_report_of(_succeeded_job(database, job_id)))


@router.get("/{job_id}/report.html", response_class=HTMLResponse)
async def get_report_page(
    job_id: str, database: DatabaseDep, task_limits: TaskLimitsDep
) -> HTMLResponse:
    """One self-contained file that prints well. A `predict` job has none."""
    job = await run_sync(_succeeded_job, database, job_id, "finetune", "audit", "compare")
    page = await run_sync(report_html, _report_of(job), limiter=task_limits.report_pages)
    return HTMLResponse(page, headers={"Content-Security-Policy": _PAGE_POLICY})


@router.get("/{job_id}/report.csv", response_class=Response, responses=download_openapi(_CSV))
def get_selection_table(job_id: str, database: DatabaseDep) -> Response:
    """Counts, selection rates and impact ratios by attribute and intersection."""
    content = selection_csv(_report_of(_succeeded_job(database, job_id, "finetune", "audit")))
    return attachment(Download(len(content), iter([content])), f"{job_id}-selection.csv", _CSV)


@router.get("/{job_id}/report.md", response_class=MarkdownResponse)
def get_comparison_table(job_id: str, database: DatabaseDep) -> str:
    """A `compare` job's report as Markdown tables."""
    job = _succeeded_job(database, job_id)
    if job.kind != "compare":
        detail = "Only a compare job has a report in Markdown."
        raise RefusalError(404, "not_a_comparison", detail, hint="Fetch /report for the JSON.")
    return comparison_markdown(_report_of(job))


@router.get(
    "/{job_id}/predictions", response_class=StreamingResponse, responses=download_openapi(_CSV)
)
def get_predictions(job_id: str, database: DatabaseDep, blobs: BlobsDep) -> StreamingResponse:
    """A line per row of the dataset: `row`, `split`, `prediction` and `score`."""
    job = _succeeded_job(database, job_id)
    if job.kind == "compare":
        detail = "A compare job keeps no model and no predictions."
        hint = "Run the method that you chose as a finetune job."
        raise RefusalError(404, "no_predictions", detail, hint=hint)
    if job.resolved_spec.get("prediction_column") is not None:
        detail = "An audit of a column makes no predictions."
        raise RefusalError(404, "no_predictions", detail, hint="They are that column.")
    if job.predictions_key is not None:
        # They may be erased at this very moment.
        with suppress(FileNotFoundError):
            return attachment(blobs.stream(job.predictions_key), f"{job.id}.csv", _CSV)
    detail = "The predictions were erased with their dataset."
    raise RefusalError(410, "predictions_erased", detail, hint="Upload it and run a new job.")


def _report_of(job: JobRecord) -> Report:
    return cast(Report, job.report or {})


def _succeeded_job(database: Database, job_id: str, *kinds: str) -> JobRecord:
    """Loads a job with its report. If `kinds` are given, it must be of one of them."""
    with database.read() as session:
        job = find(session, JobRecord, job_id)
        _ = job.report  # The column is deferred, and must be loaded before the session closes.
    if job.status in LIVE:
        hint = f"GET /v1/jobs/{job.id}?wait=60 waits for it."
        raise ConflictError("job_not_finished", f"The job is {job.status}.", hint=hint)
    if job.status != Status.SUCCEEDED:
        hint = f"GET /v1/jobs/{job.id} says why."
        raise ConflictError(f"job_{job.status}", "The job ended without results.", hint=hint)
    if kinds and job.kind not in kinds:
        detail = f"A {job.kind} job has no report in this form."
        raise RefusalError(404, "no_such_report", detail, hint="Fetch /report for the JSON.")
    return job
