"""The outbox of webhooks, and the secrets that sign them."""

from datetime import datetime

from sqlalchemy.orm import Mapped, mapped_column

from fairhead_store.tables.base import Base, OwningJob


class DeliveryRecord(Base):
    """Added by the transaction that ends its job."""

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
