"""Jobs, what they read and what happens to them."""

from datetime import datetime

from sqlalchemy import (
    JSON,
    BigInteger,
    ForeignKey,
    Index,
    Integer,
)
from sqlalchemy.orm import Mapped, mapped_column

from fairhead_store.tables.base import Base, Json, OwningJob, Resource, Status


class JobRecord(Resource):
    """Only `fairhead_store.transitions` writes `status`."""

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
    """As the spec asks. The operator's limit holds too."""
    started_at: Mapped[datetime | None]
    finished_at: Mapped[datetime | None]

    available_at: Mapped[datetime]
    """No worker takes it before then."""
    requeue_reason: Mapped[str | None]
    postponements: Mapped[int] = mapped_column(default=0)
    seconds_run: Mapped[float] = mapped_column(default=0.0)
    """Of all attempts together."""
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


Index("ix_jobs_newest", JobRecord.project, JobRecord.id)
Index("ix_jobs_backlog", JobRecord.status, JobRecord.priority.desc(), JobRecord.id)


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
