"""Holding caches and local copies under their size caps. The least recently used go first."""

import time
from collections import defaultdict
from collections.abc import Iterable

from sqlalchemy import Select, or_, select

from fairhead_store.blobs import paths
from fairhead_store.blobs.base import Blob, Blobs
from fairhead_store.database import Database
from fairhead_store.database.tables import DatasetRecord, ModelRecord
from fairhead_store.maintenance.erasure import live_reader

COPY_IN_USE_SECONDS = 300
"""A request may still be reading a copy that it fetched this recently."""


def evict_caches(database: Database, blobs: Blobs, max_bytes: int) -> None:
    """The cap applies to each project, so that none can evict or detect another's caches."""
    projects = defaultdict(list)
    for blob in blobs.under(paths.CACHES):
        projects[paths.cache_sources(blob.key)[0]].append(blob)
    for found in projects.values():
        evict(database, blobs, found, max_bytes)


def evict(
    database: Database,
    blobs: Blobs,
    found: Iterable[Blob],
    max_bytes: int,
    spare_seconds: float = 0,
) -> None:
    """Deletes whole folders, except those used by a live job or within `spare_seconds`."""
    folders, excess = defaultdict(list), -max_bytes
    for blob in found:
        folders[paths.prefix_of(blob.key)].append(blob)
        excess += blob.size
    for folder in sorted(folders.values(), key=_last_use):
        if excess <= 0 or (spare_seconds and time.time() - _last_use(folder) < spare_seconds):
            return
        if _erase_if_idle(database, blobs, [blob.key for blob in folder]):
            excess -= sum(blob.size for blob in folder)


def _last_use(folder: list[Blob]) -> float:
    return max(blob.modified for blob in folder)


def _erase_if_idle(database: Database, blobs: Blobs, folder: list[str]) -> bool:
    query = _records_of(folder)
    with database.write() as session:
        record_ids = session.scalars(query).all()
        # While the records are locked, no job on them can be accepted.
        locked = session.scalars(query.with_for_update(skip_locked=True)).all()
        if len(locked) < len(record_ids) or live_reader(session, locked):
            return False
        for key in folder:
            blobs.delete(key)
    return True


def _records_of(folder: list[str]) -> Select[str]:
    if paths.root_of(folder[0]) == paths.CACHES:
        project, digests = paths.cache_sources(folder[0])
        return select(DatasetRecord.id).where(
            DatasetRecord.project == project, DatasetRecord.digest.in_(digests)
        )
    if paths.root_of(folder[0]) == paths.MODELS:
        return select(ModelRecord.id).where(ModelRecord.bundle_key.in_(folder))
    return select(DatasetRecord.id).where(
        or_(DatasetRecord.table_key.in_(folder), DatasetRecord.archive_key.in_(folder))
    )
