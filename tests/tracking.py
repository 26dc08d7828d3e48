"""MLflow for the tests, which never lets it send telemetry."""

import os
import shutil
import sys

import httpx

from tests.processes import Program
from tests.servers import Server

os.environ["MLFLOW_DISABLE_TELEMETRY"] = "true"
MLFLOW = [sys.executable, "-m", "mlflow"]


def load_export(archive):
    import mlflow.pyfunc

    shutil.unpack_archive(archive, archive.with_suffix(""))
    return mlflow.pyfunc.load_model(str(archive.with_suffix("")))


def answers(url):
    try:
        return httpx.get(url, trust_env=False).is_success
    except httpx.TransportError:
        return False


class Mlflow(Server):
    """A tracking server with a registry, which also stores the artifacts."""

    @property
    def url(self):
        return f"http://127.0.0.1:{self.port}"

    def start(self):
        stores = ["--backend-store-uri", "sqlite:///runs.db", "--artifacts-destination", "files"]
        self.program = Program(
            [
                *MLFLOW,
                "server",
                "--host",
                "127.0.0.1",
                "--port",
                self.port,
                "--workers",
                1,
                *stores,
            ],
            self.folder / "log",
            cwd=self.folder,
            env=os.environ | {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"},
        )
        self.program.wait_until(lambda: answers(f"{self.url}/health"))
