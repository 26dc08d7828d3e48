from concurrent.futures import ThreadPoolExecutor
from uuid import uuid4

import pytest

from tests.services import QUICK, body, problem


@pytest.fixture(params=["datasets", "jobs", "models"])
def kind(request):
    return request.param


@pytest.fixture
def post(api, kind, dataset, stored_bundle):
    """Sends one of two different requests, always under the same key."""
    key, bundle = {"Idempotency-Key": str(uuid4())}, stored_bundle.read_bytes()
    requests = {
        "datasets": [{"files": {"file": ("a.csv", f"a,b\n1,{n}\n")}} for n in (1, 2)],
        "jobs": [{"json": QUICK | {"dataset": dataset, "seed": n}} for n in (1, 2)],
        "models": [{"content": bundle}, {"content": bundle + b" "}],
    }
    return lambda which=0: api.post(f"/v1/{kind}", headers=key, **requests[kind][which])


def test_a_key_creates_one_record_and_serves_one_request(api, kind, post):
    before = len(body(api.get(f"/v1/{kind}"))["data"])
    with ThreadPoolExecutor(3) as pool:
        responses = list(pool.map(post, [0, 0, 0]))

    [created] = {response.json()["id"] for response in responses}
    assert sum("idempotent-replayed" in response.headers for response in responses) == 2
    assert len(body(api.get(f"/v1/{kind}"))["data"]) == before + 1
    problem(post(1), 422, "idempotency_key_reused")

    api.post(f"/v1/jobs/{created}/cancel")
    assert api.delete(f"/v1/{kind}/{created}").status_code == 204
    problem(post(), 409, "idempotent_record_deleted")


def test_a_refused_request_does_not_use_up_its_key(api, dataset):
    key, spec = {"Idempotency-Key": str(uuid4())}, QUICK | {"dataset": dataset}
    problem(api.post("/v1/jobs", json=spec | {"label": "x"}, headers=key), 422, "unknown_column")
    body(api.post("/v1/jobs", json=spec, headers=key), 202)
