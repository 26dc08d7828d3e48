"""The records. Every change here needs a revision in `fairhead_migrations`."""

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


class DatasetRecord(Resource):
    __tablename__ = "datasets"
    noun = "dataset"

    filename: Mapped[str]
    size_bytes: Mapped[int] = mapped_column(BigInteger)
    digest: Mapped[str] = mapped_column(index=True)
    profile: Mapped[Json]
    table_key: Mapped[str]
    archive_key: Mapped[str | None]


class ModelRecord(Resource):
    __tablename__ = "models"
    noun = "model"

    job_id: Mapped[str | None] = mapped_column(unique=True)
    """No foreign key: a model outlives the job that made it."""
    size_bytes: Mapped[int] = mapped_column(BigInteger)
    summary: Mapped[Json]
    bundle_key: Mapped[str]


class JobRecord(Resource):
    """Only `fairhead_store.transitions` writes `status`."""

    __tablename__ = "jobs"
    noun = "job"

    status: Mapped[Status] = mapped_column(index=True)
    submitted_spec: Mapped[Json]
    resolved_spec: Mapped[Json]
    warnings: Mapped[list[Json]] = mapped_column(JSON)
    started_at: Mapped[datetime | None]
    finished_at: Mapped[datetime | None]

    publish_at: Mapped[datetime]
    """When a message should be sent, if the job is queued then."""
    publishes: Mapped[int] = mapped_column(default=0)
    attempt: Mapped[int] = mapped_column(default=0)
    crashes: Mapped[int] = mapped_column(default=0)
    worker: Mapped[str | None]
    lease_expires_at: Mapped[datetime | None]
    cancel_requested: Mapped[bool] = mapped_column(default=False)

    stage: Mapped[str | None]
    fraction: Mapped[float] = mapped_column(default=0.0)
    seconds_left: Mapped[float | None]

    error: Mapped[Json | None]
    report: Mapped[Json | None] = mapped_column(deferred=True)
    predictions_key: Mapped[str | None]
    model_id: Mapped[str | None] = mapped_column(
        ForeignKey("models.id", ondelete="SET NULL"), index=True
    )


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
