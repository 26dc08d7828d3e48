"""Turning an uploaded file into a stored dataset."""

from pathlib import Path

from fairhead.data.dataset import read_dataset
from fairhead.data.options import AUTOMATIC, ReadOptions
from fairhead_store import keys
from fairhead_store.blobs import Blobs
from fairhead_store.database import Database, now
from fairhead_store.ids import new_id
from fairhead_store.tables import DEFAULT_PROJECT, DatasetRecord


def store_dataset(
    database: Database,
    blobs: Blobs,
    upload: Path,
    filename: str,
    options: ReadOptions = AUTOMATIC,
    project: str = DEFAULT_PROJECT,
) -> DatasetRecord:
    """`upload` lies in one of the blobs' scratch folders, and may be moved away."""
    record = DatasetRecord(id=new_id("ds"), filename=filename, size_bytes=upload.stat().st_size)
    record.project = project
    prefix = keys.dataset_prefix(record.id)
    with blobs.scratch() as folder:
        dataset = read_dataset(upload, folder, filename=filename, options=options)
        record.table_key = f"{prefix}/table.parquet"
        blobs.put(record.table_key, dataset.table_path)
        if dataset.archive_path:
            record.archive_key = f"{prefix}/archive"
            blobs.put(record.archive_key, dataset.archive_path)
    record.digest = dataset.profile.digest
    record.profile = dataset.profile.model_dump(mode="json")
    with database.write() as session:
        record.created_at = now(session)
        session.add(record)
    return record
