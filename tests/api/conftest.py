"""An API with no worker, on each database, so that jobs stay queued."""

import pytest

from tests.services import Deployment


@pytest.fixture(scope="session")
def deployment(new_database, tmp_path_factory):
    settings = {"database_url": new_database(), "max_upload_bytes": 2**20}
    with Deployment(tmp_path_factory.mktemp("api"), **settings) as deployment:
        deployment.migrate()
        yield deployment


@pytest.fixture(scope="session")
def api(deployment):
    return deployment.listen("api")


@pytest.fixture(scope="session")
def dataset(api, small_adult_path):
    return api.upload(small_adult_path)
