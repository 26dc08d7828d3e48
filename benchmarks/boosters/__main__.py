"""Fairhead against fair boosters, from the raw table: `python -m benchmarks.boosters`."""

import json
import time
import warnings
from argparse import ArgumentParser
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from benchmarks import cases
from benchmarks.boosters.settings import CHOSEN, CONTENDERS, OURS, PEERS, TUNING_SEEDS, Settings
from benchmarks.boosters.splits import ACS_ROWS, CASES, draw_split, load_case, recount
from benchmarks.tables import print_table

Trial = tuple[int, str, Settings]
"""A seed, a contender and its settings."""

FIGURES = {"af": "AF", "accuracy": "balanced accuracy", "gap": "equalized-odds gap"}
GROUP_BLIND_PEERS = [name for name in PEERS if not CONTENDERS[name].needs_group]


def run(
    case_name: str, trials: list[Trial], log: Path, wanted: Sequence[str], again: bool
) -> Iterator[dict[str, Any]]:
    """Yields the trials' records from the log, and makes those that the `wanted` contenders lack.

    A record counts only for the very test rows that it was made on, so all pairs are true pairs.
    """
    kept = {record["key"]: record for record in map(json.loads, log.read_text().splitlines())}
    case = load_case(case_name)
    for seed in sorted({seed for seed, _, _ in trials}):
        split, labels = draw_split(case, seed)
        for name, settings in (trial[1:] for trial in trials if trial[0] == seed):
            written = json.dumps(settings, sort_keys=True)
            key = f"{case_name} {seed} {split.fingerprint} {name} {written}"
            if name in wanted and (again or key not in kept):
                began = time.process_time()
                decisions = CONTENDERS[name].decide(split, **settings)
                figures = recount(decisions, labels, split.test_groups)
                kept[key] = {"key": key, **figures, "seconds": time.process_time() - began}
                with log.open("a") as file:
                    print(json.dumps(kept[key]), file=file)
            if key in kept:
                yield {"case": case_name, "seed": seed, "name": name, "with": written, **kept[key]}


def search_trials(names: Sequence[str]) -> list[Trial]:
    return [
        (seed, name, settings)
        for name in names
        for seed in TUNING_SEEDS
        for settings in CONTENDERS[name].searched
    ]


def chosen_trials(case_name: str, seeds: Sequence[int]) -> list[Trial]:
    return [
        (seed, name, CHOSEN[name][case_name] if name in PEERS else {})
        for name in CONTENDERS
        for seed in seeds
    ]


def print_search(records: pd.DataFrame) -> None:
    for name, tried in records.groupby("name", sort=False):
        means = tried.pivot_table("af", "with", "case", sort=False)
        rows = [*means.itertuples(), ["Best", *means.idxmax()]]
        print_table(f"{name}: mean AF on {tried.seed.nunique()} seeds", ["Settings", *means], rows)


def print_comparison(records: pd.DataFrame, splits: int) -> None:
    case_names = list(records.case.unique())
    header = ["Contender", *case_names, "Mean"]

    def by_seed(name: str, figure: str = "af") -> pd.DataFrame:
        own = records[records.name == name]
        return own.pivot(index="seed", columns="case", values=figure).reindex(columns=case_names)

    def cells(values: pd.DataFrame, sign: str = "") -> Iterator[str]:
        for _, column in values.assign(mean=values.mean(axis=1, skipna=False)).items():
            note = "" if column.count() == splits else f" (n = {column.count()})"
            yield f"{column.mean():{sign}.3f} ± {column.sem():.3f}{note}" if column.count() else ""

    names = [name for name in CONTENDERS if name in set(records.name)]
    for figure, title in FIGURES.items():
        rows = ([_marked(name), *cells(by_seed(name, figure))] for name in names)
        print_table(f"Test {title} on {splits} splits, with its standard error", header, rows)
    if "acs" in case_names:
        print(f"\nACS is cut to {ACS_ROWS:,} random rows.")
    print("A randomised contender is scored by its expected rates, which flatters it a little.")

    rivals = {name: by_seed(name) for name in GROUP_BLIND_PEERS}
    if not set(names) & set(OURS) or any(each.count().min() < splits for each in rivals.values()):
        return
    means = pd.DataFrame({name: values.mean() for name, values in rivals.items()})
    overall, best = means.mean().idxmax(), means.idxmax(axis=1)
    marks = {
        f"{overall}, the best on average": rivals[overall],
        f"the best on each ({', '.join(best)})": pd.DataFrame(
            {case_name: rivals[name][case_name] for case_name, name in best.items()}
        ),
    }
    rows = (
        [f"{name} over {rival}", *cells(by_seed(name) - values, "+")]
        for name in names
        if name in OURS
        for rival, values in marks.items()
    )
    print_table("Paired lead in AF over the best peer that needs no group", header, rows)


def _marked(name: str) -> str:
    contender = CONTENDERS[name]
    marks = {"randomised": contender.is_randomised, "needs the group": contender.needs_group}
    return ", ".join([name, *(mark for mark, applies in marks.items() if applies)])


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("--cases", nargs="+", choices=CASES, default=list(CASES))
    parser.add_argument("--seeds", nargs="+", type=int, default=list(range(10)))
    parser.add_argument(
        "--contenders",
        nargs="*",
        choices=CONTENDERS,
        default=list(CONTENDERS),
        help="those to run; the table also shows what the log has of the others",
    )
    parser.add_argument("--again", action="store_true", help="run them even if the log has them")
    parser.add_argument("--tune", action="store_true", help="search the peers' settings instead")
    parser.add_argument("--log", type=Path, default=cases.CACHE / "boosters.jsonl")
    options = parser.parse_args()
    options.log.parent.mkdir(parents=True, exist_ok=True)
    options.log.touch()
    warnings.filterwarnings("ignore", module="fairgbm")
    records = []
    for case in options.cases:
        trials = search_trials(PEERS) if options.tune else chosen_trials(case, options.seeds)
        records += run(case, trials, options.log, options.contenders, options.again)
    if not records:
        parser.error("the log has nothing for these cases and seeds")
    if options.tune:
        print_search(pd.DataFrame(records))
    else:
        print_comparison(pd.DataFrame(records), len(set(options.seeds)))


if __name__ == "__main__":
    main()
