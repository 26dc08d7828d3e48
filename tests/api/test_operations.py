import re
import subprocess
import sys

from prometheus_client.parser import text_string_to_metric_families

from tests.services import body


def metrics(api):
    families = text_string_to_metric_families(api.get("/metrics").text)
    return {(s.name, *s.labels.values()): s.value for family in families for s in family.samples}


def test_the_api_and_the_worker_load_without_torch():
    script = """
import sys
import fairhead_api.app, fairhead_cli.embedded, fairhead_store.settings, fairhead_worker.app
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
    before = metrics(api)
    api.submit(dataset)
    after = metrics(api)
    assert after["fairhead_jobs", "queued"] == before["fairhead_jobs", "queued"] + 1
    assert after["fairhead_queue_age_seconds",] > 0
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


def test_the_examples_in_openapi_are_accepted(api, adult_path):
    dataset = api.upload(adult_path)
    operation = body(api.get("/openapi.json"))["paths"]["/v1/jobs"]["post"]
    examples = operation["requestBody"]["content"]["application/json"]["examples"]
    assert examples
    for example in examples.values():
        assert api.job(api.submit(dataset, example["value"]))["status"] == "queued"
