"""The database's schema, as Alembic revisions."""

from alembic import command
from alembic.config import Config
from alembic.runtime.migration import MigrationContext
from alembic.script import ScriptDirectory

from fairhead_store.database import Database


def alembic_config(database: Database) -> Config:
    config = Config(attributes={"database": database})
    config.set_main_option("script_location", "fairhead_migrations:")
    return config


def upgrade(database: Database) -> None:
    command.upgrade(alembic_config(database), "head")


def is_current(database: Database) -> bool:
    head = ScriptDirectory.from_config(alembic_config(database)).get_current_head()
    with database.read() as session:
        return MigrationContext.configure(session.connection()).get_current_revision() == head
