from contextlib import closing

import pytest
from alembic import command
from alembic.migration import MigrationContext
from alembic.operations import Operations
from sqlalchemy import inspect

from fairhead_migrations import alembic_config, is_current, upgrade
from fairhead_store.database import Database
from tests.store.jobs import statuses, submit


@pytest.fixture
def database(new_database):
    with closing(Database(new_database())) as database:
        yield database


def test_the_revisions_build_what_the_models_declare(database):
    assert not is_current(database)
    upgrade(database)
    upgrade(database)
    assert is_current(database)
    command.check(alembic_config(database))


def test_the_revisions_can_be_undone(database):
    upgrade(database)
    command.downgrade(alembic_config(database), "base")
    with database.read() as session:
        assert inspect(session.connection()).get_table_names() == ["alembic_version"]


def test_altering_a_table_keeps_the_rows_that_refer_to_it(database):
    upgrade(database)
    submit(database)
    with database.change_schema() as connection:
        operations = Operations(MigrationContext.configure(connection))
        with operations.batch_alter_table("jobs") as jobs:
            jobs.alter_column("crashes", nullable=True)
    assert statuses(database) == ["queued"]
