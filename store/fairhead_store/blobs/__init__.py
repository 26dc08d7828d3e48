"""Storage for files that are too large for the database: a folder, or an S3 bucket."""

from fairhead_store.blobs.base import Blobs
from fairhead_store.blobs.bucket import BucketBlobs
from fairhead_store.blobs.folder import FolderBlobs
from fairhead_store.settings import InfrastructureSettings


def open_blobs(settings: InfrastructureSettings) -> Blobs:
    if settings.storage_url.startswith("s3://"):
        return BucketBlobs(settings.storage_url, settings.data_dir / "copies")
    return FolderBlobs(settings.storage_folder)
