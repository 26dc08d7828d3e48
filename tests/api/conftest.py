"""An API with no worker, on each database, so that jobs stay queued."""

from contextlib import ExitStack

import pytest

from tests.services import Deployment


@pytest.fixture(scope="package")
def started():
    """By database. pytest itself would start a new API each time that the database changes."""
    with ExitStack() as stack:
        yield stack, {}


@pytest.fixture(scope="package")
def service(started, new_database, tmp_path_factory):
    (stack, services), url = started, new_database()
    if (kind := url.partition(":")[0]) not in services:
        folder = tmp_path_factory.mktemp("api")
        deployment = stack.enter_context(
            Deployment(folder, database_url=url, max_upload_bytes=2**20)
        )
        deployment.migrate()
        services[kind] = deployment, deployment.listen("api")
    return services[kind]


@pytest.fixture(scope="package")
def deployment(service):
    return service[0]


@pytest.fixture(scope="package")
def api(service):
    return service[1]


@pytest.fixture(scope="package")
def dataset(api, small_adult_path):
    return api.upload(small_adult_path)
