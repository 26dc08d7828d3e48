"""Fairhead against Fairlearn and OxonFair on the same features: `python -m benchmarks.peers`."""

import json
import time
from argparse import ArgumentParser
from collections.abc import Iterator
from pathlib import Path
from statistics import fmean, stdev
from typing import Any

import numpy as np

from benchmarks import cases
from benchmarks.peers.contenders import NOTION, Contender, contenders
from benchmarks.tables import print_table
from fairhead.common.population import Part
from fairhead.methods.context import FitContext
from fairhead.metrics.points import score_heads

DEVELOPMENT_SEED = 100
CASES = {
    "adult": (cases.ADULT, 10),
    "bank": (cases.BANK, 10),
    "meps": (cases.MEPS, 10),
    "utkface": (cases.UTKFACE, 10),
    "acs": (cases.ACS, 10),
    "utkface-scratch": (cases.UTKFACE_FROM_SCRATCH, 3),
}
NAMES = list(contenders(memorised=False))
Record = dict[str, Any]


def measure(contender: Contender, context: FitContext, seed: int, settings: Record) -> Record:
    began = time.process_time()
    predictions = contender.predict(context, seed, **settings)
    seconds = time.process_time() - began
    population = context.population
    test, sizes = population.rows_in(Part.TEST), population.grouping.judged
    scores = score_heads(np.eye(2)[predictions.astype(int)][None], population, test, NOTION, sizes)
    return {"af": scores.af[0], "gap": scores.fairness[0], "seconds": seconds, "settings": settings}


def run(case_name: str, names: list[str]) -> Iterator[Record]:
    case, splits = CASES[case_name]
    field = contenders(memorised=case is cases.UTKFACE_FROM_SCRATCH)
    chosen = {name: field[name].grid[0] for name in names}
    for name in names:
        if len(field[name].grid) > 1:
            context = case.but(seed=DEVELOPMENT_SEED).context()
            tried = [measure(field[name], context, 0, settings) for settings in field[name].grid]
            chosen[name] = max(tried, key=lambda record: record["af"])["settings"]
    for seed in range(splits):
        context = case.but(seed=seed).context()
        for name in names:
            record = measure(field[name], context, seed, chosen[name])
            yield {"case": case_name, "contender": name, "seed": seed, **record}


def summary_rows(records: list[Record]) -> Iterator[list[object]]:
    latest = {(r["case"], r["contender"], r["seed"]): r["af"] for r in records}
    means = []
    for case_name, (_, splits) in CASES.items():
        runs = [[latest.get((case_name, name, seed)) for seed in range(splits)] for name in NAMES]
        if any(None in values for values in runs):
            continue
        afs = np.array(runs, dtype=float)
        means.append(afs.mean(axis=1))
        peers = [
            f"{values.mean():.3f} ({fmean(lead):+.3f} ± {stdev(lead) / splits**0.5:.3f})"
            for values, lead in zip(afs[1:], (afs[0] - afs[1:]).tolist(), strict=True)
        ]
        yield [case_name, splits, afs[0].mean(), *peers]
    if means:
        yield ["mean", "", *np.mean(means, axis=0)]


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("--cases", nargs="*", choices=CASES, default=list(CASES))
    parser.add_argument("--contenders", nargs="+", choices=NAMES, default=NAMES)
    parser.add_argument(
        "--log",
        type=Path,
        default=cases.CACHE / "peers.jsonl",
        help="runs are appended here, and the table shows the latest of each",
    )
    options = parser.parse_args()
    options.log.parent.mkdir(parents=True, exist_ok=True)
    with options.log.open("a") as log:
        for case_name in options.cases:
            for record in run(case_name, options.contenders):
                print(json.dumps(record), file=log, flush=True)
    records = [json.loads(line) for line in options.log.read_text().splitlines()]
    title = "Mean test AF (in brackets, auto's lead and its paired standard error)"
    print_table(title, ["Data", "Splits", *NAMES], summary_rows(records))


if __name__ == "__main__":
    main()
