import json

import pytest

from tests.services import QUICK, body, problem

JSON = {"Content-Type": "application/json"}
ABSENT = "0" * 26


def post(api, dataset, changes):
    spec = {k: v for k, v in (QUICK | {"dataset": dataset} | changes).items() if v is not None}
    # Python's encoder, unlike the client's, lets NaN and lone surrogates through.
    return api.post("/v1/jobs", content=json.dumps(spec), headers=JSON)


@pytest.mark.parametrize(
    ("changes", "code", "field"),
    [
        ({"label": None}, "missing_field", "label"),
        ({"seed": -1}, "invalid_value", "seed"),
        ({"positive": []}, "invalid_value", "positive"),
        ({"sensitive": [3]}, "invalid_value", "sensitive.0"),
        ({"sensitive": ["sex", {"bins": [25]}]}, "missing_field", "sensitive.1.column"),
        ({"sensitive": [{"column": "age", "bins": [2, 1]}]}, "invalid_value", "sensitive.0"),
        ({"method": {"name": "fdr", "alpha": [1, "x"]}}, "invalid_value", "method.alpha.1"),
        ({"method": {"name": "fdr", "epochs": -1}}, "invalid_value", "method.epochs"),
        ({"method": {"name": "magic"}}, "invalid_value", "method"),
        ({"split": {"test": 7}}, "invalid_value", "split.test"),
        ({"require": {"speed": {"min": 1}}}, "invalid_value", "require.speed"),
        ({"kind": "compare"}, "invalid_value", None),
        ({"fairness": {"max_gap": float("nan")}}, "invalid_value", "fairness.max_gap"),
        ({"metadata": {"a": [float("inf")]}}, "invalid_value", "metadata.a.0"),
        ({"metadata": {"a": {"b": "\0"}}}, "invalid_text", "metadata.a.b"),
        ({"metadata": {"\ud800": 1}}, "invalid_text", "metadata"),
        ({"label": "\udc00"}, "invalid_text", "label"),
        ({"dataset": "ds_..."}, "dataset_not_found", "dataset"),
        ({"split": {"test": f"ds_{ABSENT}"}}, "dataset_not_found", "split.test"),
        ({"backbone": {"model": f"mdl_{ABSENT}"}}, "model_not_found", "backbone.model"),
    ],
)
def test_a_bad_spec_names_the_one_field_at_fault(api, dataset, changes, code, field):
    refusal = problem(post(api, dataset, changes), 422, code)
    assert refusal["field"] == field
    assert refusal["hint"]
    assert len(refusal["errors"]) <= 1


@pytest.mark.parametrize(
    ("changes", "field", "advice"),
    [
        ({"label": "incme"}, "label", "'income'"),
        ({"positive": None}, "positive", ">50K"),
        ({"backbone": {"name": "resnet18"}}, "backbone.name", "mlp"),
        ({"sensitve": ["sex"]}, "sensitve", "'sensitive'"),
        ({"max_gap": 0.1}, "max_gap", "'fairness.max_gap'"),
        ({"method": {"name": "fdr", "epoch": 5}}, "method.epoch", "'method.epochs'"),
    ],
)
def test_a_spec_that_cannot_work_says_what_would(api, dataset, changes, field, advice):
    refusal = body(post(api, dataset, changes), 422)
    assert refusal["field"] == field
    assert advice in f"{refusal['detail']} {refusal['hint']}"


def test_every_fault_is_listed(api):
    refusal = problem(api.post("/v1/jobs", json={}), 422, "missing_field")
    assert [fault["field"] for fault in refusal["errors"]] == ["dataset", "label", "sensitive"]


@pytest.mark.parametrize(
    ("content", "headers", "status", "code"),
    [
        ("{'label': 1}", JSON, 422, "invalid_json"),
        ("", JSON, 422, "missing_field"),
        ("[]", JSON, 422, "invalid_value"),
        ('{"metadata":' * 99 + "1" + "}" * 99, JSON, 422, "invalid_value"),
        ("[" * 99_999, JSON, 400, "bad_request"),
        (b'{"label": "\xff"}', JSON, 400, "bad_request"),
        ("{}", {"Content-Type": "application/x-www-form-urlencoded"}, 415, "not_json"),
        (" " * (2**20 + 1), JSON, 413, "body_too_large"),
    ],
    ids=["quotes", "empty", "list", "deep", "deeper", "latin", "form", "large"],
)
def test_a_body_that_is_no_spec_is_refused(api, content, headers, status, code):
    problem(api.post("/v1/jobs", content=content, headers=headers), status, code)


@pytest.mark.parametrize(
    ("method", "path", "status", "code"),
    [
        ("GET", "/v1/nothing", 404, "not_found"),
        ("PUT", "/v1/jobs", 405, "method_not_allowed"),
        ("GET", "/v1/jobs/a%00b", 404, "job_not_found"),
        ("GET", f"/v1/jobs/job_{ABSENT}/events", 404, "job_not_found"),
        ("POST", f"/v1/jobs/job_{ABSENT}/cancel", 404, "job_not_found"),
        ("GET", f"/v1/models/mdl_{ABSENT}/download", 404, "model_not_found"),
        ("DELETE", f"/v1/datasets/ds_{ABSENT}", 404, "dataset_not_found"),
        ("GET", "/v1/jobs?after=%00", 422, "invalid_value"),
        ("GET", "/v1/models?limit=0", 422, "invalid_value"),
    ],
)
def test_any_other_mistake_is_a_problem_too(api, method, path, status, code):
    problem(api.request(method, path), status, code)


@pytest.mark.parametrize("ending", ["?wait=nan", f"/events?after={2**64}"])
def test_a_number_out_of_range_is_refused(api, dataset, ending):
    problem(api.get(f"/v1/jobs/{api.submit(dataset)}{ending}"), 422, "invalid_value")
