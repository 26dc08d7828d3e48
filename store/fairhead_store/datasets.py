"""Turning an uploaded file into a stored dataset."""

from pathlib import Path

from pydantic import BaseModel, ConfigDict

from fairhead.common.limits import DEFAULT_LIMITS, Limits
from fairhead.data.dataset import Dataset, read_dataset
from fairhead.data.options import AUTOMATIC, ReadOptions
from fairhead.data.profile import DatasetProfile
from fairhead_store.admission import DEFAULT_ADMISSION, Admission, erasing_if_refused
from fairhead_store.blobs import paths
from fairhead_store.blobs.base import Blobs
from fairhead_store.database import Database
from fairhead_store.database.records import find, new_id, not_found_if_deleted
from fairhead_store.database.tables import DatasetRecord, Json


class StoredDataset(BaseModel):
    model_config = ConfigDict(from_attributes=True)

    filename: str
    profile: DatasetProfile
    digest: str
    """The key of the dataset's caches. For images it is the archive's digest."""
    table_key: str
    archive_key: str | None

    def fetch(self, blobs: Blobs) -> Dataset:
        return Dataset(
            profile=self.profile,
            table_path=blobs.fetch(self.table_key),
            archive_path=blobs.fetch(self.archive_key) if self.archive_key else None,
        )


def store_dataset(
    database: Database,
    blobs: Blobs,
    upload: Path,
    filename: str,
    options: ReadOptions = AUTOMATIC,
    *,
    images: DatasetRecord | None = None,
    name: str | None = None,
    metadata: Json | None = None,
    limits: Limits = DEFAULT_LIMITS,
    admission: Admission = DEFAULT_ADMISSION,
) -> DatasetRecord:
    """`upload` lies in one of the blobs' scratch folders, and may be moved away.

    With `images`, it is a table about the pictures in that dataset's archive.
    """
    record = DatasetRecord(id=new_id("ds"), filename=filename, size_bytes=upload.stat().st_size)
    record.name, record.user_metadata = name, metadata or {}
    with erasing_if_refused(blobs, paths.dataset_prefix(record.id)), blobs.scratch() as folder:
        with not_found_if_deleted(database, [images] if images else []):
            source = StoredDataset.model_validate(images).fetch(blobs) if images else None
            dataset = read_dataset(
                upload, folder, filename=filename, options=options, limits=limits, images=source
            )
        _put_files(blobs, record, dataset, images)
        with admission.adding(database, record) as session:
            if images:
                # A delete now waits, and then sees that the archive is still needed.
                find(session, DatasetRecord, images.id, lock="shared")
            session.add(record)
    return record


def _put_files(
    blobs: Blobs, record: DatasetRecord, dataset: Dataset, images: DatasetRecord | None
) -> None:
    record.profile = dataset.profile.model_dump(mode="json")
    record.digest = dataset.profile.archive_digest or dataset.profile.digest
    record.table_key = paths.table_key(record.id)
    record.table_bytes = dataset.table_path.stat().st_size
    blobs.put(record.table_key, dataset.table_path)
    if images:
        record.archive_key, record.archive_bytes = images.archive_key, images.archive_bytes
    elif dataset.archive_path:
        record.archive_key = paths.archive_key(record.id)
        record.archive_bytes = dataset.archive_path.stat().st_size
        blobs.put(record.archive_key, dataset.archive_path)
