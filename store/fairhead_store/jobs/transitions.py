"""Every change of a job's status.

    queued -> running -> succeeded | failed | cancelled
    queued -> cancelled
    running -> queued, after a crash, an outage or an interruption

A worker's writes hold only while the job is running under its attempt number. A job may thus run
twice, but it commits once.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Literal

from sqlalchemy import select
from sqlalchemy.orm import Session

from fairhead.common.progress import Progress
from fairhead_store.blobs import paths
from fairhead_store.database import Database, counters, now
from fairhead_store.database.records import find, schedule_erasures
from fairhead_store.database.search import add_terms
from fairhead_store.database.tables import EventRecord, JobRecord, ModelRecord, Status
from fairhead_store.errors import ConflictError
from fairhead_store.jobs.outcomes import Crashed, Outcome, Postponed, Refused, Succeeded
from fairhead_store.webhooks.outbox import add_message

MAX_CRASHES = 3
_LONGEST_DELAY_SECONDS = 60
MAX_POSTPONEMENTS = 10

Order = Literal["continue", "cancel", "time_up", "lost"]


@dataclass(frozen=True)
class Lease:
    job_id: str
    attempt: int
    seconds: float
    time_limit: float


def enqueue(session: Session, job: JobRecord) -> None:
    """Adds a new job, in the caller's transaction."""
    moment = now(session)
    job.status, job.created_at, job.available_at = Status.QUEUED, moment, moment
    session.add(job)
    session.flush()
    _log(session, job, moment, "status", status=job.status)


def start(
    session: Session, job: JobRecord, worker: str, lease_seconds: float, time_limit: float
) -> Lease:
    """Begins an attempt at a queued job, which the caller has locked."""
    moment = now(session)
    job.status, job.worker, job.requeue_reason = Status.RUNNING, worker, None
    job.attempt += 1
    job.started_at = job.started_at or moment
    job.lease_expires_at = moment + timedelta(seconds=lease_seconds)
    _log(session, job, moment, "status", status=job.status)
    return Lease(job.id, job.attempt, lease_seconds, time_limit)


def heartbeat(database: Database, lease: Lease, updates: Sequence[Progress] = ()) -> Order:
    """Renews the lease, records progress, and tells the worker what to do."""
    with database.write() as session:
        job = _lock_attempt(session, lease)
        if job is None or job.status != Status.RUNNING:
            return "lost"
        moment = now(session)
        _renew(job, lease, moment)
        for progress in updates:
            _record(session, job, moment, progress)
        if job.cancel_requested:
            return "cancel"
        return "time_up" if job.seconds_run > lease.time_limit else "continue"


def finish(database: Database, lease: Lease, outcome: Outcome) -> bool:
    """Ends an attempt, and tells whether the job's results are this attempt's.

    Safe to repeat when the answer to the commit was lost.
    """
    with database.write() as session:
        job = _lock_attempt(session, lease)
        if job and job.status == Status.RUNNING:
            _settle(session, job, outcome)
        elif not job or job.status != Status.SUCCEEDED:
            # It may have stored its results after it lost its lease.
            schedule_erasures(session, *paths.attempt_prefixes(lease.job_id, lease.attempt))
        return job is not None and job.status == Status.SUCCEEDED


def cancel(database: Database, job_id: str) -> None:
    """Ends a queued job. A running one ends when its worker has stopped the training."""
    with database.write() as session:
        job = find(session, JobRecord, job_id, lock="exclusive")
        if job.status in (Status.SUCCEEDED, Status.FAILED):
            raise ConflictError(
                "job_finished",
                f"The job has already {job.status}.",
                hint="Only a queued or running job can be cancelled.",
            )
        job.cancel_requested = True
        if job.status == Status.QUEUED:
            _end(session, job, Status.CANCELLED)


def expire_leases(database: Database, before: datetime) -> list[str]:
    """Takes back the jobs of workers that have gone silent. Each counts as a crash."""
    with database.write() as session:
        jobs = session.scalars(
            select(JobRecord)
            .where(JobRecord.status == Status.RUNNING, JobRecord.lease_expires_at < before)
            .with_for_update(skip_locked=True)
        ).all()
        for job in jobs:
            _settle(session, job, Crashed(cause=f"The worker {job.worker} stopped answering."))
        return [job.id for job in jobs]


def _lock_attempt(session: Session, lease: Lease) -> JobRecord | None:
    return session.scalar(
        select(JobRecord)
        .where(JobRecord.id == lease.job_id, JobRecord.attempt == lease.attempt)
        .with_for_update()
    )


