import numpy as np
import pandas as pd
import pytest

from fairhead.common.population import UNKNOWN
from tests.core.planning.people import codes, people, warning


@pytest.mark.parametrize(
    ("values", "asked", "classes", "positive"),
    [
        ([1, 0], None, (0, 1), 1),
        ([1.0, 0.0], True, (0, 1), 1),
        ([1, 0], "0", (0, 1), 0),
        ([10, 2], 10.0, (2, 10), 10),
        ([1.5, -1], "1.50", (-1, 1.5), 1.5),
        ([True, False], None, (False, True), True),
        ([True, False], 0, (False, True), False),
        ([True, False], "True", (False, True), True),
        (["Yes", "no"], None, ("Yes", "no"), "Yes"),
        (["yes", "no"], True, ("no", "yes"), "yes"),
        (["True", "False"], None, ("False", "True"), "True"),
        (["1", "1.0", "0"], 1, ("0", "1"), "1"),
        (["007", "7"], "007", ("7", "007"), "007"),
        (["None", "Mild"], "Mild", ("Mild", "None"), "Mild"),
        (["NA", "EU"], "NA", ("EU", "NA"), "NA"),
        (["b", "c", "a"], None, ("a", "b", "c"), None),
    ],
)
def test_classes_and_the_positive_one(plan, values, asked, classes, positive):
    planned = plan(people(y=values), positive=asked)
    population = planned.population
    assert repr(population.classes) == repr(classes)
    assert repr(planned.spec.positive) == repr(planned.spec.favourable) == repr(positive)
    assert population.positive == (None if positive is None else classes.index(positive))
    assert population.classes[population.labels[0]] == values[0]


def test_the_favourable_outcome_may_be_the_negative_one(plan):
    population = plan(people(), favourable="no").population
    assert (population.positive, population.favourable) == (1, 0)


def test_a_slip_in_the_label_is_pointed_out(plan):
    planned = plan(people(y=["Yes"] * 5 + ["yes", "no"] * 500))
    assert "'Yes', 'yes'" in warning(planned, "similar_values")
    assert "'Yes'" in warning(planned, "rare_class")


def test_a_bin_includes_its_lower_edge(plan):
    table = people(age=[24.9, 25, 60, 61, None])
    grouping = plan(table, sensitive=[{"column": "age", "bins": [25, 61, 200]}]).population.grouping
    assert grouping.keys == (("<25",), ("25 to <61",), ("61 to <200",))
    assert grouping.codes[:5].tolist() == [0, 1, 1, 2, UNKNOWN]


def test_an_edge_is_included_in_single_precision_too(plan):
    table = people(share=[0.6, 0.7]).astype({"share": "float32"})
    population = plan(table, sensitive=[{"column": "share", "bins": [0.7]}]).population
    assert population.grouping.codes[:2].tolist() == [0, 1]


def test_bins_with_one_name_are_one_group(plan):
    sensitive = [{"column": "age", "bins": [25, 61], "names": ["other", "mid", "other"]}]
    grouping = plan(people(age=[20, 40, 70]), sensitive=sensitive).population.grouping
    assert grouping.keys == (("other",), ("mid",))
    assert grouping.codes[:3].tolist() == [0, 1, 0]


def test_intersections_are_constrained_and_each_attribute_is_reported(plan):
    table = people(3000, region=[10.0, 2.0])
    sensitive = ["sex", {"column": "region", "constrain": False}, "job"]
    planned = plan(table, sensitive=sensitive)
    grouping, views = planned.population.grouping, planned.population.views
    assert [grouping.keys[code] for code in grouping.codes] == list(
        zip(table.sex, table.job, strict=True)
    )
    expected = pd.crosstab([table.sex, table.job], table.y)
    np.testing.assert_array_equal(grouping.judged.rows, expected)
    np.testing.assert_array_equal(grouping.constrained.rows, expected)
    assert [view.attributes for view in views] == [("sex",), ("region",), ("job",)]
    assert views[1].keys == (("2",), ("10",))
    assert [feature.name for feature in planned.features] == ["x", "age"]
    assert plan(table).population.views == ()


def test_odd_group_names_stay_and_are_pointed_out(plan):
    planned = plan(people(sex=["NA", "None", "Male", "male ", "?"]))
    grouping = planned.population.grouping
    assert grouping.keys == (("Male",), ("NA",), ("None",), ("male",))
    assert grouping.codes[4] == UNKNOWN
    assert "'NA', 'None'" in warning(planned, "group_may_be_missing")
    assert "'Male', 'male'" in warning(planned, "similar_values")
    assert "200 of 1,000" in warning(planned, "unknown_group")


def cells(**sizes):
    rows = [(sex, y) for sex, pair in sizes.items() for y in (0, 1) for _ in range(pair[y])]
    sex, y = zip(*rows, strict=True)
    return people(len(rows), sex=sex, y=y)


@pytest.mark.parametrize(
    ("table", "fairness", "minimum", "expected"),
    [
        (cells(f=(150, 150), m=(200, 200)), {}, 150, set()),
        (cells(f=(150, 150), m=(200, 200), x=(149, 3)), {}, 150, {"small_cells"}),
        (cells(f=(200, 40), m=(200, 200)), {}, 40, {"min_cell_rows_lowered"}),
        (
            cells(f=(200, 40), m=(200, 200)),
            {"notion": "demographic_parity"},
            40,
            {"min_cell_rows_lowered"},
        ),
        (
            cells(f=(40, 200), m=(200, 200)),
            {"notion": "equal_opportunity"},
            40,
            {"min_cell_rows_lowered"},
        ),
        (cells(f=(200, 10), m=(200, 200)), {}, 10, {"min_cell_rows_lowered"}),
        (cells(f=(200, 0), m=(200, 200)), {}, 150, {"small_cells"}),
        (cells(f=(200, 40), m=(200, 200)), {"min_cell_rows": 100}, 100, {"small_cells"}),
        (cells(f=(6, 6), m=(200, 200)), {"min_cell_rows": 5}, 5, set()),
    ],
)
def test_the_smallest_cell_that_counts(plan, table, fairness, minimum, expected):
    planned = plan(table, fairness=fairness)
    grouping = planned.population.grouping
    assert planned.spec.fairness.min_cell_rows == minimum
    assert (grouping.judged.minimum, grouping.constrained.minimum) == (minimum, minimum)
    assert codes(planned) == expected
