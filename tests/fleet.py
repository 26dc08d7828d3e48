"""A cluster whose API and two workers share no disk."""

from contextlib import closing, contextmanager

from fairhead_store.blobs.s3_client import Bucket
from fairhead_store.database import Database
from tests.processes import free_port, is_alive, wait_until
from tests.servers import S3, Postgres, Redis
from tests.services import body, cluster, log_lines


class Fleet:
    @classmethod
    @contextmanager
    def running(cls, folder, **settings):
        with Postgres.running() as postgres, Redis.running() as redis, S3.running() as s3:
            settings |= {"storage_url": s3.new_url(), "device": "cpu"}
            with (
                cluster(folder, postgres, redis, **settings) as deployment,
                closing(Database(deployment.settings["database_url"])) as database,
            ):
                fleet = cls(deployment, database, postgres, redis, s3)
                fleet.restore()
                yield fleet

    def __init__(self, deployment, database, postgres, redis, s3):
        self.database, self.postgres, self.redis, self.s3 = database, postgres, redis, s3
        self.folder, self.blobs = deployment.folder, Bucket(deployment.settings["storage_url"])
        self.machines = dict.fromkeys(["first", "second", "api"])
        self._deployment, self._port = deployment, free_port()

    @property
    def workers(self):
        return [self.machines["first"], self.machines["second"]]

    def restart_the_dead(self):
        for name, program in self.machines.items():
            if program and program.poll() is None:
                continue
            if name == "api":
                self.api = self._deployment.listen("api", self._port, data_dir=name)
                self.machines[name] = self.api.program
            else:
                self.machines[name] = self._deployment.start("worker", data_dir=name)

    def restore(self):
        """Until all three are at work, and no other worker counts as alive."""
        self.restart_the_dead()
        for worker in self.workers:
            worker.wait_until(lambda worker=worker: "is ready" in worker.output())
        wait_until(lambda: len(body(self.api.get("/v1/workers"))["data"]) == 2)

    def worker_of(self, job_id):
        attempt = self.api.wait_for(job_id, status="running")["attempt"]
        fields = {"job_id": job_id, "attempt": attempt}
        return wait_until(lambda: [w for w in self.workers if log_lines(w, **fields)])[0]

    def training_process(self, job_id):
        [fork_server] = self.worker_of(job_id).children()
        return wait_until(lambda: list(filter(is_alive, fork_server.children())))[0]

    def checkpoints(self):
        return {blob.key for blob in self.blobs.under("cache") if "checkpoint" in blob.key}

    @contextmanager
    def paused(self, worker):
        worker.suspend()
        try:
            yield
        finally:
            worker.resume()
