import pytest

from tests.services import Deployment


@pytest.fixture(scope="session")
def deployment(tmp_path_factory):
    # Characters that a URL, a shell or a format string would take for its own.
    folder = tmp_path_factory.mktemp("embedded") / "50% off? #é"
    folder.mkdir()
    with Deployment(folder) as deployment:
        yield deployment


@pytest.fixture(scope="session")
def api(deployment):
    return deployment.listen("serve")
