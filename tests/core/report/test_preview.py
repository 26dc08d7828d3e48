import numpy as np
import pytest

from benchmarks.coverage import VerdictCase, statuses
from fairhead.common.population import UNKNOWN, Part
from fairhead.report.preview import preview
from tests.core.metrics.people import in_cells, population_of
from tests.core.report.reports import spec_of


def confirmable(cells, clusters=None, parts=None, **fairness):
    population = population_of(*in_cells(cells), clusters=clusters, parts=parts)
    return preview(spec_of(**fairness), population).smallest_confirmable_budget


def test_it_counts_parts_and_cells():
    groups, labels = in_cells([[400, 400], [400, 40], [20, 20]])
    parts = np.resize([Part.TRAIN, Part.TRAIN, Part.VALIDATION, Part.TEST], len(labels))
    population = population_of(
        np.where(groups == 2, UNKNOWN, groups), labels, minimum=150, parts=parts
    )
    seen = preview(spec_of(), population).model_dump()
    assert seen["rows"] == {
        "total": 1280,
        "train": 640,
        "validation": 320,
        "test": 320,
        "unlabelled": 0,
        "skipped": 0,
    }
    assert seen["unknown_group_rows"] == 40
    assert seen["groups"][1] == {
        "key": {"g": "g1"},
        "rows": 440,
        "cells": [
            {"label": 0, "rows": 400, "test_rows": 100, "left_out": False},
            {"label": 1, "rows": 40, "test_rows": 10, "left_out": True},
        ],
    }


@pytest.mark.parametrize("cells", [((1500, 700), (1000, 354)), ((300, 300),) * 4])
def test_a_fair_model_confirms_the_budget_about_as_often_as_promised(cells):
    case = VerdictCase("", cells, ((0.8, 0.8),) * len(cells), confirmable(cells).value)
    assert 0.75 <= statuses(case, simulations=400)["met"] / 400 <= 0.92


def test_clusters_count_as_single_rows():
    clustered = confirmable([[1000, 1000]] * 2, clusters=np.arange(4000) // 5)
    assert clustered.value == confirmable([[200, 200]] * 2).value
    assert "cluster" in clustered.assumption


def test_it_says_why_there_is_no_figure():
    untested = np.repeat([Part.TEST, Part.TRAIN], [300, 100])
    for budget, reason in [
        (confirmable([[100, 100]] * 2, notion="max_min"), "depends on the model"),
        (confirmable([[100, 100]] * 2, notion="recourse"), "depends on the model"),
        (confirmable([[100, 100]] * 2, parts=untested), "no test rows"),
        (confirmable([[1, 1]] * 2), "too few"),
    ]:
        assert budget.value is None
        assert reason in budget.reason
