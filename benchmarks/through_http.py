"""Real datasets through the whole service, embedded and on Postgres with Redis.

python -m benchmarks.through_http
python -m benchmarks.through_http --deployments embedded --cases utkface-race acs
python -m benchmarks.through_http --deployments embedded --cases hatexplain hatexplain-tuned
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
POSTS = DATA / "hatexplain.parquet"
MINILM = {"name": "transformers/sentence-transformers/all-MiniLM-L6-v2", "text_column": "text"}
TOXIC = {"label": "toxic", "sensitive": ["about_identity"], "backbone": MINILM}


@dataclass(frozen=True)
class Case:
    path: Path
    spec: dict[str, Any]
    target: float | None = None
    """For the mean test AF."""
    runs_once: bool = False


CASES = {
    "adult": Case(ROOT / "examples" / "adult.csv.gz", ADULT | FDR, 0.70),
    "utkface": Case(DATA / "utkface-64.zip", FACES | FDR | {"label": "over_35"}, 0.70),
    "utkface-race": Case(DATA / "utkface-64.zip", FACES | {"label": "race"}, runs_once=True),
    "acs": Case(DATA / "acs-income.parquet", ACS, runs_once=True),
    "hatexplain": Case(POSTS, TOXIC, 0.66),
    "hatexplain-tuned": Case(POSTS, TOXIC | {"backbone": MINILM | {"epochs": 1}}, runs_once=True),
    **{
        f"hatexplain-{name}": Case(POSTS, TOXIC | {"sensitive": [name]})
        for name in ("race", "religion", "gender")
    },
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
        for seed in range(1 if case.runs_once else seeds)
    ]
    print(f"{title}: mean test AF {fmean(scores):.3f}, target {case.target}", flush=True)
    return case.target is None or fmean(scores) >= case.target


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--deployments", nargs="+", choices=DEPLOYMENTS, default=[*DEPLOYMENTS])
    parser.add_argument("--cases", nargs="+", choices=CASES, default=["adult", "utkface"])
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument(
        "--keep", type=Path, help="a folder for the embedded service, and its cache"
    )
    options = parser.parse_args()

    print("Test figures, as baseline -> model")
    reached = []
    for deployment in options.deployments:
        kept = options.keep if deployment == "embedded" else None
        if kept:
            kept.mkdir(parents=True, exist_ok=True)
        with TemporaryDirectory() as folder, DEPLOYMENTS[deployment](kept or Path(folder)) as api:
            for name in options.cases:
                reached.append(run_case(api, CASES[name], options.seeds, f"{deployment} {name}"))
    if not all(reached):
        raise SystemExit("A mean is below its target.")


if __name__ == "__main__":
    main()
