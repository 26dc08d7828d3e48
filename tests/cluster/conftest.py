import os
import re
from contextlib import ExitStack
from pathlib import Path

import pytest

from fairhead_store.blobs.s3_client import Bucket
from tests.cluster.helm import render
from tests.cluster.pods import Pod
from tests.processes import PATIENCE_SECONDS, free_port
from tests.servers import TlsRedis
from tests.services import Api
from tests.support import code_blocks


class Cluster(ExitStack):
    """The chart, installed as the manual says."""

    def __init__(self, new_folder, storage_url, redis, secrets):
        super().__init__()
        self.bucket, self.redis, self.secrets = Bucket(storage_url), redis, secrets
        self._new_folder, self._worker = new_folder, None
        changes = {
            "storageUrl": storage_url,
            "api.port": free_port(),
            "settings.FAIRHEAD_LISTEN_HOST": "127.0.0.1",
            "workers.cpu.resources.requests.cpu": 1,
            "workers.cpu.idleSeconds": 1,
        }
        self.objects = render(changes=changes)

    def install(self):
        migration = self.start("Job/fairhead-migration").program
        assert migration.wait(PATIENCE_SECONDS) == 0, migration.output()
        self.api_pod = self.start("Deployment/fairhead-api")
        self.api = Api(self.api_pod.program)
        self.callback(self.api.close)
        manual = "".join(code_blocks("docs/kubernetes.md", "sh"))
        [command] = re.findall(r"kubectl exec deployment/fairhead-api -- (.*)", manual)
        self.before_the_first_key = self.api.get("/v1/jobs")
        self.key = self.api_pod.exec(command.split()).stdout.strip()
        self.api.headers["Authorization"] = f"Bearer {self.key}"

    def pod(self, name):
        return Pod(self.objects[name], self.secrets, self._new_folder("pod"))

    def start(self, name):
        pod = self.pod(name).start()
        self.callback(pod.delete)
        return pod

    def worker(self):
        """The worker of the Deployment. It starts when first needed, and again if it has gone."""
        if not self._worker or self._worker.program.poll() is not None:
            self._worker = self.start("Deployment/fairhead-worker-cpu")
        return self._worker


@pytest.fixture(scope="module")
def cluster(postgres, pgbouncer, s3, authority, tmp_path_factory):
    with TlsRedis.running(authority.issue()) as redis:
        secrets = {
            "fairhead": {
                "database-url": pgbouncer.url_of(postgres.new_database()),
                "broker-url": redis.url,
                "metrics-token": "a-token-for-the-metrics",
            },
            "fairhead-s3": {k: v for k, v in os.environ.items() if k.startswith("AWS_")},
            "redis-authority": {"ca.crt": Path(authority.file).read_text()},
        }
        with Cluster(tmp_path_factory.mktemp, s3.new_url(), redis, secrets) as cluster:
            cluster.install()
            yield cluster
