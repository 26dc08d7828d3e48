"""An idle fork server gives its memory back."""

from tests.processes import is_alive, wait_until
from tests.services import Deployment


def test_an_idle_worker_frees_torch_and_still_runs_the_next_job(small_adult_path, tmp_path):
    with Deployment(tmp_path, keep_warm_seconds=0.5) as deployment:
        api = deployment.listen("serve")
        dataset = api.upload(small_adult_path)

        def resting():
            servers = [s for worker in api.program.children() for s in worker.children()]
            return [server for server in servers if "fairhead_worker.resting" in server.cmdline()]

        [server] = wait_until(resting)
        assert server.memory_info().rss < 50e6
        assert api.succeeded(api.submit(dataset))["attempt"] == 1
        assert wait_until(resting) == [server]

        server.parent().kill()
        wait_until(lambda: not is_alive(server))
