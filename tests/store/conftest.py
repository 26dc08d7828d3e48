from contextlib import closing

import pytest

from fairhead_migrations import upgrade
from fairhead_store.blobs.folder import FolderBlobs
from fairhead_store.database import Database
from tests.store.jobs import store_rows


@pytest.fixture
def database(new_database):
    with closing(Database(new_database())) as database:
        upgrade(database)
        yield database


@pytest.fixture
def blobs(tmp_path):
    return FolderBlobs(tmp_path / "storage")


@pytest.fixture
def upload(database, blobs):
    def upload(text="a,b\n1,2\n", **options):
        return store_rows(database, blobs, text, **options)

    return upload
