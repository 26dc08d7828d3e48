"""Two workers on Postgres, Redis and S3, with each part taken away in turn."""

import io
import json
import signal
import subprocess
import zipfile
from contextlib import contextmanager
from itertools import count

import httpx
import pytest
from redis import Redis as Client
from standardwebhooks import Webhook

from tests.core.made_up import IMAGE_SPEC, write_pictures
from tests.fleet import Fleet
from tests.processes import is_alive, wait_until
from tests.receiver import receiving
from tests.services import ENDLESS, QUICK, QUICK_METHOD, body, log_lines, problem
from tests.support import skip_or_fail

EPOCHS = 30
RESUMABLE = ENDLESS | {"backbone": ENDLESS["backbone"] | {"epochs": EPOCHS}}
HANDED_BACK = "The worker handed the job back."


@pytest.fixture(scope="module")
def lasting_fleet(tmp_path_factory):
    settings = {"lease_seconds": 5, "webhook_hosts": "127.0.0.1:*"}
    with Fleet.running(tmp_path_factory.mktemp("fleet"), **settings) as fleet:
        yield fleet


@pytest.fixture
def fleet(lasting_fleet):
    lasting_fleet.restore()
    yield lasting_fleet
    for job in body(lasting_fleet.api.get("/v1/jobs"))["data"]:
        lasting_fleet.api.post(f"/v1/jobs/{job['id']}/cancel")


@pytest.fixture
def api(fleet):
    return fleet.api


@pytest.fixture(scope="module")
def upload(lasting_fleet, small_adult_path):
    """The same rows under a new digest, so that no cache has them."""
    numbers, (header, *rows) = count(), small_adult_path.read_text().splitlines()

    def upload():
        text = "\n".join([f"{header},unused_{next(numbers)}", *(f"{row},0" for row in rows)])
        return body(lasting_fleet.api.post("/v1/datasets?filename=a", content=text), 201)["id"]

    return upload


def artifacts(api, job):
    with zipfile.ZipFile(io.BytesIO(api.get(job["links"]["download"]).content)) as bundle:
        weights = bundle.read("weights.safetensors")
    test_figures = body(api.get(job["links"]["report"]))["test"]
    return weights, api.get(job["links"]["predictions"]).content, test_figures


@pytest.fixture(scope="module")
def unbroken(lasting_fleet, upload):
    api = lasting_fleet.api
    return artifacts(api, api.succeeded(api.submit(upload(), RESUMABLE)))


@pytest.fixture
def training(fleet, unbroken, upload):
    """A job that has shared a checkpoint, and stands still until the test lets it go on."""
    earlier = fleet.checkpoints()
    job_id = fleet.api.submit(upload(), RESUMABLE)
    wait_until(lambda: fleet.checkpoints() - earlier)
    fleet.training_process(job_id).suspend()
    return job_id


@pytest.fixture
def ends_whole(fleet, unbroken):
    """Checks that the job succeeds once, as an unbroken one does. Gives why it was requeued."""

    def check(job_id):
        api = fleet.api
        job, events = api.succeeded(job_id), api.events(job_id)
        assert artifacts(api, job) == unbroken
        assert [event["status"] for event in events].count("succeeded") == 1
        assert [m["job"] for m in body(api.get("/v1/models"))["data"]].count(job_id) == 1
        return [event["reason"] for event in events if event["reason"]]

    return check


def epochs_of_last_attempt(api, job_id):
    events = api.events(job_id)
    return sum(bool(e["figures"]) for e in events if e["attempt"] == events[-1]["attempt"])


def test_a_killed_training_process_resumes_from_its_checkpoint(fleet, api, training, ends_whole):
    fleet.training_process(training).kill()
    [reason] = ends_whole(training)
    assert "SIGKILL" in reason
    assert epochs_of_last_attempt(api, training) < EPOCHS


def test_a_killed_workers_job_resumes_on_the_other(fleet, api, training, ends_whole):
    worker = fleet.worker_of(training)
    family = worker.children(recursive=True)
    fleet.training_process(training).resume()
    worker.kill()

    wait_until(lambda: not any(map(is_alive, family)))
    [reason] = ends_whole(training)
    assert "stopped answering" in reason
    assert epochs_of_last_attempt(api, training) < EPOCHS


