from zipfile import ZipFile

import numpy as np
import pyarrow as pa
import pytest

from fairhead.backbones.architecture import Architecture
from fairhead.bundle.manifest import MANIFEST, Manifest
from fairhead.common.errors import InputError
from fairhead.modalities.base import Feature
from fairhead.modalities.table.encoding import TableEncoder
from fairhead.planning.plan import Sources, make_plan
from fairhead.spec import JobSpec
from tests.core.planning.people import codes, people, warning

RANDOM = np.random.default_rng(0)


def kinds(planned):
    return {feature.name: feature.kind for feature in planned.features}


def test_columns_with_another_role_are_no_features(plan):
    table = people(key=range(1000), person=range(500), weight=[1, 2])
    fields = {"id_column": "key", "split": {"group_by": "person"}, "exclude": ["weight"]}
    planned = plan(table, **fields)
    assert kinds(planned) == {"x": "numeric", "age": "numeric", "job": "categorical"}
    assert not planned.warnings
    assert kinds(plan(table, sensitive_as_input=True, **fields))["sex"] == "categorical"


@pytest.mark.parametrize(
    ("name", "values", "code"),
    [
        ("number", range(1000), "identifier_column"),
        ("number", np.arange(1000.0), "identifier_column"),
        ("account", RANDOM.integers(10**9, 10**10, 1000), "identifier_column"),
        ("customerId", RANDOM.integers(0, 10**6, 200), "identifier_column"),
        ("email", [f"p{i}@example.org" for i in range(1000)], "identifier_column"),
        ("joined", ["2024-01-31", "2023-12-01T10:00:00Z", "NA"], "date_column"),
        ("joined", ["31.01.2024", "1/31/24", "31 Jan 2024", "January 31, 2024"], "date_column"),
        ("joined", [np.datetime64("2024-01-31T00:00:00") + i for i in (0, 1)], "date_column"),
        ("start_date", [45_000, 45_100], "date_column"),
        ("note", [f"called {i} times about the late bill" for i in range(900)], "free_text_column"),
        ("same", [3], "constant_column"),
        ("same", ["a"], "constant_column"),
        ("same", [None], "constant_column"),
        ("tags", [["a"], ["b"]], "unsupported_column"),
    ],
)
def test_a_column_that_should_not_be_learnt_from_is_left_out_aloud(plan, name, values, code):
    planned = plan(people(**{name: values}))
    assert name not in kinds(planned)
    assert repr(name) in warning(planned, code)


@pytest.mark.parametrize(
    ("name", "values", "kind", "expected"),
    [
        ("income", RANDOM.permutation(10**6)[:1000], "numeric", set()),
        ("paid", [True, False], "numeric", set()),
        ("ticked", [1, None], "numeric", set()),
        ("up_to_date", [0, 1], "numeric", set()),
        ("store_id", [1, 2, 3], "categorical", set()),
        ("month", ["may", "jun"], "categorical", set()),
        ("band", ["10-14", "15-19"], "categorical", set()),
        ("zip", [f"{i:05}" for i in range(9990, 10050)], "categorical", set()),
        ("size", ["1", "2", "3"] * 9 + ["many"], "categorical", {"numbers_as_text"}),
        ("size", ["1", "2", "3"], "categorical", {"numbers_as_text"}),
        ("town", [f"t{i}" for i in range(300)], "categorical", {"many_categories"}),
        ("town", ["Oslo", "oslo"], "categorical", {"similar_values"}),
    ],
)
def test_an_ordinary_column_is_a_feature(plan, name, values, kind, expected):
    planned = plan(people(**{name: values}))
    assert kinds(planned)[name] == kind
    assert codes(planned) == expected


def test_categorical_marks_codes_and_overrides_a_guess(plan):
    planned = plan(people(store_id=range(50)), categorical=["age", "store_id"])
    assert kinds(planned)["age"] == kinds(planned)["store_id"] == "categorical"
    assert not planned.warnings


def test_a_test_dataset_may_lack_the_columns_that_are_left_out(plan):
    planned = plan(people(serial=range(1000)), {"held": people(seed=1)}, split={"test": "held"})
    assert list(kinds(planned)) == ["x", "age", "job"]


@pytest.fixture
def from_stored(sources, tmp_path):
    def plan(features, **fields):
        table = pa.table({feature.name: [1, 2] for feature in features})
        manifest = Manifest(
            kind="table",
            label="y",
            classes=["no", "yes"],
            positive=1,
            backbone=Architecture("mlp", hidden=(8,)),
            encoder=TableEncoder.fit(table, features).to_json(),
            calibration=None,
            provenance={},
        )
        with ZipFile(tmp_path / "model.zip", "w") as bundle:
            bundle.writestr(MANIFEST, manifest.model_dump_json())
        spec = JobSpec(dataset="d", label="y", sensitive=["sex"], backbone={"model": "m"}, **fields)
        return make_plan(spec, Sources(sources(d=people()).datasets, {"m": tmp_path / "model.zip"}))

    return plan


def test_a_stored_model_brings_its_own_features(from_stored):
    features = (Feature("age", "categorical"), Feature("x", "numeric"))
    assert from_stored(features).features == features


@pytest.mark.parametrize(
    ("feature", "code"),
    [
        (Feature("height", "numeric"), "missing_column"),
        (Feature("job", "numeric"), "not_a_number"),
        (Feature("sex", "categorical"), "conflicting_roles"),
        (Feature("y", "categorical"), "conflicting_roles"),
    ],
)
def test_a_stored_model_that_does_not_fit_the_job_is_refused(from_stored, feature, code):
    with pytest.raises(InputError, match=repr(feature.name)) as refusal:
        from_stored([feature])
    assert (refusal.value.code, refusal.value.field) == (code, "backbone.model")
