"""Nothing that training sees may depend on the labels or values of given test rows."""

import numpy as np
import pandas as pd
import pytest

from fairhead.common.errors import InputError
from fairhead.common.population import Part
from tests.core.planning.people import people

TRAIN = people(
    500, flat=[1], kind=["same"], serial=np.arange(500), person=np.arange(250), code=["1", "2", "x"]
)
TEST = people(300, 1, flat=[1], kind=["same"], serial=range(500, 800), person=[-1], code=["x"])
CHANGES = {
    "one label": {"y": "yes"},
    "flipped labels": {"y": TEST.y.map({"no": "yes", "yes": "no"})},
    "missing labels": {"y": TEST.y.where(TEST.index < 50)},
    "a new group": {"sex": "a"},
    "no groups": {"sex": None},
    "other values": {"flat": TEST.x, "kind": TEST.job, "serial": 0.5, "person": TEST.index},
    "unique words": {"job": [f"job {i}" for i in range(300)], "code": "2024-01-01"},
}


def what_training_sees(planned):
    population = planned.population
    seen = population.rows_in(Part.TRAIN, Part.VALIDATION)
    sizes = population.grouping.constrained
    return (
        planned.spec,
        planned.features,
        population.classes,
        [values[seen].tolist() for values in (population.labels, population.parts)],
        population.grouping.codes[seen].tolist(),
        sizes.rows[sizes.rows.any(axis=1)].tolist(),
        sizes.minimum,
    )


@pytest.mark.parametrize("change", CHANGES)
@pytest.mark.parametrize("extra", [{}, {"group_by": "person"}])
@pytest.mark.parametrize("way", ["column", "dataset"])
def test_test_rows_steer_nothing(plan, way, extra, change):
    def planned(test):
        if way == "dataset":
            return plan(TRAIN, {"held": test}, split={"test": "held", **extra})
        table = pd.concat([test.assign(part="test"), TRAIN.assign(part="train")])
        return plan(table, split={"column": "part", **extra})

    before, after = planned(TEST), planned(TEST.assign(**CHANGES[change]))
    assert what_training_sees(after) == what_training_sees(before)


def test_cells_for_constraints_are_scaled_up_from_the_other_rows(plan):
    grouping = plan(TRAIN, {"held": TEST}, split={"test": "held"}).population.grouping
    both = pd.concat([TRAIN, TEST], ignore_index=True)
    np.testing.assert_array_equal(grouping.judged.rows, pd.crosstab(both.sex, both.y))
    np.testing.assert_allclose(grouping.constrained.rows, pd.crosstab(TRAIN.sex, TRAIN.y) * 1.6)


@pytest.mark.parametrize("stray", ["unknown", "007"])
def test_a_test_row_cannot_turn_numbers_into_categories(plan, stray):
    table = people(part=["train", "test"], grade=["1", "2", "3", stray])
    with pytest.raises(InputError, match=f"'grade' looks numeric, but '{stray}'"):
        plan(table, split={"column": "part"})
