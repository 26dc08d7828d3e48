import os
import signal
import socket

import pytest

from tests.processes import PATIENCE_SECONDS, is_alive, wait_until
from tests.services import ENDLESS, Deployment


@pytest.fixture
def deployment(tmp_path):
    with Deployment(tmp_path) as deployment:
        yield deployment


def failure(program):
    assert program.wait(PATIENCE_SECONDS) == 1
    assert "Traceback" not in program.output()
    return program.output()


def test_ctrl_c_leaves_no_process_and_a_restart_goes_on(deployment, small_adult_path):
    api = deployment.listen("serve")
    dataset = api.upload(small_adult_path)
    running, queued = api.submit(dataset, ENDLESS), api.submit(dataset)
    api.wait_for_training(running)
    family = api.program.children(recursive=True)
    assert len(family) == 3

    with api.stream("GET", f"/v1/jobs/{running}/events", headers={"Accept": "text/event-stream"}):
        os.killpg(api.program.pid, signal.SIGINT)
        assert api.program.wait(PATIENCE_SECONDS) == 0
    assert not any(map(is_alive, family))
    assert "Traceback" not in api.program.output()

    api = deployment.listen("serve")
    api.wait_for(running, status="running", attempt=2)
    api.post(f"/v1/jobs/{running}/cancel")
    api.succeeded(queued)


def test_a_dead_worker_is_replaced_and_none_outlives_a_killed_service(deployment):
    serve = deployment.listen("serve").program
    [first] = wait_until(serve.children)
    first.kill()
    [second] = wait_until(lambda: [child for child in serve.children() if child != first])

    family = [second, *wait_until(second.children)]
    assert "Another `fairhead serve`" in failure(deployment.start("serve", "--port", 0))
    serve.kill()
    wait_until(lambda: not any(map(is_alive, family)))


def test_a_port_in_use_is_named(deployment):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        assert f"port {port}" in failure(deployment.start("serve", "--port", port))


def test_an_empty_database_asks_for_a_migration(deployment):
    assert "fairhead migrate" in failure(deployment.start("worker"))


def test_a_bad_setting_is_named_without_its_value(tmp_path):
    with Deployment(tmp_path, database_url="mysql://me:secret@localhost/db") as deployment:
        message = failure(deployment.start("migrate"))
    assert "FAIRHEAD_DATABASE_URL" in message
    assert "secret" not in message
