"""The background tasks of an API process. Several processes may run them at once."""

import logging
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from datetime import UTC, datetime, timedelta
from functools import partial

from fairhead_store.blobs import paths
from fairhead_store.blobs.base import Blobs
from fairhead_store.blobs.bucket import BucketBlobs
from fairhead_store.blobs.scratch import remove_abandoned_scratch
from fairhead_store.database import Database, now
from fairhead_store.jobs.transitions import expire_leases
from fairhead_store.jobs.workers import forget_dead_workers
from fairhead_store.logs import log_context
from fairhead_store.maintenance.erasure import finish_erasures
from fairhead_store.maintenance.eviction import COPY_IN_USE_SECONDS, evict, evict_caches
from fairhead_store.maintenance.orphans import collect_orphans, erase_unreferenced
from fairhead_store.periodic import repeating
from fairhead_store.settings import Settings
from fairhead_store.webhooks.sending import deliver_due

logger = logging.getLogger(__name__)


class LeaseSweeper:
    """Requeues jobs whose lease has expired. After a database outage, it first waits one lease."""

    def __init__(self, database: Database, lease_seconds: float) -> None:
        self._database = database
        self._lease = timedelta(seconds=lease_seconds)
        self._last_answer = self._answering_since = datetime.min.replace(tzinfo=UTC)

    def sweep(self) -> None:
        with self._database.read() as session:
            moment = now(session)
        # A frozen database raises no error. Like one that was down, it leaves a gap.
        if moment - self._last_answer > self._lease / 2:
            self._answering_since = moment
        self._last_answer = moment
        if moment - self._answering_since >= self._lease:
            for job_id in expire_leases(self._database, before=moment):
                with log_context(job_id=job_id):
                    logger.warning("The job's lease expired")


@contextmanager
def housekeeping(settings: Settings, database: Database, blobs: Blobs) -> Iterator[None]:
    def trim_caches() -> None:
        collect_orphans(database, blobs, [paths.CACHES])
        evict_caches(database, blobs, settings.max_cache_bytes)

    def collect() -> None:
        forget_dead_workers(database)
        collect_orphans(database, blobs, [paths.DATASETS, paths.PREDICTIONS, paths.MODELS])

    leases = LeaseSweeper(database, settings.lease_seconds)
    with (
        repeating("Sweeping leases", min(1, settings.lease_seconds / 8), leases.sweep),
        repeating("Sending webhooks", 0.5, partial(deliver_due, database, settings)),
        repeating("Erasing", 2, partial(finish_erasures, database, blobs)),
        repeating("Trimming caches", 60, trim_caches),
        repeating("Collecting orphans", 3600, collect),
        cleaning_local_disk(settings, database, blobs),
    ):
        yield


def cleaning_local_disk(
    settings: Settings, database: Database, blobs: Blobs
) -> AbstractContextManager[None]:
    """Removes stale scratch folders and local copies. Workers run this too, for their own disks."""
    return repeating("Tidying", 5, partial(clean_local_disk, settings, database, blobs))


def clean_local_disk(settings: Settings, database: Database, blobs: Blobs) -> None:
    remove_abandoned_scratch(blobs.scratch_root)
    if isinstance(blobs, BucketBlobs):
        copies = blobs.copies
        found = [blob for root in paths.ROOTS for blob in copies.under(root)]
        erase_unreferenced(database, copies, iter(found))
        kept = (blob for blob in found if copies.exists(blob.key))
        evict(database, copies, kept, settings.max_copies_bytes, COPY_IN_USE_SECONDS)
