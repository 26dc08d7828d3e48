"""Deleting records with their blobs.

The record goes first, so a failure in between leaves a stray file and never a broken record.
"""

from sqlalchemy import exists, select, update
from sqlalchemy.orm import Session

from fairhead_store import keys
from fairhead_store.blobs import Blobs
from fairhead_store.database import Database
from fairhead_store.records import ConflictError, find
from fairhead_store.tables import LIVE, DatasetRecord, JobInput, JobRecord, ModelRecord, Resource


def erase_dataset(database: Database, blobs: Blobs, dataset_id: str) -> None:
    """Takes all that was derived row by row with it. Reports and models stay."""
    with database.write() as session:
        dataset = find(session, DatasetRecord, dataset_id, lock="change")
        _delete_unused(session, dataset)
        readers = select(JobInput.job_id).where(JobInput.input_id == dataset_id)
        job_ids = session.scalars(
            update(JobRecord)
            .where(JobRecord.id.in_(readers))
            .values(predictions_key=None)
            .returning(JobRecord.id)
        ).all()
    blobs.erase(keys.dataset_prefix(dataset_id))
    for job_id in job_ids:
        blobs.erase(keys.predictions_prefix(job_id))
    # Asked after the commit, so that of two copies deleted at once, one sees that it was the last.
    with database.read() as session:
        has_copy = session.scalar(select(exists().where(DatasetRecord.digest == dataset.digest)))
    if not has_copy:
        blobs.erase_caches(dataset.digest)


def erase_model(database: Database, blobs: Blobs, model_id: str) -> None:
    with database.write() as session:
        model = find(session, ModelRecord, model_id, lock="change")
        _delete_unused(session, model)
    blobs.erase(keys.prefix_of(model.bundle_key))


def erase_job(database: Database, blobs: Blobs, job_id: str) -> None:
    """Takes its events, report and predictions with it. Its model stays."""
    with database.write() as session:
        job = find(session, JobRecord, job_id, lock="change")
        if job.status in LIVE:
            raise ConflictError(
                "job_not_finished", f"The job is {job.status}.", hint="Cancel it first."
            )
        session.delete(job)
    blobs.erase(keys.predictions_prefix(job_id))


def erase_attempt(blobs: Blobs, job_id: str, attempt: int) -> None:
    """Erases what an attempt that did not commit may have stored."""
    for key in (keys.predictions_key(job_id, attempt), keys.bundle_key(job_id, attempt)):
        blobs.erase(keys.prefix_of(key))


def _delete_unused(session: Session, record: Resource) -> None:
    reader = session.scalar(
        select(JobRecord.id)
        .join(JobInput)
        .where(JobInput.input_id == record.id, JobRecord.status.in_(LIVE))
        .limit(1)
    )
    if reader:
        raise ConflictError(
            f"{record.noun}_in_use",
            f"The job {reader} uses this {record.noun}.",
            hint="Wait for the job to end, or cancel it.",
        )
    session.delete(record)
