from datetime import datetime
from typing import Literal

from fastapi import APIRouter
from sqlalchemy import select

from fairhead_api.dependencies import DatabaseDep, ProjectDep
from fairhead_api.paging import Page, Paging
from fairhead_api.schemas import View
from fairhead_store.database.tables import JobRecord, Status, WorkerRecord
from fairhead_store.jobs.workers import Device, live_workers

router = APIRouter(prefix="/v1/workers", tags=["workers"])


class Worker(View):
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


@router.get("")
def list_workers(database: DatabaseDep, paging: Paging, project: ProjectDep) -> Page[Worker]:
    """The workers that are alive, newest first. All projects share them."""
    with database.read() as session:
        query = live_workers(session).order_by(WorkerRecord.id.desc()).limit(paging.limit + 1)
        if paging.after:
            query = query.where(WorkerRecord.id < paging.after)
        workers = session.scalars(query).all()
        running = session.execute(
            select(JobRecord.worker, JobRecord.id, JobRecord.project).where(
                JobRecord.status == Status.RUNNING
            )
        ).all()
    busy = {job.worker for job in running}
    own = {job.worker: job.id for job in running if job.project == project}
    views = [
        Worker(
            id=worker.id,
            host=worker.host,
            version=worker.version,
            queue=worker.queue,
            device=Device(**worker.device),
            status="busy" if worker.id in busy else "idle",
            job=own.get(worker.id),
            started_at=worker.started_at,
        )
        for worker in workers
    ]
    return Page.of(views, paging.limit)
