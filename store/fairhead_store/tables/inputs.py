"""Datasets and models."""

from sqlalchemy import BigInteger
from sqlalchemy.orm import Mapped, mapped_column

from fairhead_store.tables.base import Json, Resource


class DatasetRecord(Resource):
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


class ModelRecord(Resource):
    __tablename__ = "models"
    noun = "model"

    job_id: Mapped[str | None] = mapped_column(unique=True)
    """No foreign key: a model outlives the job that made it."""
    size_bytes: Mapped[int] = mapped_column(BigInteger)
    summary: Mapped[Json]
    bundle_key: Mapped[str] = mapped_column(index=True)
