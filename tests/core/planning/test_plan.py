from dataclasses import asdict

import numpy as np
import pytest

from fairhead.common.population import Part
from fairhead.data.dataset import read_dataset
from fairhead.planning.plan import Sources, make_plan
from fairhead.spec import JobSpec
from tests.core.planning.people import people


def test_adult_by_sex(adult_path, tmp_path):
    spec = JobSpec(dataset="d", label="income", positive=">50K", sensitive=["sex"])
    planned = make_plan(spec, Sources({"d": read_dataset(adult_path, tmp_path)}))
    population = planned.population
    assert population.grouping.judged.rows.tolist() == [[14_423, 1769], [22_732, 9918]]
    tested = population.rows_in(Part.TEST)
    women = population.grouping.codes[tested] == 0
    assert population.labels[tested][women].sum() in (353, 354)
    assert (len(planned.features), planned.warnings) == (13, ())
    assert planned.spec.backbone.name == "mlp"


@pytest.mark.parametrize("count", [200, 2000])
@pytest.mark.parametrize(
    "fields",
    [
        {},
        {"split": {"train": 0.7, "test": 0.3}, "favourable": False},
        {"split": {"test": 1 / 3, "group_by": "key"}},
        {"split": {"column": "part"}},
        {"split": {"test": "held"}},
        {"split": {"validation": "held"}},
        {"id_column": "key"},
    ],
)
def test_a_resolved_spec_plans_the_same_again(sources, count, fields):
    columns = {"key": range(count), "part": ["train", "train", "test"]}
    stored = sources(main=people(count, **columns), held=people(count, 1, y=["no"], **columns))
    first = make_plan(JobSpec(dataset="main", label="y", sensitive=["sex"], **fields), stored)
    again = make_plan(JobSpec.model_validate_json(first.spec.model_dump_json()), stored)
    assert (again.spec, again.features, again.warnings) == (
        first.spec,
        first.features,
        first.warnings,
    )
    np.testing.assert_equal(asdict(again.population), asdict(first.population))


def test_the_digest_follows_the_datasets_and_their_order(plan):
    a, b = people(seed=1), people(seed=2)
    split = {"test": "held"}
    digests = [plan(a), plan(a, {"held": b}, split=split), plan(b, {"held": a}, split=split)]
    assert len({planned.rows.digest for planned in digests}) == 3
    assert plan(a, seed=5).rows.digest == digests[0].rows.digest
