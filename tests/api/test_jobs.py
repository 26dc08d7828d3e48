import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.services import QUICK, body, problem


def test_an_accepted_job_shows_both_specs(api, dataset):
    spec = {"dataset": dataset, "label": "income", "positive": ">50K", "sensitive": ["sex"]}
    spec["metadata"] = {"team": "crédit", "runs": [1, None, 2**70]}
    response = api.post("/v1/jobs", json=spec)
    job = body(response, 202)

    assert (job["status"], job["error"], job["model"]) == ("queued", None, None)
    assert job["progress"] == {"stage": None, "fraction": 0, "seconds_left": None}
    assert job["submitted_spec"] == spec
    assert (job["spec"]["backbone"]["name"], job["spec"]["metadata"]) == ("mlp", spec["metadata"])
    assert body(api.get(response.headers["location"])) == job
    assert body(api.get("/v1/jobs"))["data"][0] == job


def test_a_dry_run_counts_rows_and_queues_nothing(api, dataset):
    before = body(api.get("/v1/jobs"))
    answer = body(api.post("/v1/jobs?dry_run=true", json=QUICK | {"dataset": dataset}))

    assert answer["spec"]["fairness"]["notion"] == "equalized_odds"
    assert [group["key"] for group in answer["groups"]] == [{"sex": "Female"}, {"sex": "Male"}]
    assert sum(cell["rows"] for group in answer["groups"] for cell in group["cells"]) == 4000
    assert 0 < answer["smallest_confirmable_budget"]["value"] < 1
    assert body(api.get("/v1/jobs")) == before


def test_a_queued_job_is_cancelled_then_deleted(api, small_adult_path):
    dataset = api.upload(small_adult_path)
    job_id = api.submit(dataset)
    problem(api.delete(f"/v1/jobs/{job_id}"), 409, "job_not_finished")
    assert job_id in problem(api.delete(f"/v1/datasets/{dataset}"), 409, "dataset_in_use")["detail"]

    assert body(api.post(f"/v1/jobs/{job_id}/cancel"))["status"] == "cancelled"
    cancelled = body(api.get("/v1/jobs", params={"status": "cancelled"}))["data"]
    assert (cancelled[0]["id"], {job["status"] for job in cancelled}) == (job_id, {"cancelled"})
    problem(api.get(f"/v1/jobs/{job_id}/report"), 409, "job_cancelled")

    assert api.delete(f"/v1/datasets/{dataset}").status_code == 204
    assert api.delete(f"/v1/jobs/{job_id}").status_code == 204
    problem(api.get(f"/v1/jobs/{job_id}"), 404, "job_not_found")


@pytest.mark.parametrize("result", ["report", "report.md", "predictions"])
def test_results_are_not_there_before_the_end(api, dataset, result):
    problem(api.get(f"/v1/jobs/{api.submit(dataset)}/{result}"), 409, "job_not_finished")


def test_wait_answers_when_time_is_up_or_the_job_ends(api, dataset):
    job_id = api.submit(dataset)
    with ThreadPoolExecutor(1) as pool:
        long_wait = pool.submit(api.job, job_id, wait=600)
        assert api.job(job_id, wait=0.5)["status"] == "queued"
        assert not long_wait.done()
        api.post(f"/v1/jobs/{job_id}/cancel")
        assert long_wait.result()["status"] == "cancelled"


def test_events_come_in_pages_or_as_a_stream_that_resumes(api, dataset):
    job_id = api.submit(dataset)
    path, as_stream = f"/v1/jobs/{job_id}/events", {"Accept": "text/event-stream"}
    with api.stream("GET", path, headers=as_stream) as stream:
        api.post(f"/v1/jobs/{job_id}/cancel")
        streamed = [line for line in stream.iter_lines() if line.startswith("data: ")]

    first = body(api.get(path, params={"limit": 1}))
    [queued], last_id = first["data"], str(first["data"][0]["id"])
    rest = body(api.get(path, params={"after": last_id}))
    assert (queued["status"], first["has_more"]) == ("queued", True)
    assert ([e["status"] for e in rest["data"]], rest["has_more"]) == (["cancelled"], False)
    assert [json.loads(line[6:]) for line in streamed] == [queued, *rest["data"]]

    resumed = api.get(path, headers=as_stream | {"Last-Event-ID": last_id})
    assert resumed.headers["content-type"].startswith("text/event-stream")
    assert [line for line in resumed.text.splitlines() if line.startswith("data: ")] == streamed[1:]
