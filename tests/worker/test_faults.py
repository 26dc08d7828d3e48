"""Real workers on Postgres and Redis, with each part taken away in turn."""

import io
import signal
import zipfile

import pytest
from PIL import Image
from redis import Redis as Client

from fairhead_store.broker import QUEUE
from tests.processes import is_alive, wait_until
from tests.servers import Postgres, Redis
from tests.services import ENDLESS, QUICK_METHOD, body, cluster, problem


@pytest.fixture(scope="module")
def postgres():
    """Not the shared one, because these tests stop it."""
    with Postgres.running() as server:
        yield server


@pytest.fixture(scope="module")
def redis():
    with Redis.running() as server:
        yield server


@pytest.fixture(scope="module")
def deployment(tmp_path_factory, postgres, redis):
    folder = tmp_path_factory.mktemp("cluster")
    with cluster(folder, postgres, redis, lease_seconds=5, republish_seconds=1) as deployment:
        yield deployment


@pytest.fixture(scope="module")
def api(deployment):
    return deployment.listen("api")


@pytest.fixture(scope="module")
def dataset(api, small_adult_path):
    return api.upload(small_adult_path)


@pytest.fixture(scope="module")
def workers():
    return []


@pytest.fixture
def start_worker(deployment, workers):
    def start():
        workers.append(deployment.start("worker"))
        workers[-1].wait_until(workers[-1].children)
        return workers[-1]

    return start


@pytest.fixture
def worker(api, workers, start_worker):
    """The only live worker. It is kept from the last test if that left one."""
    alive = [worker for worker in workers if worker.poll() is None]
    for extra in alive[:-1]:
        extra.stop()
    yield alive[-1] if alive else start_worker()
    for job in body(api.get("/v1/jobs"))["data"]:
        api.post(f"/v1/jobs/{job['id']}/cancel")


def training_process(worker):
    """The elder child. The other waits for the next job."""
    wait_until(lambda: len(worker.children()) == 2)
    return min(worker.children(), key=lambda child: (child.create_time(), child.pid))


def hold_next_job(worker):
    """Freezes the waiting child, so that the next job stays running until it is resumed."""
    wait_until(lambda: len(worker.children()) == 1)
    [child] = worker.children()
    child.suspend()
    return child


def reasons(api, job_id):
    return [event["reason"] for event in api.events(job_id) if event["reason"]]


def test_a_job_outlasts_its_lease_and_runs_once_for_all_its_messages(api, dataset, worker, redis):
    child = hold_next_job(worker)
    first, second = api.submit(dataset), api.submit(dataset)
    api.wait_for(first, status="running")
    assert api.job(first, wait=7)["status"] == "running"
    assert Client.from_url(redis.url).llen(QUEUE) > 1
    child.resume()

    assert [api.succeeded(job_id)["attempt"] for job_id in (first, second)] == [1, 1]


def test_a_cancel_stops_the_training_before_it_answers(api, dataset, worker):
    job_id = api.submit(dataset, ENDLESS)
    api.wait_for_training(job_id)
    process = training_process(worker)
    assert api.job(job_id)["progress"]["stage"] == "pretrain"

    # The route waits 2 s at most.
    assert body(api.post(f"/v1/jobs/{job_id}/cancel"))["status"] == "cancelled"
    assert not is_alive(process)


def test_bad_input_found_in_the_job_fails_it_without_a_retry(api, worker, tmp_path):
    with zipfile.ZipFile(tmp_path / "faces.zip", "w") as archive:
        rows = [f"{n}.png,{n % 2},{n // 2 % 2}" for n in range(80)]
        archive.writestr("metadata.csv", "\n".join(["file_name,label,group", *rows]))
        for n in range(80):
            image = io.BytesIO()
            Image.new("RGB", (16, 16), (n, 0, 0)).save(image, "PNG")
            archive.writestr(f"{n}.png", b"no image" if n == 7 else image.getvalue())
    backbone = {"name": "resnet18", "pretrained": False, "image_size": 32, "epochs": 1}
    spec = {"label": "label", "sensitive": ["group"], "backbone": backbone, "method": QUICK_METHOD}

    job = api.wait_for(api.submit(api.upload(tmp_path / "faces.zip"), spec), status="failed")
    assert job["attempt"] == 1
    assert "7.png" in job["error"]["detail"]
    problem(api.get(f"/v1/jobs/{job['id']}/report"), 409, "job_failed")


