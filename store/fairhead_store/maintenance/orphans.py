"""Erasing orphans: the blobs that no record refers to."""

import logging
import time
from collections.abc import Iterable, Iterator
from itertools import islice

from sqlalchemy import select
from sqlalchemy.orm import QueryableAttribute, Session

from fairhead_store.blobs import paths
from fairhead_store.blobs.base import Blob, Blobs
from fairhead_store.database import Database
from fairhead_store.database.tables import (
    DatasetRecord,
    Installation,
    JobRecord,
    ModelRecord,
    Status,
)

logger = logging.getLogger(__name__)

GRACE_SECONDS = 24 * 3600
"""An upload stores its blobs before its record, so blobs younger than this are kept."""

_BATCH = 500


def collect_orphans(
    database: Database, blobs: Blobs, roots: Iterable[str], grace_seconds: float = GRACE_SECONDS
) -> None:
    if not _storage_is_ours(database, blobs):
        logger.error("The storage belongs to another database, so no stray file is collected")
        return
    cutoff = time.time() - grace_seconds
    for root in roots:
        found = blobs.under(root)
        if root == paths.CACHES:  # A cache comes after its records, so it needs no grace.
            erase_unreferenced(database, blobs, _deleting_stale_drafts(blobs, found, cutoff))
        else:
            erase_unreferenced(database, blobs, (blob for blob in found if blob.modified <= cutoff))


def erase_unreferenced(database: Database, blobs: Blobs, found: Iterator[Blob]) -> None:
    """Spares what a running attempt has stored and is yet to commit."""
    while batch := [blob.key for blob in islice(found, _BATCH)]:
        with database.read() as session:
            # In this order, an attempt that commits meanwhile is seen one way or the other.
            running = _running_prefixes(session)
            named = _referenced(session, batch)
        for key in batch:
            if key not in named and paths.prefix_of(key) not in running:
                blobs.delete(key)


def _storage_is_ours(database: Database, blobs: Blobs) -> bool:
    """To a new or a wrong database, every blob would look like an orphan."""
    with database.read() as session:
        installation = session.scalars(select(Installation.id)).one().encode()
    if not blobs.exists(paths.OWNER):
        blobs.write(paths.OWNER, [installation])
    return b"".join(blobs.stream(paths.OWNER).chunks) == installation


def _deleting_stale_drafts(blobs: Blobs, found: Iterator[Blob], cutoff: float) -> Iterator[Blob]:
    """Erases the half-written files of killed processes on the way."""
    for blob in found:
        if "/." in blob.key and blob.modified <= cutoff:
            blobs.delete(blob.key)
        else:
            yield blob


def _running_prefixes(session: Session) -> set[str]:
    attempts = session.execute(
        select(JobRecord.id, JobRecord.attempt).where(JobRecord.status == Status.RUNNING)
    )
    return {prefix for attempt in attempts for prefix in paths.attempt_prefixes(*attempt)}


def _referenced(session: Session, batch: list[str]) -> set[str]:
    def among(column: QueryableAttribute[str | None], values: list[str]) -> set[str | None]:
        return set(session.scalars(select(column).where(column.in_(values)))) if values else set()

    datasets, predictions, models, caches = (
        [key for key in batch if paths.root_of(key) == root] for root in paths.ROOTS
    )
    files = among(DatasetRecord.table_key, datasets) | among(DatasetRecord.archive_key, datasets)
    files |= among(JobRecord.predictions_key, predictions)
    bundles = among(ModelRecord.bundle_key, [paths.bundle_beside(key) for key in models])
    return {
        *(key for key in batch if key in files),
        *(key for key in models if paths.bundle_beside(key) in bundles),
        *_caches_of_stored_datasets(session, caches),
    }


def _caches_of_stored_datasets(session: Session, cached: list[str]) -> Iterator[str]:
    sources = {key: paths.cache_sources(key) for key in cached}
    wanted = {digest for _, digests in sources.values() for digest in digests}
    query = select(DatasetRecord.project, DatasetRecord.digest)
    stored = set(map(tuple, session.execute(query.where(DatasetRecord.digest.in_(wanted)))))
    for key, (project, digests) in sources.items():
        if all((project, digest) in stored for digest in digests):
            yield key
