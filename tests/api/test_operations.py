import re
import subprocess
import sys

from tests.processes import wait_until
from tests.services import QUICK, body, log_lines


def test_the_api_and_the_worker_load_without_torch():
    script = """
import sys
import fairhead_api.app, fairhead_cli.server.serving, fairhead_store.settings, fairhead_worker.app
fairhead_api.app.create_app(fairhead_store.settings.Settings()).openapi()
print(*sys.modules)
"""
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert "fairhead.planning.plan" in loaded
    assert not {"torch", "timm", "torchvision"} & set(loaded)


def test_checking_a_spec_loads_no_torch_either(api, dataset):
    api.submit(dataset)
    libraries = [part.path for part in api.program.memory_maps()]
    assert any("libarrow" in path for path in libraries)
    assert not any("libtorch" in path for path in libraries)


def test_health(api):
    assert body(api.get("/healthz")) == body(api.get("/readyz")) == {"status": "ok"}


def test_metrics_follow_the_queue(api, dataset):
    before = api.metrics()
    api.submit(dataset)
    after = api.metrics()
    assert after["fairhead_jobs", "queued"] == before["fairhead_jobs", "queued"] + 1
    assert after["fairhead_queue_age_seconds", "any"] > 0
    assert after["fairhead_queue_depth", "any"] == after["fairhead_jobs", "queued"]
    assert after["fairhead_stored_bytes", "dataset"] > 100_000


def test_openapi_is_whole_and_gives_every_route_its_problems(api):
    response = api.get("/openapi.json")
    document = body(response)
    referred = set(re.findall(r'"#/components/schemas/([^"]+)"', response.text))
    assert referred <= set(document["components"]["schemas"])
    for path in document["paths"].values():
        for operation in path.values():
            assert list(operation["responses"]["4XX"]["content"]) == ["application/problem+json"]
            assert "422" not in operation["responses"]
    assert "/openapi.json" in api.get("/docs").text


def test_the_examples_in_openapi_are_accepted(api, adult_path, stored_bundle):
    dataset = api.upload(adult_path)
    model = body(api.post("/v1/models", content=stored_bundle.read_bytes()), 201)["id"]
    operation = body(api.get("/openapi.json"))["paths"]["/v1/jobs"]["post"]
    examples = operation["requestBody"]["content"]["application/json"]["examples"]
    assert examples
    for example in examples.values():
        spec = {key: model if key == "model" else value for key, value in example["value"].items()}
        assert api.job(api.submit(dataset, spec))["status"] == "queued"


def test_each_request_is_logged_under_its_id_without_its_data(api, dataset):
    spec = QUICK | {"dataset": dataset, "metadata": {"note": "Confidential"}}
    created = api.post("/v1/jobs", json=spec, headers={"X-Request-Id": "mine-1"})
    refused = api.post("/v1/datasets?filename=Confidential", content=b"a\nConfidential,2\n")

    [line] = wait_until(lambda: log_lines(api.program, request_id="mine-1"))
    assert (line["message"], line["status"]) == ("POST /v1/jobs", 202)
    assert (line["job_id"], line["project"]) == (created.json()["id"], "default")
    [line] = wait_until(lambda: log_lines(api.program, request_id=refused.headers["x-request-id"]))
    assert line["status"] == 422
    assert "Confidential" not in api.program.output()