def test_sigterm_hands_the_job_back_without_waiting_for_the_lease(fleet, training, ends_whole):
    worker = fleet.worker_of(training)
    family = worker.children(recursive=True)
    worker.stop()

    assert worker.returncode == 0
    assert not any(map(is_alive, family))
    assert ends_whole(training) == [HANDED_BACK]


def test_a_worker_that_wakes_after_its_lease_cannot_commit(fleet, api, training, ends_whole):
    worker, process = fleet.worker_of(training), fleet.training_process(training)
    with fleet.paused(worker):
        process.resume()
        wait_until(lambda: fleet.blobs.exists(f"models/{training}-1/bundle.zip"))
        job = api.succeeded(training)
    wait_until(lambda: len(log_lines(worker, job_id=training)) > 1)

    assert (job["attempt"], api.job(training)) == (2, job)
    ends_whole(training)
    wait_until(lambda: not fleet.blobs.exists(f"models/{training}-1/bundle.zip"))


def test_a_job_and_its_webhook_outlive_a_killed_api(fleet, api, upload, ends_whole):
    with receiving() as receiver:
        url = f"http://127.0.0.1:{receiver.server_port}/done"
        job_id = api.submit(upload(), RESUMABLE | {"webhook": url})
        worker = fleet.worker_of(job_id)
        api.program.kill()
        wait_until(
            lambda: log_lines(worker, job_id=job_id, message="The attempt ended as succeeded")
        )
        fleet.restore()
        [(_, headers, content)] = wait_until(lambda: receiver.requests)

    assert ends_whole(job_id) == []
    secret = body(fleet.api.get("/v1/project/webhook-secret"))["secret"]
    assert (
        Webhook(secret).verify(content, headers)["data"]["model"] == fleet.api.job(job_id)["model"]
    )
    wait_until(lambda: body(fleet.api.get(f"/v1/jobs/{job_id}/webhook"))["status"] == "delivered")


@pytest.mark.parametrize("outage", ["down", "frozen"])
def test_jobs_are_taken_and_run_without_redis(fleet, api, upload, outage):
    with getattr(fleet.redis, outage)():
        assert api.succeeded(api.submit(upload()))["attempt"] == 1
    assert api.succeeded(api.submit(upload()))["attempt"] == 1


def test_a_backlog_survives_a_flush_and_runs_by_priority(fleet, api, upload):
    dataset = upload()
    blockers = [api.submit(dataset, ENDLESS) for _ in range(2)]
    for blocker in blockers:
        api.wait_for(blocker, status="running")
    jobs = [api.submit(dataset, QUICK | {"priority": priority}) for priority in (0, -1, 5)]
    Client.from_url(fleet.redis.url).flushall()
    api.post(f"/v1/jobs/{blockers[0]}/cancel")

    started = {api.succeeded(job_id)["started_at"]: job_id for job_id in jobs}
    assert [started[moment] for moment in sorted(started)] == [jobs[2], jobs[0], jobs[1]]


@pytest.mark.parametrize("outage", ["down", "frozen"])
def test_a_long_database_outage_stops_the_work_but_not_the_job(
    fleet, api, training, ends_whole, outage
):
    process = fleet.training_process(training)
    with getattr(fleet.postgres, outage)():
        response = api.get(f"/v1/jobs/{training}")
        problem(response, 503, "database_unavailable")
        assert response.headers["retry-after"]
        assert api.get("/healthz").status_code == 200
        wait_until(lambda: not is_alive(process))
    assert ends_whole(training) == [HANDED_BACK]


def test_a_job_waits_out_the_storage(fleet, api, training, ends_whole):
    with fleet.s3.frozen():
        fleet.training_process(training).resume()
        assert api.job(training, wait=7)["status"] == "running"
    assert ends_whole(training) == []


@contextmanager
def full_disks(folders):
    """Puts a tiny file system over each folder."""
    mounted = []
    try:
        for folder in folders:
            folder.mkdir(parents=True, exist_ok=True)
            command = ["mount", "-t", "tmpfs", "-o", "size=16k", "tmpfs", folder]
            if subprocess.run(command, capture_output=True).returncode:
                skip_or_fail("mounting a tmpfs takes root")
            mounted.append(folder)
        yield
    finally:
        for folder in mounted:
            subprocess.run(["umount", "--lazy", folder], check=True)


