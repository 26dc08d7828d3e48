from dataclasses import asdict
from typing import Annotated

from fastapi import APIRouter, BackgroundTasks, Body, Query, Response
from fastapi.concurrency import run_in_threadpool

from fairhead.planning.checked import check_job
from fairhead.spec import AnySpec
from fairhead_api.dependencies import (
    BlobsDep,
    DatabaseDep,
    PollerDep,
    ProjectDep,
    PublisherDep,
    SettingsDep,
)
from fairhead_api.examples import JOB_EXAMPLES
from fairhead_api.json_body import JsonBody
from fairhead_api.paging import Page, Paging
from fairhead_api.polling import Poller
from fairhead_api.views import DryRun, Job
from fairhead_store import transitions
from fairhead_store.database import Database
from fairhead_store.erasure import erase_job
from fairhead_store.inputs import Inputs, find_inputs
from fairhead_store.records import find
from fairhead_store.submission import submit
from fairhead_store.tables import LIVE, JobRecord, Status

router = APIRouter(prefix="/v1/jobs", tags=["jobs"])

_CANCEL_SECONDS = 2


@router.post(
    "",
    status_code=202,
    response_model=None,
    responses={202: {"model": Job}, 200: {"model": DryRun, "description": "A dry run"}},
)
def create_job(
    spec: Annotated[AnySpec, Body(openapi_examples=JOB_EXAMPLES)],
    submitted: JsonBody,
    response: Response,
    afterwards: BackgroundTasks,
    database: DatabaseDep,
    blobs: BlobsDep,
    publisher: PublisherDep,
    settings: SettingsDep,
    project: ProjectDep,
    dry_run: Annotated[bool, Query(description="Only check, and count the rows.")] = False,
) -> Job | DryRun:
    """Checks the spec against its dataset, and queues the job."""
    with database.read() as session:
        inputs = find_inputs(session, spec, project)
    sources = Inputs.of(inputs).fetch(blobs, settings.limits)
    checked = check_job(spec, sources, with_preview=dry_run)
    resolved = checked.spec.model_dump(mode="json")
    if checked.preview:
        response.status_code = 200
        return DryRun(spec=resolved, warnings=list(checked.warnings), **dict(checked.preview))
    job = submit(
        database,
        submitted_spec=submitted,
        resolved_spec=resolved,
        warnings=[asdict(warning) for warning in checked.warnings],
        inputs=inputs,
        project=project,
    )
    afterwards.add_task(publisher.publish, job)
    response.headers["Location"] = f"{router.prefix}/{job.id}"
    return Job.of(job)


@router.get("")
def list_jobs(database: DatabaseDep, paging: Paging, status: Status | None = None) -> Page[Job]:
    conditions = [JobRecord.status == status] if status else []
    return paging.newest_first(database, JobRecord, Job.of, *conditions)


@router.get("/{job_id}")
async def get_job(
    job_id: str,
    database: DatabaseDep,
    poller: PollerDep,
    wait: Annotated[
        float, Query(ge=0, le=600, description="Answer when the job ends, or after these seconds.")
    ] = 0,
) -> Job:
    return await _wait_for_end(database, poller, job_id, wait)


@router.post("/{job_id}/cancel")
async def cancel_job(job_id: str, database: DatabaseDep, poller: PollerDep) -> Job:
    """Answers once the job has stopped, or after 2 s with `cancel_requested` set."""
    await run_in_threadpool(transitions.cancel, database, job_id)
    return await _wait_for_end(database, poller, job_id, _CANCEL_SECONDS)


@router.delete("/{job_id}", status_code=204)
def delete_job(job_id: str, database: DatabaseDep, blobs: BlobsDep) -> None:
    """Erases a finished job with its events, report and predictions. Its model stays."""
    erase_job(database, blobs, job_id)


async def _wait_for_end(database: Database, poller: Poller, job_id: str, seconds: float) -> Job:
    def look() -> Job:
        with database.read() as session:
            return Job.of(find(session, JobRecord, job_id))

    async for job in poller.watch(look, seconds):
        if job.status not in LIVE:
            break
    return job
