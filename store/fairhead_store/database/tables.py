"""The database's tables. Every change here needs a revision in `fairhead_migrations`."""

from datetime import UTC, datetime
from enum import StrEnum
from typing import Annotated, Any, ClassVar

from sqlalchemy import (
    JSON,
    BigInteger,
    DateTime,
    Dialect,
    Enum,
    ForeignKey,
    Index,
    Integer,
    MetaData,
    Text,
    TypeDecorator,
)
from sqlalchemy.orm import DeclarativeBase, Mapped, mapped_column

DEFAULT_PROJECT = "default"
"""The project of everything that is created while the service has no API keys."""

Json = dict[str, Any]
OwningJob = Annotated[str, mapped_column(ForeignKey("jobs.id", ondelete="CASCADE"))]


class Status(StrEnum):
    QUEUED = "queued"
    RUNNING = "running"
    SUCCEEDED = "succeeded"
    FAILED = "failed"
    CANCELLED = "cancelled"


LIVE = (Status.QUEUED, Status.RUNNING)


class UtcDateTime(TypeDecorator[datetime]):
    """SQLite drops time zones, so both databases are given UTC and read as UTC."""

    impl = DateTime(timezone=True)
    cache_ok = True

    def process_bind_param(self, value: datetime | None, dialect: Dialect) -> datetime | None:
        return value and value.astimezone(UTC)

    def process_result_value(self, value: datetime | None, dialect: Dialect) -> datetime | None:
        return value and value.replace(tzinfo=value.tzinfo or UTC).astimezone(UTC)


class Base(DeclarativeBase):
    metadata = MetaData(
        naming_convention={
            "pk": "pk_%(table_name)s",
            "fk": "fk_%(table_name)s_%(column_0_name)s",
            "ix": "ix_%(table_name)s_%(column_0_N_name)s",
            "uq": "uq_%(table_name)s_%(column_0_N_name)s",
        }
    )
    type_annotation_map: ClassVar = {
        str: Text,
        datetime: UtcDateTime,
        # Not JSONB, which reorders keys and refuses the NUL that a dataset's values may hold.
        Json: JSON(none_as_null=True),
        Status: Enum(
            Status,
            native_enum=False,
            length=16,
            values_callable=lambda members: [m.value for m in members],
        ),
    }


class Resource(Base):
    """What the API lists, reads and deletes by id."""

    __abstract__ = True
    noun: ClassVar[str]

    id: Mapped[str] = mapped_column(primary_key=True)
    created_at: Mapped[datetime]
    project: Mapped[str] = mapped_column(default=DEFAULT_PROJECT, index=True)


class StoredResource(Resource):
    """A dataset or a model. A job has its name and metadata in its spec."""

    __abstract__ = True

    name: Mapped[str | None]
    # SQLAlchemy keeps the attribute `metadata` for itself.
    user_metadata: Mapped[Json] = mapped_column("metadata", default=dict, server_default="{}")


class DatasetRecord(StoredResource):
    __tablename__ = "datasets"
    noun = "dataset"

    filename: Mapped[str]
    size_bytes: Mapped[int] = mapped_column(BigInteger)
    digest: Mapped[str] = mapped_column(index=True)
    profile: Mapped[Json]
    table_key: Mapped[str] = mapped_column(index=True)
    table_bytes: Mapped[int] = mapped_column(BigInteger, default=0)
    archive_key: Mapped[str | None] = mapped_column(index=True)
    """Several datasets of one project may share an archive."""
    archive_bytes: Mapped[int] = mapped_column(BigInteger, default=0)


class ModelRecord(StoredResource):
    __tablename__ = "models"
    noun = "model"

    job_id: Mapped[str | None] = mapped_column(unique=True)
    """No foreign keys: a model outlives the job that made it, and what that job read."""
    dataset_id: Mapped[str | None]
    parent_id: Mapped[str | None]
    """The stored model that its job started from."""
    size_bytes: Mapped[int] = mapped_column(BigInteger)
    summary: Mapped[Json]
    bundle_key: Mapped[str] = mapped_column(index=True)


class JobRecord(Resource):
    """Only `fairhead_store.jobs.transitions` writes `status`."""

    __tablename__ = "jobs"
    noun = "job"

    status: Mapped[Status] = mapped_column(index=True)
    kind: Mapped[str] = mapped_column(default="finetune")
    submitted_spec: Mapped[Json]
    resolved_spec: Mapped[Json]
    warnings: Mapped[list[Json]] = mapped_column(JSON)
    priority: Mapped[int] = mapped_column(default=0)
    queue: Mapped[str] = mapped_column(default="any")
    time_limit_seconds: Mapped[float | None]
    """The spec's limit. The operator's maximum also applies."""
    started_at: Mapped[datetime | None]
    finished_at: Mapped[datetime | None]

    available_at: Mapped[datetime]
    """No worker takes it before then."""
    requeue_reason: Mapped[str | None]
    postponements: Mapped[int] = mapped_column(default=0)
    seconds_run: Mapped[float] = mapped_column(default=0.0)
    """The running time of all attempts together."""
    attempt: Mapped[int] = mapped_column(default=0)
    crashes: Mapped[int] = mapped_column(default=0)
    worker: Mapped[str | None]
    lease_expires_at: Mapped[datetime | None]
    cancel_requested: Mapped[bool] = mapped_column(default=False)

    stage: Mapped[str | None]
    fraction: Mapped[float] = mapped_column(default=0.0)
    seconds_left: Mapped[float | None]

    error: Mapped[Json | None]
    verdict: Mapped[str | None]
    report: Mapped[Json | None] = mapped_column(deferred=True)
    predictions_key: Mapped[str | None] = mapped_column(index=True)
    model_id: Mapped[str | None] = mapped_column(
        ForeignKey("models.id", ondelete="SET NULL"), index=True
    )

    @property
    def name(self) -> str | None:
        return self.resolved_spec.get("name")

    @property
    def user_metadata(self) -> Json:
        metadata: Json = self.resolved_spec.get("metadata", {})
        return metadata


