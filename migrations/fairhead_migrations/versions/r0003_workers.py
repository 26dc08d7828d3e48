"""Add workers, erasures, and what scheduling needs of a job"""

from uuid import uuid4

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    op.create_table(
        "workers",
        sa.Column("id", sa.Text(), primary_key=True),
        sa.Column("host", sa.Text(), nullable=False),
        sa.Column("version", sa.Text(), nullable=False),
        sa.Column("queue", sa.Text(), nullable=False),
        sa.Column("device", sa.JSON(none_as_null=True), nullable=False),
        sa.Column("started_at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("expires_at", sa.DateTime(timezone=True), nullable=False),
    )
    op.create_table(
        "erasures",
        sa.Column("id", sa.BigInteger().with_variant(sa.Integer(), "sqlite"), primary_key=True),
        sa.Column("prefix", sa.Text(), nullable=False),
        sqlite_autoincrement=True,
    )
    installation = op.create_table("installation", sa.Column("id", sa.Text(), primary_key=True))
    op.bulk_insert(installation, [{"id": uuid4().hex}])

    with op.batch_alter_table("jobs") as jobs:
        jobs.alter_column("publish_at", new_column_name="available_at")
        jobs.alter_column("publishes", new_column_name="postponements")
        jobs.add_column(sa.Column("seconds_run", sa.Double(), nullable=False, server_default="0"))
        jobs.add_column(sa.Column("requeue_reason", sa.Text()))
        jobs.create_index("ix_jobs_predictions_key", ["predictions_key"])
    op.create_index("ix_jobs_backlog", "jobs", ["status", sa.desc(sa.column("priority")), "id"])


def downgrade() -> None:
    op.drop_index("ix_jobs_backlog", "jobs")
    with op.batch_alter_table("jobs") as jobs:
        jobs.drop_index("ix_jobs_predictions_key")
        jobs.drop_column("requeue_reason")
        jobs.drop_column("seconds_run")
        jobs.alter_column("postponements", new_column_name="publishes")
        jobs.alter_column("available_at", new_column_name="publish_at")
    for table in ("installation", "erasures", "workers"):
        op.drop_table(table)
