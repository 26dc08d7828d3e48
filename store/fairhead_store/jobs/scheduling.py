"""Adding a job to the queue, and choosing the next to run: highest priority, then oldest."""

from collections import Counter
from collections.abc import Sequence

from sqlalchemy import Select, func, select
from sqlalchemy.orm import Session

from fairhead_store.admission import DEFAULT_ADMISSION, Admission
from fairhead_store.database import Database, lock_project, now
from fairhead_store.database.records import find, new_id
from fairhead_store.database.tables import JobInput, JobRecord, Json, Resource, Status
from fairhead_store.jobs import transitions
from fairhead_store.jobs.transitions import Lease
from fairhead_store.settings import Settings

_CLAIM_LOCKS = 0xFA13


def submit(
    database: Database,
    *,
    submitted_spec: Json,
    resolved_spec: Json,
    warnings: list[Json],
    inputs: Sequence[Resource],
    admission: Admission = DEFAULT_ADMISSION,
) -> JobRecord:
    columns = resolved_spec.keys() & {"kind", "priority", "queue", "time_limit_seconds"}
    job = JobRecord(
        id=new_id("job"),
        submitted_spec=submitted_spec,
        resolved_spec=resolved_spec,
        warnings=warnings,
        **{name: resolved_spec[name] for name in columns},
    )
    with admission.adding(database, job) as session:
        for record in inputs:
            find(session, type(record), record.id, lock="shared")
        transitions.enqueue(session, job)
        for input_id in {record.id for record in inputs}:
            session.add(JobInput(job_id=job.id, input_id=input_id))
    return job


def claim_next(database: Database, settings: Settings, *, worker: str, queue: str) -> Lease | None:
    """None if no job is ready for a worker on this `queue`."""
    while True:
        # An idle worker only reads, so that on SQLite it keeps nobody waiting.
        with database.read() as session:
            if not session.scalar(_next_job(session, settings, queue)):
                return None
        with database.write() as session:
            job = session.scalar(
                _next_job(session, settings, queue).with_for_update(skip_locked=True)
            )
            if job is None:
                return None
            # A project's claims take turns, so that each one counts the jobs started before it.
            lock_project(session, _CLAIM_LOCKS, job.project)
            if job.project not in full_projects(session, settings):
                limit = settings.time_limit(job.time_limit_seconds)
                return transitions.start(session, job, worker, settings.lease_seconds, limit)


def full_projects(session: Session, settings: Settings) -> set[str]:
    """The projects that are at their limit of running jobs."""
    running = _running_jobs(session).items()
    return {name for name, count in running if count >= settings.limits_of(name).max_running_jobs}


def startable_jobs(session: Session, settings: Settings) -> Counter[str]:
    """By queue, how many jobs would start now if there were more workers."""
    running, startable = _running_jobs(session), Counter[str]()
    waiting = session.execute(
        select(JobRecord.project, JobRecord.queue, func.count())
        .where(JobRecord.status == Status.QUEUED, JobRecord.available_at <= now(session))
        .group_by(JobRecord.project, JobRecord.queue)
    )
    # Each queue is offered all of a project's room, so that one with no workers blocks no other.
    for project, queue, count in waiting:
        room = settings.limits_of(project).max_running_jobs - running.get(project, 0)
        startable[queue] += max(0, min(count, room))
    return startable


def _running_jobs(session: Session) -> dict[str, int]:
    counts = session.execute(
        select(JobRecord.project, func.count())
        .where(JobRecord.status == Status.RUNNING)
        .group_by(JobRecord.project)
    )
    return dict(counts.all())


def _next_job(session: Session, settings: Settings, queue: str) -> Select[JobRecord]:
    return (
        select(JobRecord)
        .where(
            JobRecord.status == Status.QUEUED,
            JobRecord.queue.in_(["any", queue]),
            JobRecord.available_at <= now(session),
            JobRecord.project.not_in(full_projects(session, settings)),
        )
        .order_by(JobRecord.priority.desc(), JobRecord.id)
        .limit(1)
    )
