import os
from pathlib import Path

import pytest
from hypothesis import settings

from tests.support import ROOT, skip_or_fail

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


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
