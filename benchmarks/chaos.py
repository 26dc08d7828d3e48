"""Jobs through seeded random faults on real processes: `python -m benchmarks.chaos`.

Exits with 1 if a job is lost, stuck, committed twice or damaged.
"""

import io
import random
import sys
import time
from argparse import ArgumentParser
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from zipfile import ZipFile

import psutil
from redis import Redis

from benchmarks.tables import print_table
from fairhead_client import Client, Job
from tests.core.made_up import hiring
from tests.fleet import Fleet
from tests.services import QUICK_METHOD

LEASE_SECONDS = 4
SPEC = {
    "label": "hired",
    "sensitive": ["sex"],
    "backbone": {"hidden": [16], "epochs": 10, "patience": 0, "batch_size": 32},
    "method": QUICK_METHOD,
}


def faults(fleet: Fleet, draw: random.Random) -> dict[str, Callable[[], object]]:
    def lasting(outage: Callable[[], AbstractContextManager[object]]) -> Callable[[], None]:
        def cause() -> None:
            with outage():
                time.sleep(draw.uniform(0.2, 2 * LEASE_SECONDS))

        return cause

    def kill_training() -> None:
        for fork_server in draw.choice(fleet.workers).children():
            for process in fork_server.children():
                process.kill()

    return {
        "kill -9 a training process": kill_training,
        "kill -9 a worker": lambda: draw.choice(fleet.workers).kill(),
        "SIGTERM a worker": lambda: draw.choice(fleet.workers).stop(),
        "pause a worker": lasting(lambda: fleet.paused(draw.choice(fleet.workers))),
        "kill -9 the API": lambda: fleet.api.program.kill(),
        "flush Redis": lambda: Redis.from_url(fleet.redis.url).flushall(),
        "freeze Redis": lasting(fleet.redis.frozen),
        "restart Redis": lasting(fleet.redis.down),
        "freeze Postgres": lasting(fleet.postgres.frozen),
        "restart Postgres": lasting(fleet.postgres.down),
        "freeze S3": lasting(fleet.s3.frozen),
    }


def run_all(client: Client, count: int) -> list[Job]:
    """Each job has a seed of its own, so that it trains. The faults meet the requests too."""
    dataset, jobs = client.upload(hiring(2000)), []
    for seed in range(count):
        jobs.append(client.create_job(dataset, **SPEC, seed=seed))
        time.sleep(0.5)
    deadline = time.monotonic() + 600 + 10 * count
    while time.monotonic() < deadline and not all(job.finished_at for job in client.jobs()):
        time.sleep(2)
    return jobs


def audit(client: Client, accepted: list[Job], folder: Path) -> Counter[str]:
    found, models = {job.id: job for job in client.jobs()}, Counter(m.job for m in client.models())
    counts = Counter({"created twice": len(found) - len(accepted)})
    for job in (found.get(each.id) for each in accepted):
        if job is None or not job.finished_at:
            counts["stuck" if job else "lost"] += 1
            continue
        ends = [e for e in client.events(job) if e.status in ("succeeded", "failed", "cancelled")]
        counts["committed twice"] += len(ends) != 1 or models[job.id] > 1
        counts["ran more than once"] += job.attempt > 1
        counts["failed" if job.error else "succeeded"] += 1
        if job.model:
            bundle = ZipFile(io.BytesIO(client.download(job, folder / "model.zip").read_bytes()))
            is_whole = len(client.predictions(job)) == client.report(job).rows["total"]
            counts["damaged"] += bool(bundle.testzip()) or not is_whole
    return counts


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("--jobs", type=int, default=200)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    draw, caused = random.Random(options.seed), Counter[str]()
    with (
        TemporaryDirectory() as folder,
        Fleet.running(Path(folder), lease_seconds=LEASE_SECONDS) as fleet,
        Client(fleet.api.url) as client,
        ThreadPoolExecutor(1) as pool,
    ):
        jobs, choices = pool.submit(run_all, client, options.jobs), faults(fleet, draw)
        while not jobs.done():
            # In rounds, so that every kind comes up.
            for name in draw.sample(list(choices), len(choices)):
                if jobs.done():
                    break
                time.sleep(draw.uniform(0.5, 3))
                with suppress(psutil.NoSuchProcess):
                    choices[name]()
                    caused[name] += 1
                time.sleep(0.2)
                fleet.restart_the_dead()
        counts = audit(client, jobs.result(), Path(folder))
    bad = ["lost", "stuck", "created twice", "committed twice", "damaged"]
    names = ["succeeded", "failed", "ran more than once", *bad]
    print_table("Faults", ["Fault", "Times"], sorted(caused.items()))
    print_table(f"{options.jobs} jobs", names, [[counts[name] for name in names]])
    sys.exit(any(counts[name] for name in bad))


if __name__ == "__main__":
    main()
