"""Online prediction against a bare FastAPI app, and polls under heavy prediction.

`python -m benchmarks.online [SECONDS A ROUND]`. Both servers are one process of the same uvicorn,
take turns, and get the same rows. Fairhead has keys on, and writes its log.
"""

import asyncio
import json
import sys
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from itertools import cycle
from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter

import httpx
import numpy as np
import pandas as pd
import psutil

from fairhead_store.api_keys import create_key
from fairhead_store.database import Database
from tests.processes import Program, free_port
from tests.servers import Postgres
from tests.services import ADULT, Api, Deployment, body
from tests.support import ROOT

CLIENTS, HEAVY_CLIENTS, HEAVY_ROWS = 16, 4, 10_000
ROUNDS = 5
TARGET = 0.7
POLL_PAUSE_SECONDS = 0.02
DATA = ROOT / "examples" / "adult.csv.gz"


@dataclass(frozen=True)
class Load:
    port: int
    requests: Sequence[bytes]
    clients: int
    pause_seconds: float = 0

    async def run(self, seconds: float) -> list[float]:
        """Each answer's latency. Bare sockets, as httpx would take more time than the servers."""
        requests, latencies, end = cycle(self.requests), [], perf_counter() + seconds

        async def client() -> None:
            reader, writer = await asyncio.open_connection("127.0.0.1", self.port)
            while (began := perf_counter()) < end:
                writer.write(next(requests))
                head = await reader.readuntil(b"\r\n\r\n")
                answer = await reader.readexactly(
                    int(head.split(b"content-length: ")[1].split()[0])
                )
                if not head.startswith(b"HTTP/1.1 200"):
                    raise RuntimeError(answer)
                latencies.append(perf_counter() - began)
                if self.pause_seconds:
                    await asyncio.sleep(self.pause_seconds)
            writer.close()

        await asyncio.gather(*(client() for _ in range(self.clients)))
        return latencies


def request(path: str, key: str, rows: Sequence[object] | None = None) -> bytes:
    method, content = ("GET", "") if rows is None else ("POST", json.dumps({"rows": rows}))
    return (
        f"{method} {path} HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer {key}\r\n"
        f"Content-Type: application/json\r\nContent-Length: {len(content)}\r\n\r\n{content}"
    ).encode()


def spread(latencies: Sequence[float]) -> str:
    median, tail = np.percentile(latencies, [50, 99]) * 1000
    return f"median {median:.1f} ms, 99th percentile {tail:.1f} ms"


def compare(servers: dict[str, tuple[Program, Load]], seconds: float) -> bool:
    latencies = {name: [] for name in servers}
    elapsed, cpu = dict.fromkeys(servers, 0.0), dict.fromkeys(servers, 0.0)
    for _, load in servers.values():
        asyncio.run(load.run(0.5))
    for _ in range(ROUNDS):
        for name, (program, load) in servers.items():
            process = psutil.Process(program.pid)
            began, used = perf_counter(), sum(process.cpu_times()[:2])
            latencies[name] += asyncio.run(load.run(seconds))
            elapsed[name] += perf_counter() - began
            cpu[name] += sum(process.cpu_times()[:2]) - used
    rates = {name: len(found) / elapsed[name] for name, found in latencies.items()}
    for name, found in latencies.items():
        work = f"{cpu[name] / len(found) * 1e6:.0f} us of CPU each"
        print(f"  {name:9}{rates[name]:7,.0f} requests a second, {spread(found)}, {work}")
    ratio = rates["Fairhead"] / rates["bare app"]
    print(f"  Fairhead reaches {ratio:.0%}, and the target is {TARGET:.0%}", flush=True)
    return ratio >= TARGET


async def poll_beside(polls: Load, heavy: Load, seconds: float) -> None:
    print(f"  Polls alone: {spread(await polls.run(seconds))}")
    began = perf_counter()
    latencies, answers = await asyncio.gather(polls.run(3 * seconds), heavy.run(3 * seconds))
    rate = len(answers) * HEAVY_ROWS / (perf_counter() - began)
    print(f"  Polls beside {HEAVY_CLIENTS} clients that send {HEAVY_ROWS:,} rows at a time:")
    print(f"    {spread(latencies)}, while {rate:,.0f} rows a second are scored", flush=True)


def check_agreement(api: Api, path: str, bare_url: str, rows: Sequence[object]) -> None:
    answers = (
        api.post(path, json={"rows": rows}),
        httpx.post(bare_url, json={"rows": rows}, trust_env=False),
    )
    ours, theirs = ([each["score"] for each in body(answer)["predictions"]] for answer in answers)
    np.testing.assert_allclose(ours, theirs, atol=1e-5)


def measure(folder: Path, url: str, where: str, seconds: float) -> Iterator[bool]:
    table = pd.read_csv(DATA, nrows=HEAVY_ROWS, keep_default_na=False)
    rows = table.drop(columns="income").to_dict("records")
    with Deployment(folder, database_url=url, max_requests_per_minute=10**7) as deployment:
        api = deployment.listen("serve")
        with closing(Database(url)) as database:
            _, key = create_key(database, "default")
        api.headers["Authorization"] = f"Bearer {key}"
        dataset, own_port = api.upload(DATA), api.base_url.port
        for backbone in ("mlp", "lightgbm"):
            print(f"Adult, {backbone}, {where}, {CLIENTS} clients, one row a request")
            job = api.succeeded(api.submit(dataset, ADULT | {"backbone": {"name": backbone}}))
            file, path = folder / "model.onnx", f"{job['links']['model']}/predict"
            file.write_bytes(api.get(job["links"]["download"], params={"format": "onnx"}).content)
            port = free_port()
            command = [sys.executable, "-m", "benchmarks.online.bare_app", file, port]
            with Program(command, folder / f"{backbone}.log", cwd=ROOT) as bare:
                bare.wait_until(lambda bare=bare: "running on" in bare.output())
                check_agreement(api, path, f"http://127.0.0.1:{port}/predict", rows[:500])
                theirs = Load(port, [request("/predict", key, [row]) for row in rows], CLIENTS)
                ours = Load(own_port, [request(path, key, [row]) for row in rows], CLIENTS)
                yield compare(
                    {"bare app": (bare, theirs), "Fairhead": (api.program, ours)}, seconds
                )
            polls = Load(own_port, [request(job["links"]["self"], key)], 1, POLL_PAUSE_SECONDS)
            heavy = Load(own_port, [request(path, key, rows)], HEAVY_CLIENTS)
            asyncio.run(poll_beside(polls, heavy, seconds))


def main(seconds: float) -> bool:
    with TemporaryDirectory() as first, TemporaryDirectory() as second:
        results = list(measure(Path(first), f"sqlite:///{first}/fairhead.db", "SQLite", seconds))
        with Postgres.running() as postgres:
            results += measure(Path(second), postgres.new_database(), "Postgres", seconds)
    return all(results)


if __name__ == "__main__":
    sys.exit(not main(float(sys.argv[1]) if sys.argv[1:] else 2))
