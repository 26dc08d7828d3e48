import itertools

import pytest

from fairhead.data.dataset import dataset_from_table
from fairhead.planning.plan import Sources, make_plan
from fairhead.spec import JobSpec


@pytest.fixture(scope="session")
def sources(tmp_path_factory):
    """Stores tables as datasets, under the ids that they are passed as."""
    folder, numbers = tmp_path_factory.mktemp("datasets"), itertools.count()

    def store(**tables):
        return Sources(
            {name: dataset_from_table(t, folder / str(next(numbers))) for name, t in tables.items()}
        )

    return store


@pytest.fixture(scope="session")
def plan(sources):
    """Plans `y` by `sex` on a table; `others` are further datasets by id."""

    def plan(table, others=None, **fields):
        spec = JobSpec(**{"dataset": "main", "label": "y", "sensitive": ["sex"], **fields})
        return make_plan(spec, sources(main=table, **(others or {})))

    return plan
