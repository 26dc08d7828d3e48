"""Deleting records with their blobs.

The transaction that deletes a record also notes where its blobs lie. They are erased right after,
or by the sweeper if the storage is down or the process dies.
"""

import logging
from collections.abc import Sequence

from sqlalchemy import delete, select, update
from sqlalchemy.orm import Session

from fairhead_store.blobs import paths
from fairhead_store.blobs.base import Blobs
from fairhead_store.database import Database
from fairhead_store.database.records import find, outlast_lookups, schedule_erasures
from fairhead_store.database.search import remove_terms
from fairhead_store.database.tables import (
    LIVE,
    DatasetRecord,
    Erasure,
    JobInput,
    JobRecord,
    ModelRecord,
    Resource,
)
from fairhead_store.errors import DATABASE_OUTAGES, ConflictError, StorageUnavailableError
from fairhead_store.maintenance.orphans import erase_unreferenced

logger = logging.getLogger(__name__)

_BATCH = 200


def erase_dataset(database: Database, blobs: Blobs, dataset_id: str) -> None:
    """Also erases its cached features and predictions. Reports and models stay.

    An archive or a cache that another of the project's datasets shares goes with the last of them.
    """
    with database.write() as session:
        dataset = find(session, DatasetRecord, dataset_id, lock="exclusive")
        _delete_unused(session, dataset)
        readers = select(JobInput.job_id).where(JobInput.input_id == dataset_id)
        job_ids = session.scalars(
            update(JobRecord)
            .where(JobRecord.id.in_(readers), JobRecord.attempt > 0)
            .values(predictions_key=None)
            .returning(JobRecord.id)
        ).all()
        erasures = schedule_erasures(
            session,
            *{paths.prefix_of(key) for key in (dataset.table_key, dataset.archive_key) if key},
            paths.caches_prefix(dataset.project),
            *map(paths.predictions_prefix, job_ids),
        )
    _try_now(database, blobs, erasures)


def erase_model(database: Database, blobs: Blobs, model_id: str) -> None:
    """Also erases its exports."""
    with database.write() as session:
        model = find(session, ModelRecord, model_id, lock="exclusive")
        _delete_unused(session, model)
        erasures = schedule_erasures(session, paths.prefix_of(model.bundle_key))
    _try_now(database, blobs, erasures)
    outlast_lookups()


def erase_job(database: Database, blobs: Blobs, job_id: str) -> None:
    """Also erases its events, report and predictions. Its model stays."""
    with database.write() as session:
        job = find(session, JobRecord, job_id, lock="exclusive")
        if job.status in LIVE:
            raise ConflictError(
                "job_not_finished", f"The job is {job.status}.", hint="Cancel it first."
            )
        session.delete(job)
        remove_terms(session, job)
        erasures = schedule_erasures(session, paths.predictions_prefix(job_id))
    _try_now(database, blobs, erasures)


def finish_erasures(database: Database, blobs: Blobs) -> None:
    with database.read() as session:
        erasures = session.scalars(select(Erasure).order_by(Erasure.id).limit(_BATCH)).all()
    _run_erasures(database, blobs, erasures)


def live_reader(session: Session, record_ids: Sequence[str]) -> str | None:
    """The id of a queued or running job that reads any of these datasets or models."""
    return session.scalar(
        select(JobRecord.id)
        .join(JobInput)
        .where(JobInput.input_id.in_(record_ids), JobRecord.status.in_(LIVE))
        .limit(1)
    )


def _try_now(database: Database, blobs: Blobs, erasures: Sequence[Erasure]) -> None:
    try:
        _run_erasures(database, blobs, erasures[:_BATCH])
    except (StorageUnavailableError, *DATABASE_OUTAGES) as error:
        logger.warning("An erasure waits for an outage to end: %s", error)


def _run_erasures(database: Database, blobs: Blobs, erasures: Sequence[Erasure]) -> None:
    for erasure in erasures:
        try:
            erase_unreferenced(database, blobs, blobs.under(erasure.prefix))
        except OSError as error:
            logger.warning("%s cannot be erased yet: %s", erasure.prefix, error)
            continue
        with database.write() as session:
            session.execute(delete(Erasure).where(Erasure.id == erasure.id))


def _delete_unused(session: Session, record: Resource) -> None:
    if reader := live_reader(session, [record.id]):
        raise ConflictError(
            f"{record.noun}_in_use",
            f"The job {reader} uses this {record.noun}.",
            hint="Wait for the job to end, or cancel it.",
        )
    session.delete(record)
    remove_terms(session, record)
