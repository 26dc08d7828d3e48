"""Fairhead against other tools on the same features: `python -m benchmarks.peers`."""

import json
import sys
import time
from argparse import ArgumentParser
from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path
from statistics import fmean, stdev
from typing import Any

import numpy as np

from benchmarks import cases
from benchmarks.cases import NOTION
from benchmarks.peers.contenders import Contender, contenders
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
OURS = ("auto", "fdr")
Record = dict[str, Any]


def measure(contender: Contender, context: FitContext, seed: int, settings: Record) -> Record:
    began = time.process_time()
    predictions = contender.predict(context, seed, **settings)
    seconds = time.process_time() - began
    population = context.population
    test, sizes = population.rows_in(Part.TEST), population.grouping.judged
    scores = score_heads(np.eye(2)[predictions.astype(int)][None], population, test, NOTION, sizes)
    return {"af": scores.af[0], "gap": scores.fairness[0], "seconds": seconds}


def run(case_name: str, names: list[str], seeds: list[int], log: Path) -> Iterator[Record]:
    """Runs Fairhead's methods, and whatever the log lacks of the peers' search and results."""
    case, _ = CASES[case_name]
    field = contenders(memorised=case is cases.UTKFACE_FROM_SCRATCH)
    kept = [record for record in read_log(log) if record["case"] == case_name]
    context_of = lru_cache(1)(lambda seed: case.but(seed=seed).context())

    def result(name: str, seed: int, settings: Record) -> Record:
        key = {"case": case_name, "contender": name, "seed": seed, "settings": settings}
        for record in kept:
            if name not in OURS and key.items() <= record.items():
                return record
        record = key | measure(field[name], context_of(seed), seed, settings)
        with log.open("a") as file:
            print(json.dumps(record), file=file)
        return record

    chosen = {name: field[name].grid[0] for name in names}
    for name in names:
        if len(field[name].grid) > 1:
            tried = [result(name, DEVELOPMENT_SEED, settings) for settings in field[name].grid]
            chosen[name] = max(tried, key=lambda record: record["af"])["settings"]
    for seed in seeds:
        for name in names:
            yield result(name, seed, chosen[name])


def read_log(log: Path) -> list[Record]:
    return [json.loads(line) for line in log.read_text().splitlines()]


def summary_rows(records: list[Record], names: list[str]) -> Iterator[list[object]]:
    """Each case has the splits on which all of these contenders were run."""
    latest = {(r["case"], r["contender"], r["seed"]): r["af"] for r in records}
    means = []
    for case_name, (_, most) in CASES.items():
        runs = [[latest.get((case_name, name, seed)) for name in names] for seed in range(most)]
        afs = np.array([values for values in runs if None not in values], dtype=float).T
        if (splits := afs.shape[-1]) < 2:
            continue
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
    parser.add_argument("--splits", type=int, help="run at most this many of each case")
    parser.add_argument(
        "--log",
        type=Path,
        default=cases.CACHE / "peers.jsonl",
        help="runs are appended here, and the table shows the latest of each",
    )
    options = parser.parse_args()
    options.log.parent.mkdir(parents=True, exist_ok=True)
    options.log.touch()
    for case_name in options.cases:
        seeds = list(range(CASES[case_name][1])[: options.splits])
        for record in run(case_name, options.contenders, seeds, options.log):
            print(json.dumps(record), file=sys.stderr)
    names = list(dict.fromkeys(["auto", *options.contenders]))
    title = "Mean test AF (in brackets, auto's lead and its paired standard error)"
    print_table(title, ["Data", "Splits", *names], summary_rows(read_log(options.log), names))


if __name__ == "__main__":
    main()
