from contextlib import closing

import pytest

from fairhead_migrations import upgrade
from fairhead_store.blobs import Blobs
from fairhead_store.database import Database


@pytest.fixture
def database(new_database):
    with closing(Database(new_database())) as database:
        upgrade(database)
        yield database


@pytest.fixture
def blobs(tmp_path):
    return Blobs(tmp_path / "storage")
