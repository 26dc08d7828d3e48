"""The records. Every change here needs a revision in `fairhead_migrations`."""

from fairhead_store.tables import access, webhooks, workers
from fairhead_store.tables.base import (
    DEFAULT_PROJECT,
    LIVE,
    Base,
    Json,
    Resource,
    Status,
    UtcDateTime,
)
from fairhead_store.tables.inputs import DatasetRecord, ModelRecord
from fairhead_store.tables.jobs import EventRecord, JobInput, JobRecord

__all__ = [
    "DEFAULT_PROJECT",
    "LIVE",
    "Base",
    "DatasetRecord",
    "EventRecord",
    "JobInput",
    "JobRecord",
    "Json",
    "ModelRecord",
    "Resource",
    "Status",
    "UtcDateTime",
    "access",
    "webhooks",
    "workers",
]
