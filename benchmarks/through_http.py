"""Real datasets through the whole service, embedded and on Postgres with Redis.

python -m benchmarks.through_http
python -m benchmarks.through_http --deployments embedded --cases utkface-race acs
"""

import argparse
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean
from tempfile import TemporaryDirectory
from typing import Any

from tests.servers import Postgres, Redis
from tests.services import ADULT, Api, Deployment, body, cluster
from tests.support import ROOT

DATA = Path(os.environ.get("FAIRHEAD_TEST_DATA", ROOT.parent / "shared" / "data"))
TARGET_AF = 0.70

FDR = {"method": {"name": "fdr"}}
FACES = {
    "sensitive": ["gender"],
    "backbone": {"name": "resnet18", "pretrained": True, "image_size": 64},
}
ACS = {
    "label": "PINCP",
    "sensitive": ["SEX", "RAC1P"],
    "categorical": ["COW", "SCHL", "MAR", "OCCP", "POBP", "RELP"],
}


@dataclass(frozen=True)
class Case:
    path: Path
    spec: dict[str, Any]
    has_target: bool
    """A case with a target runs once per seed, and the others once."""


CASES = {
    "adult": Case(ROOT / "examples" / "adult.csv.gz", ADULT | FDR, True),
    "utkface": Case(DATA / "utkface-64.zip", FACES | FDR | {"label": "over_35"}, True),
    "utkface-race": Case(DATA / "utkface-64.zip", FACES | {"label": "race"}, False),
    "acs": Case(DATA / "acs-income.parquet", ACS, False),
}


@contextmanager
def embedded(folder: Path) -> Iterator[Api]:
    with Deployment(folder) as deployment:
        yield deployment.listen("serve")


@contextmanager
def on_postgres_and_redis(folder: Path) -> Iterator[Api]:
    with (
        Postgres.running() as postgres,
        Redis.running() as redis,
        cluster(folder, postgres, redis) as deployment,
    ):
        deployment.start("worker")
        yield deployment.listen("api")


DEPLOYMENTS = {"embedded": embedded, "cluster": on_postgres_and_redis}


def run_job(api: Api, dataset: str, spec: dict[str, Any], title: str) -> float:
    """Prints the job's test figures, and returns its AF."""
    began = time.monotonic()
    job = api.job(api.submit(dataset, spec))
    while not job["finished_at"]:
        job = api.job(job["id"], wait=60)
    if job["status"] != "succeeded":
        raise SystemExit(f"{title}: {job['error']}")
    report = body(api.get(job["links"]["report"]))
    before, after = (report["test"][head]["metrics"] for head in ("baseline", "model"))
    changes = (
        f"{label} {before[name]['value']:.3f} -> {after[name]['value']:.3f}"
        for label, name in (
            ("AF", "af"),
            ("gap", "equalized_odds_gap"),
            ("balanced accuracy", "balanced_accuracy"),
        )
    )
    print(f"{title}: {', '.join(changes)}, {time.monotonic() - began:.0f} s", flush=True)
    return float(after["af"]["value"])


def run_case(api: Api, case: Case, seeds: int, title: str) -> bool:
    """Whether the case reached its target, if it has one."""
    dataset = api.upload(case.path)
    scores = [
        run_job(api, dataset, case.spec | {"seed": seed}, f"{title} seed {seed}")
        for seed in range(seeds if case.has_target else 1)
    ]
    if case.has_target:
        print(f"{title}: mean test AF {fmean(scores):.3f}, target {TARGET_AF:.2f}", flush=True)
    return not case.has_target or fmean(scores) >= TARGET_AF


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--deployments", nargs="+", choices=DEPLOYMENTS, default=[*DEPLOYMENTS])
    parser.add_argument("--cases", nargs="+", choices=CASES, default=["adult", "utkface"])
    parser.add_argument("--seeds", type=int, default=3)
    options = parser.parse_args()

    print("Test figures, as baseline -> model")
    reached = []
    for deployment in options.deployments:
        with TemporaryDirectory() as folder, DEPLOYMENTS[deployment](Path(folder)) as api:
            for name in options.cases:
                reached.append(run_case(api, CASES[name], options.seeds, f"{deployment} {name}"))
    if not all(reached):
        raise SystemExit("A mean is below its target.")


if __name__ == "__main__":
    main()
