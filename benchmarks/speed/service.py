"""What the service adds to a job, and whether polls slow down as jobs pile up."""

import asyncio
import random
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from time import monotonic

from sqlalchemy import insert, select

from benchmarks.cases import ADULT
from benchmarks.speed.timing import Row, timed
from fairhead_store.database import Database
from fairhead_store.database.records import new_id
from fairhead_store.database.tables import JobRecord
from tests.servers import Postgres, Redis
from tests.services import Api, Deployment, body, cluster

REPEATS = 7
CLIENTS = 50
POLL_SECONDS = 5


def overhead(api: Api, where: str) -> Row:
    dataset, runs = api.upload(ADULT.path), []
    api.succeeded(api.submit(dataset, ADULT.fields))
    for repeat in range(REPEATS):
        spec = ADULT.fields | {"fairness": {"max_gap": 0.05 + repeat / 100}}
        seconds, job = timed(lambda spec=spec: api.succeeded(api.submit(dataset, spec)))
        timings = body(api.get(job["links"]["report"]))["timings"]
        runs.append((seconds - timings["fit"] - timings["evaluate"], seconds))
    more, whole = sorted(runs)[REPEATS // 2]
    work, result = f"A second Adult job, {where}", f"{more:.2f} s more"
    return Row(work, f"{whole - more:.2f} s", f"{whole:.2f} s", result, "0.5 s more", more <= 0.5)


def fill_up(url: str, count: int) -> list[str]:
    """Copies a finished job until there are so many. Gives their ids."""
    table = JobRecord.__table__
    with closing(Database(url)) as database:
        with database.read() as session:
            ids = list(session.scalars(select(JobRecord.id)))
            job = dict(session.execute(select(table).limit(1)).mappings().one())
        fresh = [new_id("job") for _ in range(count - len(ids))]
        for start in range(0, len(fresh), 2000):
            with database.write() as session:
                session.execute(
                    insert(table), [job | {"id": id} for id in fresh[start : start + 2000]]
                )
    return ids + fresh


async def poll(api: Api, ids: list[str]) -> tuple[float, int]:
    """Requests a second, and errors. Bare sockets, as httpx would take half of the machine."""

    async def client() -> list[bool]:
        reader, writer = await asyncio.open_connection(api.base_url.host, api.base_url.port)
        answers = []
        while monotonic() < began + POLL_SECONDS:
            writer.write(
                f"GET /v1/jobs/{random.choice(ids)} HTTP/1.1\r\nHost: localhost\r\n\r\n".encode()
            )
            head = await reader.readuntil(b"\r\n\r\n")
            await reader.readexactly(int(head.split(b"content-length: ")[1].split()[0]))
            answers.append(head.startswith(b"HTTP/1.1 200"))
        writer.close()
        return answers

    began = monotonic()
    answers = [
        ok for each in await asyncio.gather(*(client() for _ in range(CLIENTS))) for ok in each
    ]
    return len(answers) / (monotonic() - began), answers.count(False)


def polling(api: Api, url: str) -> Row:
    rates, errors = [], 0
    for count in (100, 100_000):
        ids = fill_up(url, count)
        rounds = [asyncio.run(poll(api, ids)) for _ in range(3)]
        rates.append(median(rate for rate, _ in rounds))
        errors += sum(failed for _, failed in rounds)
    few, many = rates
    result, is_met = f"{many / few - 1:+.0%}, {errors} errors", many >= 0.8 * few and not errors
    work = f"Polls by {CLIENTS} clients, 100,000 jobs against 100"
    return Row(work, f"{few:,.0f} a second", f"{many:,.0f} a second", result, "within 20%", is_met)


def measure() -> Iterator[Row]:
    with TemporaryDirectory() as folder, Deployment(Path(folder)) as embedded:
        yield overhead(embedded.listen("serve"), "embedded")
    with (
        TemporaryDirectory() as folder,
        Postgres.running() as postgres,
        Redis.running() as redis,
        cluster(Path(folder), postgres, redis, max_requests_per_minute=10**6) as deployment,
    ):
        deployment.start("worker")
        api = deployment.listen("api")
        yield overhead(api, "Postgres and Redis")
        yield polling(api, deployment.settings["database_url"])
