import gzip
import os
from itertools import islice
from pathlib import Path

import pytest
from hypothesis import settings
from xdist.scheduler import LoadFileScheduling

from fairhead.common.imports import collect_seldom
from tests.certificates import Authority
from tests.servers import S3, PgBouncer, Postgres
from tests.support import ROOT, skip_or_fail

# As in the worker: threads that spin while they wait slow torch down severely on shared cores.
os.environ.setdefault("GOMP_SPINCOUNT", "10000")
# Both libraries would otherwise report to their makers.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
os.environ["MLFLOW_DISABLE_TELEMETRY"] = "true"
# Parallel test runners fill the cores already. Torch's own threads would only wait for each other.
if "PYTEST_XDIST_WORKER" in os.environ:
    os.environ.setdefault("OMP_NUM_THREADS", "1")

collect_seldom()

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


class SharingServices(LoadFileScheduling):
    """Gives one runner all the files that share a service, which then starts and stops once."""

    def _split_scope(self, nodeid):
        folders = (each for each in ("tests/api/", "tests/service/") if nodeid.startswith(each))
        return next(folders, super()._split_scope(nodeid))


def pytest_xdist_make_scheduler(config, log):
    return SharingServices(config, log)


@pytest.fixture(scope="session")
def adult_path():
    return ROOT / "examples" / "adult.csv.gz"


@pytest.fixture(scope="session")
def real_data():
    """Finds one of the public datasets that may not be shipped with the project."""
    folder = Path(os.environ.get("FAIRHEAD_TEST_DATA", ROOT.parent / "shared" / "data"))

    def find(name):
        if not (folder / name).exists():
            skip_or_fail(f"{name} is not in {folder}; set FAIRHEAD_TEST_DATA")
        return folder / name

    return find


@pytest.fixture(scope="session")
def small_adult_path(adult_path, tmp_path_factory):
    """Adult's first 4,000 rows."""
    path = tmp_path_factory.mktemp("data") / "adult.csv"
    with gzip.open(adult_path) as lines:
        path.write_bytes(b"".join(islice(lines, 4001)))
    return path


@pytest.fixture(scope="session")
def stored_bundle():
    """A small model of Adult, as the first release wrote it."""
    return ROOT / "tests" / "contract" / "format-1" / "table.zip"


@pytest.fixture(scope="session")
def postgres():
    with Postgres.running() as server:
        yield server


@pytest.fixture(scope="session")
def pgbouncer(postgres):
    with PgBouncer.running(postgres) as server:
        yield server


@pytest.fixture(scope="session")
def s3():
    with S3.running() as server:
        yield server


@pytest.fixture(scope="session")
def authority(tmp_path_factory):
    return Authority(tmp_path_factory.mktemp("certificates"))


@pytest.fixture(scope="session", params=["sqlite", "postgres"])
def new_database(request, tmp_path_factory):
    """Makes an empty database of either kind, and returns its URL."""
    if request.param == "postgres":
        return request.getfixturevalue("postgres").new_database
    return lambda: f"sqlite:///{tmp_path_factory.mktemp('database')}/fairhead.db"
