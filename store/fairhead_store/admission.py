"""Adding a record to a project: once for each idempotency key, and within the project's limits."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from datetime import timedelta

from sqlalchemy import delete, func, select
from sqlalchemy.orm import Session

from fairhead.common.errors import InputError
from fairhead_store.blobs.base import Blobs
from fairhead_store.database import Database, lock_project, now
from fairhead_store.database.search import add_terms
from fairhead_store.database.tables import (
    DEFAULT_PROJECT,
    DatasetRecord,
    JobRecord,
    ModelRecord,
    NamedResource,
    ReceiptRecord,
    Resource,
    Status,
)
from fairhead_store.errors import (
    DATABASE_OUTAGES,
    ConflictError,
    RefusalError,
    StorageUnavailableError,
)
from fairhead_store.settings import ProjectLimits

_PROJECT_LOCKS = 0xACCE
_STORAGE_HINT = "Delete datasets or models, or raise FAIRHEAD_MAX_STORED_BYTES."


class RepeatedRequestError(Exception):
    """The same request has created a record before."""

    def __init__(self, record_id: str) -> None:
        super().__init__(record_id)
        self.record_id = record_id


@dataclass(frozen=True)
class Idempotency:
    key: str
    fingerprint: str
    """A hash of the request, which tells a retry from another request with the same key."""
    seconds: float


@dataclass(frozen=True)
class Admission:
    project: str = DEFAULT_PROJECT
    limits: ProjectLimits = field(default_factory=ProjectLimits)
    idempotency: Idempotency | None = None

    def stop_if_repeated(self, session: Session) -> None:
        if not self.idempotency:
            return
        receipt = find_receipt(session, self.project, self.idempotency.key)
        if receipt and receipt.fingerprint != self.idempotency.fingerprint:
            raise InputError(
                "idempotency_key_reused",
                f"This Idempotency-Key has created {receipt.record_id}, from another request.",
                field="Idempotency-Key",
                hint="Use a new key for each new request.",
            )
        if receipt:
            raise RepeatedRequestError(receipt.record_id)

    @contextmanager
    def adding(self, database: Database, record: NamedResource) -> Iterator[Session]:
        """Opens the transaction in which the caller adds `record`, under the project's lock."""
        with database.write() as session:
            lock_project(session, _PROJECT_LOCKS, self.project)
            self.stop_if_repeated(session)
            record.project, record.created_at = self.project, now(session)
            yield session
            check_growth(session, record, self.limits)
            add_terms(session, record)
            if self.idempotency:
                self._keep_receipt(session, self.idempotency, record)

    def _keep_receipt(self, session: Session, idempotency: Idempotency, record: Resource) -> None:
        moment = now(session)
        expired = ReceiptRecord.expires_at <= moment
        session.execute(delete(ReceiptRecord).filter_by(project=self.project).where(expired))
        session.add(
            ReceiptRecord(
                project=self.project,
                key=idempotency.key,
                fingerprint=idempotency.fingerprint,
                record_id=record.id,
                expires_at=moment + timedelta(seconds=idempotency.seconds),
            )
        )


DEFAULT_ADMISSION = Admission()


def find_receipt(session: Session, project: str, key: str) -> ReceiptRecord | None:
    query = select(ReceiptRecord).filter_by(project=project, key=key)
    return session.scalar(query.where(ReceiptRecord.expires_at > now(session)))


@contextmanager
def erasing_if_refused(blobs: Blobs, prefix: str) -> Iterator[None]:
    """Erases the blobs under `prefix` if the block fails to add their record."""
    try:
        yield
    except (StorageUnavailableError, *DATABASE_OUTAGES):
        # A commit may have gone through unanswered. If not, its blobs are collected as orphans.
        raise
    except Exception:
        with suppress(OSError, StorageUnavailableError):
            blobs.erase(prefix)
        raise


def stored_bytes(session: Session, project: str) -> int:
    """The size of a project's tables, archives and bundles. A shared archive counts once."""
    archives = select(DatasetRecord.archive_key, DatasetRecord.archive_bytes)
    sums = (
        select(func.sum(DatasetRecord.table_bytes)).filter_by(project=project),
        select(func.sum(archives.filter_by(project=project).distinct().subquery().c.archive_bytes)),
        select(func.sum(ModelRecord.size_bytes)).filter_by(project=project),
    )
    return sum(int(session.scalar(query) or 0) for query in sums)


def count_jobs(session: Session, project: str, status: Status) -> int:
    query = select(func.count()).select_from(JobRecord).filter_by(project=project, status=status)
    return session.execute(query).scalar_one()


def check_growth(session: Session, added: Resource, limits: ProjectLimits) -> None:
    """Raises if the record that this transaction has added puts its project over a limit."""
    is_over = stored_bytes(session, added.project) > limits.max_stored_bytes
    if not isinstance(added, JobRecord):
        if is_over:
            raise over_storage_limit(limits.max_stored_bytes)
    elif is_over:
        # A finished job always keeps its model, so a full project must refuse new jobs.
        detail = f"The project is over its limit of {limits.max_stored_bytes:,} stored bytes."
        raise ConflictError("project_full", detail, hint=_STORAGE_HINT)
    elif count_jobs(session, added.project, Status.QUEUED) > limits.max_queued_jobs:
        detail = f"The project has reached its limit of {limits.max_queued_jobs:,} queued jobs."
        hint = "Wait for a job to start, cancel one, or raise FAIRHEAD_MAX_QUEUED_JOBS."
        raise RefusalError(429, "too_many_queued_jobs", detail, hint, {"Retry-After": "30"})


def over_storage_limit(limit: int) -> RefusalError:
    detail = f"This would take the project over its limit of {limit:,} stored bytes."
    return RefusalError(413, "over_storage_limit", detail, _STORAGE_HINT)
