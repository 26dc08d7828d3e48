"""Mixed jobs through seeded random faults on real processes: `python -m benchmarks.chaos`.

Exits with 1 if a job is lost, stuck, committed twice or damaged, or an online prediction is wrong.
"""

import random
import re
import sys
import time
from argparse import ArgumentParser
from collections import Counter
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass
from itertools import cycle, islice
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import httpx
import numpy as np
import psutil
import pyarrow as pa
from redis import Redis

import fairhead
from benchmarks.tables import print_table
from fairhead.common.errors import InputError
from fairhead_client import Client, FairheadError, Job
from tests import checkpoints
from tests.core.made_up import IMAGE_SPEC, TABLE_SPEC, hiring, write_pictures
from tests.fleet import Fleet
from tests.services import QUICK_METHOD

LEASE_SECONDS = 4
ROWS_CHECKED = 24
TOLERANCE = 1e-3
"""Between two scores of one row. Online, another runtime computes it."""
MOST_PENDING = 40
JOB_FAULTS = ["lost", "stuck", "refused", "created twice", "committed twice", "damaged"]
ANSWER_FAULTS = ["wrong", "refused"]


@dataclass(frozen=True)
class Kind:
    name: str
    share: int
    """Of 20 jobs."""
    spec: dict[str, Any]
    inputs: Sequence[Any]
    """The dataset's first rows, as dicts or as images."""


def upload_kinds(client: Client, folder: Path) -> list[Kind]:
    """Data and models are tiny, so that the time goes to the service and not to training."""
    table, posts = hiring(600), checkpoints.posts(300)[len(checkpoints.ODD_TEXTS) :]
    images = write_pictures(folder / "images.zip", 80)[:ROWS_CHECKED]
    rows, texts = (each.head(ROWS_CHECKED).to_dict("records") for each in (table, posts[["post"]]))
    bert = checkpoints.zipped(checkpoints.save(folder / "bert", *checkpoints.classifier("bert")))
    encoder = {"model": client.import_model(bert, library="transformers").id, "text_column": "post"}
    resnet = IMAGE_SPEC["backbone"] | {"name": "test_resnet"}

    def spec(data: object, base: dict[str, Any], **fields: object) -> dict[str, Any]:
        return base | {"dataset": client.upload(data).id, "method": QUICK_METHOD} | fields

    trees = {"backbone": {"name": "lightgbm", "num_iterations": 10}, "method": {"name": "auto"}}
    return [
        Kind("table", 8, spec(table, TABLE_SPEC), rows),
        Kind("booster", 6, spec(table, TABLE_SPEC, **trees), rows),
        Kind("text", 3, spec(posts, checkpoints.POSTS_JOB, backbone=encoder), texts),
        Kind("images", 3, spec(folder / "images.zip", IMAGE_SPEC, backbone=resnet), images),
    ]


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


def run_all(client: Client, kinds: Sequence[Kind]) -> list[Job]:
    """Each job has a seed of its own, so that it trains. Jobs are sent as others end, so that the
    faults meet those requests too."""
    jobs, pending = [], []
    for seed, kind in enumerate(kinds, 1):
        jobs.append(client.create_job(kind.spec | {"seed": seed}))
        pending.append(jobs[-1])
        if len(pending) > MOST_PENDING:
            wait_for_end(client, pending.pop(0))
    for job in pending:
        wait_for_end(client, job)
    return jobs


def wait_for_end(client: Client, job: Job) -> None:
    with suppress(FairheadError):  # The audit tells what became of it.
        client.wait(job, timeout=300)


def agree(labels: Sequence[object], scores: Sequence[float], stored: pa.Table) -> bool:
    """A row that lies on the threshold may fall on either side of it."""
    expected = np.asarray(stored["score"])
    if len(scores) != len(expected) or not np.allclose(scores, expected, rtol=0, atol=TOLERANCE):
        return False
    is_same = np.asarray(labels).astype(str) == np.asarray(stored["prediction"]).astype(str)
    return bool((is_same | (np.abs(expected - 0.5) <= TOLERANCE)).all())


@dataclass(frozen=True)
class Served:
    """A model that predicts online, with what its job predicted."""

    kind: Kind
    job: Job
    stored: pa.Table

    def check(self, http: httpx.Client, rows: Sequence[int]) -> str:
        inputs = [self.kind.inputs[row] for row in rows]
        path = f"/v1/models/{self.job.model}/predict"
        try:
            if self.kind.name == "images":
                answer = http.post(path, files=[("file", image) for image in inputs])
            else:
                answer = http.post(path, json={"rows": inputs})
        except httpx.TransportError:
            return "unavailable"
        if answer.status_code == 503:
            return "unavailable"
        if not answer.is_success:
            print(f"An online prediction was refused: {answer.text}", file=sys.stderr)
            return "refused"
        found = answer.json()["predictions"]
        labels, scores = ([row[key] for row in found] for key in ("prediction", "score"))
        return "right" if agree(labels, scores, self.stored.take(list(rows))) else "wrong"


def predict_online(
    http: httpx.Client, models: Sequence[Served], until: Future[Any], seed: int
) -> Counter[tuple[str, str]]:
    draw, counts = random.Random(seed), Counter[tuple[str, str]]()
    while not until.done():
        for model in models:
            rows = draw.sample(range(ROWS_CHECKED), draw.randint(1, 4))
            counts[model.kind.name, model.check(http, rows)] += 1
            time.sleep(0.2)
    return counts