def test_three_crashes_fail_the_job_with_the_cause(api, dataset, worker):
    job_id = api.submit(dataset, ENDLESS)
    for attempt, cause in enumerate([signal.SIGKILL, signal.SIGKILL, signal.SIGTERM], start=1):
        api.wait_for(job_id, status="running", attempt=attempt)
        training_process(worker).send_signal(cause)

    error = api.wait_for(job_id, status="failed")["error"]
    assert error["code"] == "crashed"
    assert "signal 15" in error["detail"]


def test_a_killed_training_process_costs_one_attempt(api, dataset, worker):
    child = hold_next_job(worker)
    job_id = api.submit(dataset)
    api.wait_for(job_id, status="running")
    assert training_process(worker) == child
    child.kill()

    assert api.succeeded(job_id)["attempt"] == 2
    assert "SIGKILL" in reasons(api, job_id)[0]


def test_a_job_is_accepted_without_the_broker_and_runs_later(api, dataset, worker, redis):
    with redis.down():
        job_id = api.submit(dataset)
        assert api.job(job_id, wait=1)["status"] == "queued"
    assert api.succeeded(job_id)["attempt"] == 1


def test_a_job_whose_message_is_lost_runs_all_the_same(api, dataset, worker, redis):
    blocker = api.submit(dataset, ENDLESS)
    api.wait_for(blocker, status="running")
    job_id, broker = api.submit(dataset), Client.from_url(redis.url)
    wait_until(lambda: broker.llen(QUEUE))
    with redis.down():
        api.post(f"/v1/jobs/{blocker}/cancel")
    assert api.succeeded(job_id)["attempt"] == 1


def test_a_long_database_outage_stops_the_work_but_not_the_job(api, dataset, worker, postgres):
    child = hold_next_job(worker)
    job_id = api.submit(dataset)
    api.wait_for(job_id, status="running")
    training_process(worker)
    with postgres.down():
        response = api.get(f"/v1/jobs/{job_id}")
        problem(response, 503, "database_unavailable")
        assert response.headers["retry-after"]
        assert (api.get("/healthz").status_code, api.get("/readyz").status_code) == (200, 503)
        wait_until(lambda: not is_alive(child))

    assert api.succeeded(job_id)["attempt"] == 2
    assert reasons(api, job_id) == ["The worker handed the job back."]


def test_a_worker_that_wakes_after_its_lease_cannot_commit(
    api, dataset, deployment, worker, start_worker
):
    child = hold_next_job(worker)
    job_id = api.submit(dataset)
    api.wait_for(job_id, status="running")
    # By its first heartbeat the worker has sent the assignment.
    api.job(job_id, wait=2)
    worker.suspend()
    child.resume()
    wait_until(lambda: list(deployment.storage.glob(f"models/{job_id}-1/*")))
    start_worker()
    job = api.succeeded(job_id)

    worker.resume()
    worker.wait_until(lambda: f"{job_id}: attempt 1 ended" in worker.output())
    assert job["attempt"] == 2
    assert api.job(job_id) == job
    assert [m["id"] for m in body(api.get("/v1/models"))["data"] if m["job"] == job_id] == [
        job["model"]
    ]
    assert [path.name for path in deployment.storage.glob(f"models/{job_id}*")] == [f"{job_id}-2"]
    assert api.get(job["links"]["download"]).status_code == 200


def test_a_killed_worker_takes_its_processes_and_loses_its_job(api, dataset, worker, start_worker):
    job_id = api.submit(dataset, ENDLESS)
    api.wait_for_training(job_id)
    children = worker.children(recursive=True)
    worker.kill()

    wait_until(lambda: not any(map(is_alive, children)))
    start_worker()
    api.wait_for(job_id, status="running", attempt=2)
    assert "stopped answering" in reasons(api, job_id)[0]


def test_sigterm_hands_the_job_back(api, dataset, worker):
    job_id = api.submit(dataset, ENDLESS)
    api.wait_for(job_id, status="running")
    training_process(worker)
    children = worker.children(recursive=True)
    worker.stop()

    assert worker.returncode == 0
    assert not any(map(is_alive, children))
    assert api.job(job_id)["status"] == "queued"
    assert reasons(api, job_id) == ["The worker handed the job back."]
