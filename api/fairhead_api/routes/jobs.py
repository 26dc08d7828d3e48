from dataclasses import asdict, dataclass
from functools import partial
from typing import Annotated, Literal

from fastapi import APIRouter, BackgroundTasks, Body, Depends, Query
from fastapi.concurrency import run_in_threadpool
from sqlalchemy import select

from fairhead.common.errors import InputError
from fairhead.pipeline.check import Checked, check_job
from fairhead.spec import AnySpec
from fairhead_api.dependencies import (
    BlobsDep,
    DatabaseDep,
    PollerDep,
    ProjectDep,
    PublisherDep,
    SettingsDep,
)
from fairhead_api.http.bodies import JsonBody
from fairhead_api.idempotency import CreatorDep
from fairhead_api.paging import Listing, Page
from fairhead_api.routes.job_examples import JOB_EXAMPLES
from fairhead_api.schemas import CheckedSpec, DryRun, Job, VerdictStatus
from fairhead_store.admission import Admission
from fairhead_store.database.records import ID_PATTERN, find_own, not_found_if_deleted
from fairhead_store.database.tables import LIVE, JobInput, JobRecord, Resource, Status
from fairhead_store.jobs import transitions
from fairhead_store.jobs.inputs import JobInputs, find_inputs
from fairhead_store.jobs.scheduling import submit
from fairhead_store.jobs.workers import QueueDiagnosis
from fairhead_store.maintenance.erasure import erase_job
from fairhead_store.webhooks.targets import allowed_url

router = APIRouter(prefix="/v1/jobs", tags=["jobs"])

_CANCEL_SECONDS = 2


@router.post(
    "",
    status_code=202,
    response_model=None,
    responses={
        202: {"model": Job},
        200: {"model": DryRun | CheckedSpec, "description": "A dry run"},
    },
)
def create_job(
    spec: Annotated[AnySpec, Body(openapi_examples=JOB_EXAMPLES)],
    submitted: JsonBody,
    creator: CreatorDep,
    afterwards: BackgroundTasks,
    database: DatabaseDep,
    blobs: BlobsDep,
    publisher: PublisherDep,
    settings: SettingsDep,
    dry_run: Annotated[bool, Query(description="Only check, and count the rows.")] = False,
) -> Job | CheckedSpec:
    """Checks the spec against its dataset, and queues the job."""

    def check() -> tuple[Checked, list[Resource]]:
        if spec.webhook is not None:
            allowed_url(spec.webhook, settings.webhook_hosts)
        _check_time_limit(spec.time_limit_seconds, settings.max_time_limit_seconds)
        with database.read() as session:
            inputs = find_inputs(session, spec, creator.project)
        with not_found_if_deleted(database, inputs):
            sources = JobInputs.of(inputs).fetch(blobs, settings.limits)
            return check_job(spec, sources, with_preview=dry_run), inputs

    def enqueue(admission: Admission) -> JobRecord:
        checked, inputs = check()
        job = submit(
            database,
            submitted_spec=submitted,
            resolved_spec=checked.spec.model_dump(mode="json"),
            warnings=[asdict(warning) for warning in checked.warnings],
            inputs=inputs,
            admission=admission,
        )
        afterwards.add_task(publisher.publish, job.id)
        return job

    if dry_run:
        creator.response.status_code = 200
        return _dry_run(check()[0])
    job = creator.create(JobRecord, submitted, enqueue)
    with database.read() as session:
        return Job.of(job, QueueDiagnosis(session, settings))


@router.get("")
def list_jobs(
    database: DatabaseDep,
    settings: SettingsDep,
    listing: Listing,
    status: Status | None = None,
    kind: Literal["finetune", "compare", "audit", "predict"] | None = None,
    verdict: VerdictStatus | None = None,
    dataset: Annotated[str | None, Query(pattern=ID_PATTERN, description="Read by it.")] = None,
) -> Page[Job]:
    """Newest first. Filter by metadata with `?metadata.KEY=VALUE`, once for each key."""
    wanted = {JobRecord.status: status, JobRecord.kind: kind, JobRecord.verdict: verdict}
    conditions = [column == value for column, value in wanted.items() if value]
    if dataset:
        conditions.append(JobRecord.id.in_(select(JobInput.job_id).filter_by(input_id=dataset)))
    with database.read() as session:
        view = partial(Job.of, diagnosis=QueueDiagnosis(session, settings))
        return listing.page(JobRecord, view, *conditions)


@dataclass(frozen=True)
class _JobWatcher:
    job_id: str
    database: DatabaseDep
    settings: SettingsDep
    poller: PollerDep
    project: ProjectDep

    async def wait_for_end(self, seconds: float) -> Job:
        async for job in self.poller.watch(self._read, seconds):
            if job.status not in LIVE:
                break
        return job

    def _read(self) -> Job:
        with self.database.read() as session:
            record = find_own(session, self.project, JobRecord, self.job_id)
            return Job.of(record, QueueDiagnosis(session, self.settings))


@router.get("/{job_id}")
async def get_job(
    watcher: Annotated[_JobWatcher, Depends()],
    wait: Annotated[
        float, Query(ge=0, le=600, description="Answer when the job ends, or after these seconds.")
    ] = 0,
) -> Job:
    return await watcher.wait_for_end(wait)


@router.post("/{job_id}/cancel")
async def cancel_job(watcher: Annotated[_JobWatcher, Depends()]) -> Job:
    """Answers once the job has stopped, or after 2 s with `cancel_requested` set."""
    await run_in_threadpool(transitions.cancel, watcher.database, watcher.job_id)
    return await watcher.wait_for_end(_CANCEL_SECONDS)


@router.delete("/{job_id}", status_code=204)
def delete_job(job_id: str, database: DatabaseDep, blobs: BlobsDep) -> None:
    """Erases a finished job with its events, report and predictions. Its model stays."""
    erase_job(database, blobs, job_id)


def _check_time_limit(asked: float | None, most: float) -> None:
    if asked and asked > most:
        raise InputError(
            "time_limit_too_long",
            f"A job may run for at most {most:,g} seconds.",
            field="time_limit_seconds",
            hint="The operator can raise FAIRHEAD_MAX_TIME_LIMIT_SECONDS.",
        )


def _dry_run(checked: Checked) -> CheckedSpec:
    spec, warnings = checked.spec.model_dump(mode="json"), list(checked.warnings)
    if checked.preview is None:
        return CheckedSpec(spec=spec, warnings=warnings)
    return DryRun(spec=spec, warnings=warnings, **dict(checked.preview))
