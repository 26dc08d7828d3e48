"""Add API keys, idempotency receipts and the sizes of stored files"""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"

_INDEXED = (
    ("datasets", "project"),
    ("datasets", "table_key"),
    ("datasets", "archive_key"),
    ("jobs", "project"),
    ("models", "project"),
    ("models", "bundle_key"),
)
_SIZES = ("table_bytes", "archive_bytes")


def upgrade() -> None:
    op.create_table(
        "api_keys",
        sa.Column("id", sa.Text(), nullable=False),
        sa.Column("digest", sa.Text(), nullable=False),
        sa.Column("project", sa.Text(), nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("read_only", sa.Boolean(), nullable=False),
        sa.Column("created_at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("revoked_at", sa.DateTime(timezone=True), nullable=True),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_api_keys")),
        sa.UniqueConstraint("digest", name=op.f("uq_api_keys_digest")),
    )
    op.create_table(
        "receipts",
        sa.Column("project", sa.Text(), nullable=False),
        sa.Column("key", sa.Text(), nullable=False),
        sa.Column("fingerprint", sa.Text(), nullable=False),
        sa.Column("record_id", sa.Text(), nullable=False),
        sa.Column("expires_at", sa.DateTime(timezone=True), nullable=False),
        sa.PrimaryKeyConstraint("project", "key", name=op.f("pk_receipts")),
    )
    op.create_index(op.f("ix_receipts_expires_at"), "receipts", ["expires_at"])
    for table, name in _INDEXED:
        op.create_index(op.f(f"ix_{table}_{name}"), table, [name])
    for name in _SIZES:
        column = sa.Column(name, sa.BigInteger(), nullable=False, server_default="0")
        op.add_column("datasets", column)


def downgrade() -> None:
    with op.batch_alter_table("datasets") as datasets:
        for name in _SIZES:
            datasets.drop_column(name)
    for table, name in _INDEXED:
        op.drop_index(op.f(f"ix_{table}_{name}"), table)
    op.drop_table("receipts")
    op.drop_table("api_keys")
