"""The workers that have announced themselves, and what the service keeps track of for itself."""

from datetime import datetime

from sqlalchemy import BigInteger, Integer
from sqlalchemy.orm import Mapped, mapped_column

from fairhead_store.tables.base import Base, Json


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
    """A prefix with blobs that no record names any more."""

    __tablename__ = "erasures"
    # SQLite would otherwise use an id again, while a slow process is about to delete it.
    __table_args__ = ({"sqlite_autoincrement": True},)

    id: Mapped[int] = mapped_column(BigInteger().with_variant(Integer, "sqlite"), primary_key=True)
    prefix: Mapped[str]


class Installation(Base):
    """One row, whose id the storage holds too."""

    __tablename__ = "installation"

    id: Mapped[str] = mapped_column(primary_key=True)


class Tally(Base):
    """A sum that only grows, whatever is deleted, as Prometheus expects of a counter."""

    __tablename__ = "tallies"

    name: Mapped[str] = mapped_column(primary_key=True)
    label: Mapped[str] = mapped_column(primary_key=True)
    value: Mapped[float]
