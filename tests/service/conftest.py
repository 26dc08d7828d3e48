import pytest

from tests.installs import build_wheel
from tests.services import Deployment
from tests.support import ROOT


@pytest.fixture(scope="package")
def deployment(tmp_path_factory):
    # Characters that a URL, a shell or a format string would take for its own.
    folder = tmp_path_factory.mktemp("embedded") / "50% off? #é"
    folder.mkdir()
    with Deployment(folder) as deployment:
        yield deployment


@pytest.fixture(scope="package")
def api(deployment):
    return deployment.listen("serve")


@pytest.fixture(scope="package")
def client_wheel(tmp_path_factory):
    return build_wheel(ROOT / "client", tmp_path_factory.mktemp("client"))