def is_whole(client: Client, job: Job, kind: Kind, bundle: Path) -> bool:
    """Whether the report, the predictions and the model are all of this job, and of one attempt."""
    report, stored = client.report(job), client.predictions(job)
    try:
        model = fairhead.load(client.download(job, bundle))
    except InputError:
        return False
    scored, provenance = model.predict(kind.inputs), report.as_dict()["provenance"]
    return (
        len(stored) == report.rows["total"]
        and (provenance["job_id"], provenance["model"]["id"]) == (job.id, job.model)
        and model.manifest.provenance["seed"] == job.spec["seed"]
        and agree(scored.prediction, scored.score, stored[:ROWS_CHECKED])
    )


def audit(
    client: Client, accepted: Sequence[Job], kinds: Sequence[Kind], folder: Path
) -> Counter[tuple[str, str]]:
    found, models = {job.id: job for job in client.jobs()}, Counter(m.job for m in client.models())
    counts = Counter[tuple[str, str]]()
    copies = Counter(job.spec["seed"] for job in found.values())
    for sent, kind in zip(accepted, kinds, strict=True):
        counts[kind.name, "created twice"] += copies[sent.spec["seed"]] > 1
        if (job := found.get(sent.id)) is None or not job.finished_at:
            counts[kind.name, "stuck" if job else "lost"] += 1
            continue
        ends = [e for e in client.events(job) if e.status in ("succeeded", "failed", "cancelled")]
        counts[kind.name, "committed twice"] += len(ends) != 1 or models[job.id] > 1
        counts[kind.name, "ran more than once"] += job.attempt > 1
        if job.status == "succeeded":
            counts[kind.name, "succeeded"] += 1
            counts[kind.name, "damaged"] += not is_whole(client, job, kind, folder / "model.zip")
        else:
            # A job that is killed often enough is meant to fail. No other failure is.
            is_crash = job.error and re.search("SIGKILL|stopped answering", job.error.detail)
            counts[kind.name, "killed too often" if is_crash else "refused"] += 1
            print(f"The {kind.name} job {job.id} failed: {job.error}", file=sys.stderr)
    return counts


def cause_faults(
    fleet: Fleet, until: Future[Any], draw: random.Random, pause: float
) -> Counter[str]:
    choices, caused = faults(fleet, draw), Counter[str]()
    while True:
        # In rounds, so that every kind comes up.
        for name in draw.sample(list(choices), len(choices)):
            if wait([until], draw.uniform(0, 2 * pause)).done:
                return caused
            with suppress(psutil.NoSuchProcess):
                choices[name]()
                caused[name] += 1
            time.sleep(0.2)
            fleet.restart_the_dead()


def print_counts(title: str, counts: Counter[tuple[str, str]], results: Sequence[str]) -> None:
    kinds = sorted({kind for kind, _ in counts})
    rows = ([kind, *(counts[kind, result] for result in results)] for kind in kinds)
    print_table(title, ["Kind", *map(str.capitalize, results)], rows)


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("--jobs", type=int, default=1000)
    parser.add_argument("--pause", type=float, default=5, help="mean seconds between two faults")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    draw = random.Random(options.seed)
    with (
        TemporaryDirectory() as folder,
        Fleet.running(Path(folder), lease_seconds=LEASE_SECONDS) as fleet,
        Client(fleet.api.url) as client,
        httpx.Client(base_url=fleet.api.url, timeout=300, trust_env=False) as http,
        ThreadPoolExecutor(2) as pool,
    ):
        kinds = upload_kinds(client, Path(folder))
        firsts = [client.wait(job) for job in [client.create_job(kind.spec) for kind in kinds]]
        served = list(map(Served, kinds, firsts, map(client.predictions, firsts)))
        # A model's first answer takes some seconds, in which it is exported.
        if any(model.check(http, range(ROWS_CHECKED)) != "right" for model in served):
            sys.exit("An online prediction is wrong before any fault.")
        mix = draw.sample(kinds, 20, counts=[kind.share for kind in kinds])
        plan, began = list(islice(cycle(mix), options.jobs)), time.monotonic()
        jobs = pool.submit(run_all, client, plan)
        online = pool.submit(predict_online, http, served, jobs, options.seed)
        caused = cause_faults(fleet, jobs, draw, options.pause)
        seconds, answers = time.monotonic() - began, online.result()
        counts = audit(client, jobs.result(), plan, Path(folder))
    print_table(f"{caused.total()} faults", ["Fault", "Times"], sorted(caused.items()))
    results = ["succeeded", "killed too often", "ran more than once", *JOB_FAULTS]
    print_counts(f"{options.jobs:,} jobs in {seconds:,.0f} s", counts, results)
    print_counts("Online predictions", answers, ["right", "unavailable", *ANSWER_FAULTS])
    sys.exit(
        any(counts[kind.name, fault] for kind in kinds for fault in JOB_FAULTS)
        or any(answers[kind.name, fault] for kind in kinds for fault in ANSWER_FAULTS)
        or not all(answers[kind.name, "right"] for kind in kinds)
    )


if __name__ == "__main__":
    main()
