"""Fairhead itself, run through its command and used over HTTP."""

import json
import os
import re
import sys
from contextlib import ExitStack, contextmanager
from pathlib import Path

import httpx
from prometheus_client.parser import text_string_to_metric_families

from tests.processes import PATIENCE_SECONDS, Program, wait_until

FAIRHEAD = Path(sys.executable).parent / "fairhead"

ADULT = {"label": "income", "positive": ">50K", "sensitive": ["sex"], "exclude": ["fnlwgt"]}
QUICK_METHOD = {"name": "fdr", "epochs": 50, "alpha": 1, "learning_rate": 0.003}
QUICK = ADULT | {"backbone": {"name": "none"}, "method": QUICK_METHOD}
ENDLESS = QUICK | {"backbone": {"name": "mlp", "epochs": 10_000, "patience": 0, "batch_size": 16}}


def environment(**settings):
    """This process's variables, with no Fairhead setting but those given."""
    inherited = {k: v for k, v in os.environ.items() if not k.startswith("FAIRHEAD_")}
    return inherited | {f"FAIRHEAD_{name.upper()}": str(v) for name, v in settings.items()}


def body(response, status=200):
    assert response.status_code == status, response.text
    return response.json()


def problem(response, status, code):
    found = body(response, status)
    assert response.headers["content-type"] == "application/problem+json"
    assert (found["status"], found["code"]) == (status, code), found
    assert found["detail"]
    return found


def log_lines(program, **fields):
    """Those that have these values."""
    lines = [json.loads(line) for line in program.output().split("\n")[:-1] if line[:1] == "{"]
    return [line for line in lines if fields.items() <= line.items()]


class Api(httpx.Client):
    def __init__(self, program, key=None):
        url = program.wait_until(lambda: re.search(r"listening on (\S+)", program.output()))[1]
        super().__init__(base_url=url, timeout=PATIENCE_SECONDS, trust_env=False)
        self.program, self.url = program, url
        self.headers.update({"Authorization": f"Bearer {key}"} if key else {})
        body(self.get("/readyz"))

    def upload(self, path):
        with path.open("rb") as file:
            return body(self.post("/v1/datasets", files={"file": (path.name, file)}), 201)["id"]

    def submit(self, dataset, spec=QUICK):
        return body(self.post("/v1/jobs", json=spec | {"dataset": dataset}), 202)["id"]

    def job(self, job_id, **query):
        return body(self.get(f"/v1/jobs/{job_id}", params=query))

    def metrics(self):
        families = text_string_to_metric_families(self.get("/metrics").text)
        return {(s.name, *s.labels.values()): s.value for each in families for s in each.samples}

    def events(self, job_id):
        return body(self.get(f"/v1/jobs/{job_id}/events"))["data"]

    def wait_for(self, job_id, **expected):
        """Until the job's fields have these values."""

        def look():
            job = self.job(job_id)
            matches = expected.items() <= job.items()
            assert matches or not job["finished_at"], job
            return matches and job

        return wait_until(look)

    def wait_for_training(self, job_id, attempt=1):
        """Until the attempt has reported an epoch."""

        def look():
            events = self.events(job_id)
            assert events[-1]["status"] != "failed", events[-1]
            return any(event["figures"] and event["attempt"] == attempt for event in events)

        wait_until(look)

    def succeeded(self, job_id):
        job = self.job(job_id, wait=PATIENCE_SECONDS - 10)
        assert job["status"] == "succeeded", job
        return job


class Deployment(ExitStack):
    """Processes that share a folder and settings, and are stopped together."""

    def __init__(self, folder, command=FAIRHEAD, **settings):
        super().__init__()
        self.folder = folder
        self.storage = folder / "fairhead-data" / "storage"
        self.settings = settings
        self._command = command
        self._started = 0

    def start(self, *arguments, **settings):
        self._started += 1
        log = self.folder / f"{self._started}-{arguments[0]}.log"
        options = {"cwd": self.folder, "env": environment(**self.settings | settings)}
        return self.enter_context(Program([self._command, *arguments], log, **options))

    def listen(self, command, port=0, **settings):
        """Starts `serve` or `api`."""
        api = Api(self.start(command, "--port", port, **settings))
        self.callback(api.close)
        return api

    def run(self, *arguments):
        program = self.start(*arguments)
        assert program.wait(PATIENCE_SECONDS) == 0, program.output()
        return program.output()

    def migrate(self):
        self.run("migrate")


@contextmanager
def cluster(folder, postgres, redis, **settings):
    urls = {"database_url": postgres.new_database(), "broker_url": redis.url}
    with Deployment(folder, **urls, **settings) as deployment:
        deployment.migrate()
        yield deployment