def _renew(job: JobRecord, lease: Lease, moment: datetime) -> None:
    expiry = moment + timedelta(seconds=lease.seconds)
    elapsed = (expiry - (job.lease_expires_at or expiry)).total_seconds()
    # After a longer silence the training has been stopped.
    job.seconds_run += min(elapsed, lease.seconds)
    job.lease_expires_at = expiry


def _settle(session: Session, job: JobRecord, outcome: Outcome) -> None:
    if isinstance(outcome, Postponed) and job.postponements >= MAX_POSTPONEMENTS:
        outcome = outcome.refusal or outcome
    if job.cancel_requested:
        _end(session, job, Status.CANCELLED)
    elif isinstance(outcome, Succeeded):
        _keep_results(session, job, outcome)
        _end(session, job, Status.SUCCEEDED)
        counters.count_stages(session, outcome.report.get("timings", {}))
    elif isinstance(outcome, Refused):
        job.error = outcome.model_dump(exclude={"type"})
        _end(session, job, Status.FAILED)
    elif isinstance(outcome, Crashed):
        _count_crash(session, job, outcome.cause)
    elif isinstance(outcome, Postponed):
        job.postponements += 1
        delay = min(2 ** min(job.postponements, 10), _LONGEST_DELAY_SECONDS)
        _requeue(session, job, outcome.reason, delay_seconds=delay)
    else:
        _requeue(session, job, "The worker handed the job back.")
    if job.status == Status.QUEUED:
        counters.count(session, counters.RETRIES, outcome.type)
    if job.status != Status.SUCCEEDED:
        schedule_erasures(session, *paths.attempt_prefixes(job.id, job.attempt))


def _keep_results(session: Session, job: JobRecord, results: Succeeded) -> None:
    if results.model:
        model = ModelRecord(
            created_at=now(session),
            project=job.project,
            job_id=job.id,
            dataset_id=job.resolved_spec.get("dataset"),
            parent_id=job.resolved_spec.get("backbone", {}).get("model"),
            name=job.name,
            user_metadata=job.user_metadata,
            **results.model.model_dump(),
        )
        session.add(model)
        session.flush()
        add_terms(session, model)
        job.model_id = model.id
    job.report, job.predictions_key, job.fraction = results.report, results.predictions_key, 1.0
    job.verdict = (results.report.get("verdict") or {}).get("status")


def _count_crash(session: Session, job: JobRecord, cause: str) -> None:
    job.crashes += 1
    if job.crashes < MAX_CRASHES:
        _requeue(session, job, cause, delay_seconds=job.crashes)
        return
    job.error = {
        "code": "crashed",
        "detail": f"The job crashed {job.crashes} times. The last time: {cause}",
        "hint": "The worker's log has the details.",
    }
    _end(session, job, Status.FAILED)


def _requeue(session: Session, job: JobRecord, reason: str, delay_seconds: float = 0) -> None:
    moment = now(session)
    job.status, job.lease_expires_at = Status.QUEUED, None
    job.available_at, job.requeue_reason = moment + timedelta(seconds=delay_seconds), reason
    job.stage, job.fraction, job.seconds_left = None, 0.0, None
    _log(session, job, moment, "status", status=job.status, reason=reason)


def _end(session: Session, job: JobRecord, status: Status) -> None:
    moment = now(session)
    job.status, job.finished_at = status, moment
    job.lease_expires_at = job.seconds_left = None
    _log(session, job, moment, "status", status=status, reason=job.error and job.error["detail"])
    add_message(session, job, moment)
    counters.count(session, counters.ENDED, status)
    if job.error:
        counters.count(session, counters.FAILURES, job.error["code"])


def _record(session: Session, job: JobRecord, moment: datetime, progress: Progress) -> None:
    place = {"stage": progress.stage, "fraction": progress.fraction}
    if progress.stage != job.stage:
        _log(session, job, moment, "stage", **place)
    if progress.figures:
        _log(session, job, moment, "figures", **place, figures=dict(progress.figures))
    job.stage, job.fraction = progress.stage, progress.fraction
    job.seconds_left = progress.seconds_left


def _log(session: Session, job: JobRecord, moment: datetime, kind: str, **details: object) -> None:
    session.add(
        EventRecord(
            job_id=job.id, created_at=moment, attempt=job.attempt, type=kind, details=details
        )
    )