def test_a_full_disk_refuses_uploads_and_postpones_jobs(fleet, api, upload, ends_whole, adult_path):
    dataset = upload()
    with full_disks(fleet.folder / name / "copies" for name in fleet.machines if name != "api"):
        job_id = api.submit(dataset, RESUMABLE)
        wait_until(lambda: "disk is full" in json.dumps(api.job(job_id)["waiting"]))
    assert set(ends_whole(job_id)) == {"A disk is full."}

    before = body(api.get("/v1/datasets"))
    with full_disks([fleet.folder / "api" / "copies"]):
        refused = api.post("/v1/datasets?filename=a", content=adult_path.read_bytes())
    problem(refused, 507, "storage_full")
    assert body(api.get("/v1/datasets")) == before


def test_an_upload_that_dies_with_its_api_leaves_nothing(fleet, api):
    scratch, before = fleet.folder / "api" / "copies" / "scratch", body(api.get("/v1/datasets"))

    def chunks():
        yield b"a,b\n" + b"1,2\n" * 50_000
        wait_until(lambda: list(scratch.glob("*/upload")))
        api.program.kill()
        api.program.wait()

    with pytest.raises(httpx.TransportError):
        api.post("/v1/datasets?filename=a", content=chunks())
    fleet.restore()
    wait_until(lambda: not list(scratch.glob("*/upload")))
    assert body(fleet.api.get("/v1/datasets")) == before


def test_a_cancel_stops_the_training_before_it_answers(fleet, api, upload):
    job_id = api.submit(upload(), ENDLESS)
    process = fleet.training_process(job_id)
    # The route waits 2 s at most.
    assert body(api.post(f"/v1/jobs/{job_id}/cancel"))["status"] == "cancelled"
    assert not is_alive(process)


def test_three_crashes_fail_the_job_with_the_cause(fleet, api, upload):
    job_id = api.submit(upload(), ENDLESS)
    for attempt, cause in enumerate([signal.SIGKILL, signal.SIGKILL, signal.SIGTERM], start=1):
        api.wait_for(job_id, status="running", attempt=attempt)
        fleet.training_process(job_id).send_signal(cause)

    error = api.wait_for(job_id, status="failed")["error"]
    assert error["code"] == "crashed"
    assert "signal 15" in error["detail"]
    assert api.metrics()["fairhead_job_failures_total", "crashed"] == 1


def test_a_job_fails_at_its_time_limit(api, upload):
    job = api.wait_for(api.submit(upload(), ENDLESS | {"time_limit_seconds": 1}), status="failed")
    assert (job["error"]["code"], job["attempt"]) == ("time_limit_exceeded", 1)


def test_bad_input_found_in_the_job_fails_it_without_a_retry(fleet, api, tmp_path):
    write_pictures(tmp_path / "faces.zip")
    with (
        pytest.warns(UserWarning, match="Duplicate"),
        zipfile.ZipFile(tmp_path / "faces.zip", "a") as zip,
    ):
        zip.writestr("7.jpg", "no image")
    spec = IMAGE_SPEC | {"method": QUICK_METHOD}

    job = api.wait_for(api.submit(api.upload(tmp_path / "faces.zip"), spec), status="failed")
    assert job["attempt"] == 1
    assert "7.jpg" in job["error"]["detail"]
    assert not any("7.jpg" in worker.output() for worker in fleet.workers)
    problem(api.get(f"/v1/jobs/{job['id']}/report"), 409, "job_failed")


def test_a_job_that_no_worker_can_take_says_so(api, upload):
    dataset = upload()
    on_gpu, on_cpu = (api.submit(dataset, QUICK | {"queue": queue}) for queue in ("gpu", "cpu"))
    api.succeeded(on_cpu)

    assert api.job(on_gpu)["waiting"]["code"] == "no_worker"
    assert [w["device"]["type"] for w in body(api.get("/v1/workers"))["data"]] == ["cpu", "cpu"]
    metrics = api.metrics()
    assert metrics["fairhead_queue_depth", "gpu"] == 1
    assert metrics["fairhead_stage_seconds_count", "fit"] == metrics["fairhead_jobs", "succeeded"]
