"""Give datasets and models a name and metadata, link models to their sources, and index them"""

import hashlib
import json
from collections.abc import Iterator, Sequence
from decimal import Decimal
from typing import Any

import sqlalchemy as sa
from alembic import op
from pydantic_core import to_json

revision = "0002"
down_revision = "0001"

_BATCH = 1000
_LINKS = ("dataset_id", "parent_id")


def upgrade() -> None:
    for table in ("datasets", "models"):
        op.add_column(table, sa.Column("name", sa.Text(), nullable=True))
        op.add_column(
            table,
            sa.Column("metadata", sa.JSON(none_as_null=True), server_default="{}", nullable=False),
        )
    for column in _LINKS:
        op.add_column("models", sa.Column(column, sa.Text(), nullable=True))
    terms = op.create_table(
        "search_terms",
        sa.Column("term", sa.Text(), nullable=False),
        sa.Column("record_id", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("term", "record_id", name=op.f("pk_search_terms")),
    )
    op.create_index("ix_search_terms_record_id", "search_terms", ["record_id"])

    _index_jobs(terms)
    _link_models(terms)


def downgrade() -> None:
    op.drop_table("search_terms")
    for column in _LINKS:
        op.drop_column("models", column)
    for table in ("datasets", "models"):
        op.drop_column(table, "name")
        op.drop_column(table, "metadata")


def _index_jobs(terms: sa.Table) -> None:
    jobs = sa.table(
        "jobs", sa.column("id"), sa.column("project"), sa.column("resolved_spec", sa.JSON)
    )
    for batch in _batches(jobs):
        found = [_terms(job, "job", job.resolved_spec.get("metadata", {})) for job in batch]
        op.bulk_insert(terms, [term for each in found for term in each])


def _link_models(terms: sa.Table) -> None:
    """A model remembers its job's spec, even after the job has been deleted."""
    texts = (sa.column(name, sa.Text) for name in ("id", "project", "job_id", *_LINKS))
    objects = (sa.column(name, sa.JSON) for name in ("summary", "metadata"))
    models = sa.table("models", *texts, *objects)
    for batch in _batches(models):
        # The spec in an uploaded bundle names the records of wherever it was made.
        for model in (each for each in batch if each.job_id):
            spec = model.summary["provenance"]["spec"]
            op.execute(
                models.update()
                .where(models.c.id == model.id)
                .values(
                    dataset_id=spec["dataset"],
                    parent_id=spec["backbone"]["model"],
                    metadata=spec["metadata"],
                )
            )
            op.bulk_insert(terms, _terms(model, "model", spec["metadata"]))


def _batches(table: sa.TableClause) -> Iterator[Sequence[Any]]:
    query, last = sa.select(table).order_by(table.c.id).limit(_BATCH), ""
    while rows := op.get_bind().execute(query.where(table.c.id > last)).all():
        yield rows
        last = rows[-1].id


def _terms(record: Any, noun: str, metadata: object) -> list[dict[str, str]]:
    """As `fairhead_store.database.search` made them at this revision."""
    texts = {json.dumps([record.project, noun, *fact]) for fact in _facts("metadata", metadata)}
    hashes = (hashlib.sha256(text.encode()).hexdigest()[:32] for text in texts)
    return [{"term": term, "record_id": record.id} for term in hashes]


def _facts(field: str, value: object) -> Iterator[tuple[str, str]]:
    if isinstance(value, dict):
        for key, item in value.items():
            yield from _facts(f"{field}.{key}", item)
    elif isinstance(value, list):
        for item in value:
            yield from _facts(field, item)
    elif isinstance(value, float):
        short, in_full = repr(value), f"{Decimal(repr(value)).normalize():f}"
        spellings = short, short.replace("e-0", "e-"), in_full, to_json(value).decode()
        yield from ((field, each) for each in spellings)
    else:
        yield field, value if isinstance(value, str) else json.dumps(value)
