import numpy as np
import pytest

from fairhead.common.errors import InputError
from tests.core.planning.people import people

THREE = {"y": ["a", "b", "c"]}
PARTS = {"part": ["train", "train", "test"]}
BY_COLUMN = {"split": {"column": "part"}}

# Columns to change, spec fields, then the code, the field and words of the refusal.
CASES = [
    ({}, {"dataset": "other"}, "unknown_dataset", "dataset", "'other'"),
    ({}, {"label": "Y"}, "unknown_column", "label", "Did you mean 'y'"),
    ({}, {"sensitive": ["sex", "agee"]}, "unknown_column", "sensitive.1", "'age'"),
    ({}, {"exclude": ["jobs"]}, "unknown_column", "exclude.0", "'job'"),
    ({}, {"categorical": ["z"]}, "unknown_column", "categorical.0", "Choose from"),
    ({}, {"id_column": ""}, "unknown_column", "id_column", "''"),
    ({}, {"sensitive": ["y"]}, "label_is_sensitive", "sensitive.0", "'y'"),
    ({}, {"sensitive": ["sex", "sex"]}, "conflicting_roles", "sensitive.1", "'sex'"),
    ({}, {"split": {"group_by": "y"}}, "conflicting_roles", "split.group_by", "'y'"),
    ({"y": ["yes", None]}, {}, "single_class", "label", "'yes'"),
    ({"y": [None]}, {}, "single_class", "label", "no values"),
    ({"y": [[1], [2]]}, {}, "unsupported_column", "label", "list"),
    ({}, {"label": "x"}, "too_many_classes", "label", "1,000"),
    ({}, {"label": "age"}, "too_many_classes", "label", "categorical"),
    ({"y": [1, 2]}, {}, "positive_required", "positive", "1, 2"),
    ({}, {"positive": "Yess"}, "unknown_positive", "positive", "Did you mean 'yes'"),
    ({"y": [1, 2]}, {"positive": True}, "unknown_positive", "positive", "True"),
    ({}, {"favourable": "maybe"}, "unknown_favourable", "favourable", "'maybe'"),
    (THREE, {"fairness": {"notion": "equal_opportunity"}}, "positive_required", "positive", "'c'"),
    (THREE, {"fairness": {"notion": "recourse"}}, "favourable_required", "favourable", "recourse"),
    (THREE, {"require": {"impact_ratio": {"min": 0.8}}}, "positive_required", "positive", "impact"),
    (
        {},
        {"sensitive": [{"column": "job", "bins": [1]}]},
        "bins_need_numbers",
        "sensitive.0.bins",
        "'job'",
    ),
    ({}, {"sensitive": [{"column": "age", "bins": [99]}]}, "too_few_groups", "sensitive.0", "<99"),
    ({}, {"sensitive": ["age"]}, "too_many_groups", "sensitive.0", "bins"),
    (
        {},
        {"sensitive": ["age", "job", "sex"], "categorical": ["age"]},
        "too_many_groups",
        "sensitive",
        "together",
    ),
    (
        {},
        {"sensitive": [{"column": "sex", "constrain": False}]},
        "nothing_constrained",
        "sensitive",
        "at least one",
    ),
    ({"sex": ["f"] * 5 + ["m"] * 995}, {}, "too_few_groups", "sensitive", "takes 10"),
    (
        {"a": ["p", "q", None, None], "b": [None, None, "p", "q"]},
        {"sensitive": ["a", "b"]},
        "too_few_groups",
        "sensitive",
        "has 0",
    ),
    ({}, {"fairness": {"min_cell_rows": 400}}, "too_few_groups", "fairness.min_cell_rows", "400"),
    ({}, {"split": {"train": 0.8, "test": 0.3}}, "bad_split_fractions", "split", "1.1"),
    ({}, {"split": {"train": 0.8, "validation": 0.2}}, "bad_split_fractions", "split", "test"),
    (
        {},
        {"split": {"train": 0.5, "validation": 0.2, "test": 0.2}},
        "bad_split_fractions",
        "split",
        "0.9",
    ),
    ({}, {"split": {"test": "main"}}, "contradictory_split", "split.test", "same rows"),
    (
        PARTS,
        {"split": {"column": "part", "test": 0.2}},
        "contradictory_split",
        "split.test",
        "'part'",
    ),
    (
        {"part": ["train", "val", "test"]},
        {"split": {"column": "part", "validation": 0.2}},
        "contradictory_split",
        "split.validation",
        "already",
    ),
    ({"part": ["train", "tset"]}, BY_COLUMN, "bad_split_value", "split.column", "'tset'"),
    ({"part": ["train", "test", None]}, BY_COLUMN, "bad_split_value", "split.column", "row 2"),
    ({"part": ["train"]}, BY_COLUMN, "empty_part", "split", "test"),
    ({"part": ["test"]}, BY_COLUMN, "single_class", "label", "outside the test rows"),
    ({"site": ["a"]}, {"split": {"group_by": "site"}}, "empty_part", "split", "group_by"),
    (
        {"part": ["train", "val", "test"], "y": ["no", "yes", "no"]},
        BY_COLUMN,
        "class_not_in_train",
        "split",
        "'yes'",
    ),
    ({**PARTS, "y": ["no", "yes", "yes."]}, BY_COLUMN, "unseen_label", "label", "'yes.'"),
    (
        {**PARTS, "sex": ["f", "f", "m"]},
        BY_COLUMN,
        "too_few_groups",
        "sensitive",
        "outside the test",
    ),
    ({"id": [1, None]}, {"id_column": "id"}, "missing_id", "id_column", "row 1"),
    ({"id": ["a", "b"]}, {"id_column": "id"}, "duplicate_id", "id_column", "group_by"),
    ({}, {"exclude": ["x", "age", "job"]}, "no_features", "exclude", "No column"),
    ({"x": [1.0, np.inf]}, {}, "infinite_value", "dataset", "'x'"),
    ({"x": [*map(str, range(99)), "#DIV/0!"]}, {}, "mixed_column", "dataset", "'#DIV/0!'"),
    ({"x": [f"${i},000" for i in range(1, 99)]}, {}, "mixed_column", "dataset", "'$"),
    ({"x": [*map(str, range(40)), *["secret"] * 40]}, {}, "mixed_column", "dataset", "'secret'"),
    ({"x": [f"({i}.5)" for i in range(40)]}, {}, "mixed_column", "dataset", "'(0.5)'"),
    ({"x": [f"{i}.5-" for i in range(40)]}, {}, "mixed_column", "dataset", "'0.5-'"),
    ({}, {"backbone": {"name": "resnet18"}}, "backbone_mismatch", "backbone.name", "images"),
]


@pytest.mark.parametrize(
    ("columns", "fields", "code", "field", "words"), CASES, ids=[case[2] for case in CASES]
)
def test_a_spec_that_cannot_work_is_refused(plan, columns, fields, code, field, words):
    with pytest.raises(InputError) as refusal:
        plan(people(**columns), **fields)
    assert (refusal.value.code, refusal.value.field) == (code, field)
    assert words in str(refusal.value)
    assert refusal.value.hint


@pytest.mark.parametrize(
    ("test", "code", "words"),
    [
        (people(seed=1).drop(columns="job"), "missing_column", "test dataset has no column 'job'"),
        (people(seed=1, y=["no.", "yes."]), "unseen_label", "'no.', 'yes.'"),
        (people(seed=1, age=["40", "old"]), "not_a_number", "'age'.*'old'"),
    ],
)
def test_a_test_dataset_must_match_the_main_one(plan, test, code, words):
    with pytest.raises(InputError, match=words) as refusal:
        plan(people(), {"held": test}, split={"test": "held"})
    assert refusal.value.code == code
