"""`fairhead doctor`, and a worker whose GPU can be counted but not used."""

import re

import pytest
import torch

from fairhead_cli.server.doctor import examine
from fairhead_cli.server.trial_jobs import TrialJobs, WrongResultError
from fairhead_store.settings import Settings
from tests.core.simulated_gpu import simulated_gpu
from tests.processes import PATIENCE_SECONDS, free_port, wait_until
from tests.servers import Redis
from tests.services import QUICK, Deployment, body, cluster

pytestmark = [
    pytest.mark.skipif(torch.cuda.is_available(), reason="needs a machine without a GPU"),
    pytest.mark.filterwarnings("ignore:CUDA is not available"),
]

# As with a driver that is too old: its management library counts a card, and CUDA does not start.
ONE_CARD = """
import ctypes

class Management:
    def nvmlInit(self):
        return 0

    def nvmlDeviceGetCount_v2(self, count):
        count._obj.value = 1
        return 0

class Library(ctypes.CDLL):
    def __new__(cls, name, *more, **options):
        return Management() if name == "libnvidia-ml.so.1" else super().__new__(cls)

ctypes.CDLL = Library
"""


@pytest.fixture
def useless_gpu(tmp_path, monkeypatch):
    if not torch.version.cuda:
        pytest.skip("needs a build of torch for CUDA")
    (tmp_path / "sitecustomize.py").write_text(ONE_CARD)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=":")


def outcomes(output):
    lines = re.findall(r"^(ok|warning|FAILED) +(jobs on \S+|\S+)", output, re.MULTILINE)
    return {name: outcome for outcome, name in lines}


def test_a_worker_falls_back_to_the_cpu_and_says_why(useless_gpu, tmp_path, small_adult_path):
    with Deployment(tmp_path) as deployment:
        api = deployment.listen("serve")
        insisting = deployment.start("worker", device="cuda")
        network = QUICK | {"backbone": {"name": "mlp", "epochs": 1}}
        api.succeeded(api.submit(api.upload(small_adult_path), network))
        (worker,) = wait_until(lambda: body(api.get("/v1/workers"))["data"])

        assert (worker["queue"], worker["device"]["type"]) == ("cpu", "cpu")
        assert "NVIDIA driver" in worker["device"]["notice"]
        assert "Jobs run on the CPU" in api.program.output()
        assert insisting.wait(PATIENCE_SECONDS) == 1
        assert "NVIDIA driver" in insisting.output()


def test_the_doctor_tries_a_clusters_parts(useless_gpu, tmp_path, postgres, monkeypatch):
    monkeypatch.setenv("HF_ENDPOINT", f"http://127.0.0.1:{free_port()}")
    monkeypatch.delenv("HF_HUB_OFFLINE", raising=False)
    storage = tmp_path / "storage"
    with Redis.running() as redis, cluster(tmp_path, postgres, redis, storage_url=storage) as parts:
        doctor = parts.start("doctor")
        assert doctor.wait(PATIENCE_SECONDS) == 1

    assert outcomes(doctor.output()) == {
        **dict.fromkeys(["database", "broker", "storage", "jobs on cpu"], "ok"),
        **dict.fromkeys(["device", "jobs on cuda:0"], "FAILED"),
        "hub": "warning",
    }
    assert "NVIDIA driver" in doctor.output()
    assert not [path for path in storage.rglob("*") if path.is_file()]


def test_the_doctor_goes_on_after_a_failure_and_shows_no_password(tmp_path, capsys, monkeypatch):
    monkeypatch.setattr(TrialJobs, "run", lambda *_: "")
    closed = f"user:hunter2@127.0.0.1:{free_port()}"
    (tmp_path / "file").touch()
    settings = Settings(
        data_dir=tmp_path,
        database_url=f"postgresql://{closed}/fairhead",
        broker_url=f"redis://{closed}",
        storage_url=str(tmp_path / "file" / "storage"),
        pretrained_folder=tmp_path / "absent",
    )

    assert not examine(settings)

    output = capsys.readouterr().out
    failed = [name for name, outcome in outcomes(output).items() if outcome == "FAILED"]
    assert failed == ["database", "broker", "storage", "hub"]
    assert "hunter2" not in output


def test_a_new_machine_is_well_and_stays_as_it_was(tmp_path, capsys):
    with simulated_gpu():
        assert examine(Settings(data_dir=tmp_path / "data", pretrained_folder=tmp_path))
    assert outcomes(capsys.readouterr().out)["jobs on cuda:0"] == "ok"
    assert not list(tmp_path.iterdir())


def test_a_gpu_that_computes_wrongly_is_found_out(tmp_path, monkeypatch):
    relu = torch.Tensor.relu
    monkeypatch.setattr(torch.Tensor, "relu", lambda x: relu(x) * (1.1 if x.is_cuda else 1))
    with simulated_gpu(), pytest.raises(WrongResultError, match="table scores differ"):
        TrialJobs(tmp_path).run("cuda")