NamedResource = DatasetRecord | ModelRecord | JobRecord

Index("ix_jobs_newest", JobRecord.project, JobRecord.id)
Index("ix_jobs_backlog", JobRecord.status, JobRecord.priority.desc(), JobRecord.id)


class SearchTerm(Base):
    """A fact that a record can be found by. See `fairhead_store.database.search`."""

    __tablename__ = "search_terms"

    term: Mapped[str] = mapped_column(primary_key=True)
    record_id: Mapped[str] = mapped_column(primary_key=True, index=True)


class JobInput(Base):
    """A dataset or a model that a job reads."""

    __tablename__ = "job_inputs"

    job_id: Mapped[OwningJob] = mapped_column(primary_key=True)
    input_id: Mapped[str] = mapped_column(primary_key=True, index=True)


class EventRecord(Base):
    """Written only under its job's row lock, so one job's events commit in the order of `id`."""

    __tablename__ = "events"
    __table_args__ = (Index(None, "job_id", "id"),)

    id: Mapped[int] = mapped_column(BigInteger().with_variant(Integer, "sqlite"), primary_key=True)
    job_id: Mapped[OwningJob]
    created_at: Mapped[datetime]
    attempt: Mapped[int]
    type: Mapped[str]
    details: Mapped[Json]


class KeyRecord(Base):
    """Keys are revoked but never deleted, so a service that once had a key always requires one."""

    __tablename__ = "api_keys"

    id: Mapped[str] = mapped_column(primary_key=True)
    digest: Mapped[str] = mapped_column(unique=True)
    project: Mapped[str]
    name: Mapped[str]
    read_only: Mapped[bool]
    created_at: Mapped[datetime]
    revoked_at: Mapped[datetime | None]


class ReceiptRecord(Base):
    """What a request with an `Idempotency-Key` created."""

    __tablename__ = "receipts"

    project: Mapped[str] = mapped_column(primary_key=True)
    key: Mapped[str] = mapped_column(primary_key=True)
    fingerprint: Mapped[str]
    record_id: Mapped[str]
    expires_at: Mapped[datetime] = mapped_column(index=True)


class SignInRecord(Base):
    """A console session. Its cookie holds a separate token, never the API key."""

    __tablename__ = "sign_ins"

    digest: Mapped[str] = mapped_column(primary_key=True)
    key_id: Mapped[str] = mapped_column(ForeignKey("api_keys.id"))
    expires_at: Mapped[datetime]


class DeliveryRecord(Base):
    """A webhook message. The transaction that ends its job adds it."""

    __tablename__ = "deliveries"

    job_id: Mapped[OwningJob] = mapped_column(primary_key=True)
    project: Mapped[str]
    url: Mapped[str]
    body: Mapped[str]
    attempts: Mapped[int] = mapped_column(default=0)
    next_attempt_at: Mapped[datetime | None] = mapped_column(index=True)
    """None once it has been delivered, or given up."""
    delivered_at: Mapped[datetime | None]
    last_error: Mapped[str | None]


class SecretRecord(Base):
    """Signing needs the secret itself, so unlike a key it cannot be kept as a hash."""

    __tablename__ = "webhook_secrets"

    project: Mapped[str] = mapped_column(primary_key=True)
    secret: Mapped[str]


class WorkerRecord(Base):
    __tablename__ = "workers"

    id: Mapped[str] = mapped_column(primary_key=True)
    host: Mapped[str]
    version: Mapped[str]
    queue: Mapped[str]
    """`cpu` or `gpu`. It also takes the jobs that ask for `any`."""
    device: Mapped[Json]
    started_at: Mapped[datetime]
    expires_at: Mapped[datetime]
    """It counts as alive until then."""


class Erasure(Base):
    """A prefix whose blobs are waiting to be erased."""

    __tablename__ = "erasures"
    # SQLite would otherwise use an id again, while a slow process is about to delete it.
    __table_args__ = ({"sqlite_autoincrement": True},)

    id: Mapped[int] = mapped_column(BigInteger().with_variant(Integer, "sqlite"), primary_key=True)
    prefix: Mapped[str]


class Installation(Base):
    """One row. The storage holds the same id, which shows that the two belong together."""

    __tablename__ = "installation"

    id: Mapped[str] = mapped_column(primary_key=True)


class CounterRecord(Base):
    """A sum that only grows, whatever is deleted, as Prometheus expects of a counter."""

    __tablename__ = "tallies"

    name: Mapped[str] = mapped_column(primary_key=True)
    label: Mapped[str] = mapped_column(primary_key=True)
    value: Mapped[float]
