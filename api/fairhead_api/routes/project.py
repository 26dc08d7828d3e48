"""The caller's project, signing in to the console, and the workers that projects share."""

from datetime import datetime
from typing import Literal

from fastapi import APIRouter, Request, Response
from sqlalchemy import select

from fairhead_api.auth.authenticator import unauthorized
from fairhead_api.auth.middleware import COOKIE, SIGN_IN
from fairhead_api.dependencies import CallerDep, DatabaseDep, LimitsDep, ProjectDep
from fairhead_api.paging import Page, Paging
from fairhead_api.schemas import ResponseModel, columns_of
from fairhead_store.admission import count_jobs, stored_bytes
from fairhead_store.api_keys import SIGN_IN_PREFIX, SIGN_IN_SECONDS, sign_in, sign_out
from fairhead_store.database.tables import JobRecord, Status, WorkerRecord
from fairhead_store.jobs.workers import Device, live_workers
from fairhead_store.settings import ProjectLimits

router = APIRouter()


class Usage(ResponseModel):
    stored_bytes: int
    queued_jobs: int
    running_jobs: int


class Project(ResponseModel):
    name: str
    read_only: bool
    """Whether the caller's key is."""
    usage: Usage
    limits: ProjectLimits


@router.get("/v1/project", tags=["project"])
def get_project(caller: CallerDep, limits: LimitsDep, database: DatabaseDep) -> Project:
    """The caller's project, with what it uses and what it may use."""
    with database.read() as session:
        usage = Usage(
            stored_bytes=stored_bytes(session, caller.project),
            queued_jobs=count_jobs(session, caller.project, Status.QUEUED),
            running_jobs=count_jobs(session, caller.project, Status.RUNNING),
        )
    return Project(name=caller.project, read_only=caller.read_only, usage=usage, limits=limits)


@router.post(SIGN_IN, status_code=204, tags=["console"])
def start_sign_in(
    caller: CallerDep, database: DatabaseDep, request: Request, response: Response
) -> None:
    """Trades a key for the console's cookie, which ends after 12 hours or with the key."""
    if caller.key_id is None or (caller.secret or "").startswith(SIGN_IN_PREFIX):
        raise unauthorized("missing_key", "Signing in takes an API key.")
    # Behind a proxy, only the browser knows whether it speaks TLS.
    is_secure = request.headers.get("origin", str(request.url)).startswith("https:")
    token = sign_in(database, caller.key_id)
    response.set_cookie(
        COOKIE, token, SIGN_IN_SECONDS, secure=is_secure, httponly=True, samesite="strict"
    )


@router.delete(SIGN_IN, status_code=204, tags=["console"])
def end_sign_in(caller: CallerDep, database: DatabaseDep, response: Response) -> None:
    sign_out(database, caller.secret or "")
    response.delete_cookie(COOKIE)


class Worker(ResponseModel):
    id: str
    host: str
    version: str
    queue: str
    """`cpu` or `gpu`. It takes the jobs that ask for this queue or for `any`."""
    device: Device
    status: Literal["idle", "busy"]
    job: str | None
    """The id of the job that it runs, if that is one of your project's."""
    started_at: datetime


@router.get("/v1/workers", tags=["workers"])
def list_workers(database: DatabaseDep, paging: Paging, project: ProjectDep) -> Page[Worker]:
    """Lists the live workers, newest first. All projects share them."""
    columns = select(JobRecord.worker, JobRecord.id, JobRecord.project)
    with database.read() as session:
        alive = live_workers(session)
        running = session.execute(columns.filter_by(status=Status.RUNNING)).all()
    busy = {job.worker for job in running}
    own = {job.worker: job.id for job in running if job.project == project}
    views = []
    for worker in paging.fetch(alive, WorkerRecord.id):
        status: Literal["idle", "busy"] = "busy" if worker.id in busy else "idle"
        views.append(Worker(**columns_of(worker, Worker), status=status, job=own.get(worker.id)))
    return Page.of(views, paging.limit)
