"""Turning an uploaded file into a stored dataset."""

from pathlib import Path

from fairhead.data.dataset import Dataset, read_dataset
from fairhead.data.options import AUTOMATIC, ReadOptions
from fairhead.limits import DEFAULT_LIMITS, Limits
from fairhead_store import keys
from fairhead_store.admission import DEFAULT_ADMISSION, Admission, erasing_if_refused
from fairhead_store.blobs import Blobs
from fairhead_store.database import Database
from fairhead_store.ids import new_id
from fairhead_store.inputs import StoredDataset
from fairhead_store.records import find, reading_files_of
from fairhead_store.tables import DatasetRecord


def store_dataset(
    database: Database,
    blobs: Blobs,
    upload: Path,
    filename: str,
    options: ReadOptions = AUTOMATIC,
    *,
    images: DatasetRecord | None = None,
    limits: Limits = DEFAULT_LIMITS,
    admission: Admission = DEFAULT_ADMISSION,
) -> DatasetRecord:
    """`upload` lies in one of the blobs' scratch folders, and may be moved away.

    With `images`, it is a table about the pictures in that dataset's archive.
    """
    record = DatasetRecord(id=new_id("ds"), filename=filename, size_bytes=upload.stat().st_size)
    with erasing_if_refused(blobs, keys.dataset_prefix(record.id)), blobs.scratch() as folder:
        with reading_files_of(database, [images] if images else []):
            source = StoredDataset.model_validate(images).fetch(blobs) if images else None
            dataset = read_dataset(
                upload, folder, filename=filename, options=options, limits=limits, images=source
            )
        _put_files(blobs, record, dataset, images)
        with admission.adding(database, record) as session:
            if images:
                # A delete now waits, and then sees that the archive is still needed.
                find(session, DatasetRecord, images.id, lock="keep")
            session.add(record)
    return record


def _put_files(
    blobs: Blobs, record: DatasetRecord, dataset: Dataset, images: DatasetRecord | None
) -> None:
    record.profile = dataset.profile.model_dump(mode="json")
    record.digest = dataset.profile.archive_digest or dataset.profile.digest
    record.table_key = keys.table_key(record.id)
    record.table_bytes = dataset.table_path.stat().st_size
    blobs.put(record.table_key, dataset.table_path)
    if images:
        record.archive_key, record.archive_bytes = images.archive_key, images.archive_bytes
    elif dataset.archive_path:
        record.archive_key = keys.archive_key(record.id)
        record.archive_bytes = dataset.archive_path.stat().st_size
        blobs.put(record.archive_key, dataset.archive_path)
