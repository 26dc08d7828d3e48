"""Run by Alembic: for `fairhead migrate`, and for `alembic revision --autogenerate`."""

from typing import Literal

from alembic import context

from fairhead_store.database import Database
from fairhead_store.database.tables import Base, UtcDateTime
from fairhead_store.settings import Settings


def _render_item(kind: str, item: object, _context: object) -> str | Literal[False]:
    # A revision must keep its meaning when the tables' code changes, so it imports none of it.
    return "sa.DateTime(timezone=True)" if isinstance(item, UtcDateTime) else False


database = context.config.attributes.get("database") or Database(Settings().database_url)
with database.change_schema() as connection:
    context.configure(
        connection, target_metadata=Base.metadata, render_as_batch=True, render_item=_render_item
    )
    context.run_migrations()
