import numpy as np
import pytest

import fairhead
from fairhead.data.tables import as_table


def table(values):
    rows = 120 * len(values)
    return {
        "y": values * 120,
        "sex": ["f", "m"] * (rows // 4) + ["m", "f"] * (rows // 4),
        "x": np.arange(rows) % 7 / 2,
    }


@pytest.mark.parametrize(
    ("values", "fields", "classes", "codes"),
    [
        (["yes", "Y", "no"], {"label_map": {"Y": "yes"}}, ("no", "yes"), [1, 1, 0]),
        ([1, 2], {"label_map": {"1": True, "2.0": False}}, (False, True), [1, 0]),
        (["bad", "good"], {"label_map": {"good": 1, "bad": 0}}, (0, 1), [0, 1]),
        ([0, 1], {"label_map": {"0": 1, "1": 0}}, (0, 1), [1, 0]),
        ([1, 2, 3], {"label_map": {"3": "top"}, "positive": "top"}, ("1", "2", "top"), [0, 1, 2]),
        ([9.5, 10, None, 70], {"label_threshold": 10}, (False, True), [0, 1, -1, 1]),
    ],
)
def test_labels_are_mapped_or_cut(plan, values, fields, classes, codes):
    population = plan(table(values), **fields).population

    assert list(map(repr, population.classes)) == list(map(repr, classes))
    assert population.labels[: len(codes)].tolist() == codes
    assert population.positive == len(classes) - 1


@pytest.mark.parametrize(
    ("values", "fields", "words"),
    [
        (["yes", "no"], {"label_map": {"yess": "no"}}, "Did you mean 'yes'"),
        (["yes", "no"], {"label_map": {"yes": "no"}}, "only the value 'no'"),
        (["yes", "no"], {"label_threshold": 1}, "must hold numbers"),
        ([1, 2], {"label_threshold": 1, "label_map": {"1": 2}}, "not both"),
    ],
)
def test_a_map_or_threshold_that_cannot_work_is_refused(plan, values, fields, words):
    with pytest.raises(ValueError, match=words):
        plan(table(values), **fields)


def test_adult_trains_and_tests_on_its_files_as_published(real_data, adult_path):
    columns = as_table(adult_path).column_names
    job = {
        "read": {"columns": columns},
        "datasets": {"published_test": real_data("adult.test")},
        "split": {"test": "published_test"},
        "label": "income",
        "positive": ">50K",
        "sensitive": ["sex"],
        "backbone": {"name": "none"},
        "method": {"name": "fdr", "learning_rate": 0.003, "epochs": 300, "alpha": 1},
    }
    with pytest.raises(fairhead.InputError, match=r"'<=50K\.', '>50K\.'.*label_map"):
        fairhead.finetune(real_data("adult.data"), **job)

    label_map = {">50K.": ">50K", "<=50K.": "<=50K"}
    report = fairhead.finetune(real_data("adult.data"), **job, label_map=label_map).report

    assert (report["rows"]["total"], report["rows"]["test"]) == (48_842, 16_281)
    assert report["test"]["baseline"]["metrics"]["auc"]["value"] > 0.89


def test_german_credit_trains_on_its_file_as_published(real_data):
    report = fairhead.finetune(
        real_data("german.data"),
        read={"header": False},
        label="column_20",
        positive=1,
        sensitive=[{"column": "column_12", "bins": [26]}],
    ).report

    assert report["rows"]["total"] == 1000
    assert report["test"]["baseline"]["metrics"]["auc"]["value"] > 0.7
