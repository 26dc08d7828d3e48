"""Keys, and what each project has asked for."""

from datetime import datetime

from sqlalchemy import ForeignKey
from sqlalchemy.orm import Mapped, mapped_column

from fairhead_store.tables.base import Base


class KeyRecord(Base):
    """Never deleted: that one has ever existed keeps the service closed."""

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
    """A browser that has shown a key. Its cookie holds a token of its own, never the key."""

    __tablename__ = "sign_ins"

    digest: Mapped[str] = mapped_column(primary_key=True)
    key_id: Mapped[str] = mapped_column(ForeignKey("api_keys.id"))
    expires_at: Mapped[datetime]
