"""`afr` and `auto` on Adult when few rows have a group: `python -m benchmarks.few_groups`.

A third of the rows are set aside with their groups, and every model is judged on those.
"""

from argparse import ArgumentParser
from collections import defaultdict
from collections.abc import Iterator

import numpy as np
import pandas as pd

import fairhead
from benchmarks.cases import ADULT, CACHE
from benchmarks.tables import mean_and_spread, print_table


def measure(share: float, seeds: int, methods: list[str], notion: str) -> Iterator[list[object]]:
    found: dict[str, list[list[float]]] = defaultdict(list)
    for seed in range(seeds):
        rows = pd.read_csv(ADULT.path).sample(frac=1, random_state=seed)
        later, known = rows[: len(rows) // 3], rows[len(rows) // 3 :].copy()
        known["sex"] = known["sex"].where(np.arange(len(known)) < share * len(known))
        report = fairhead.compare(
            known,
            **ADULT.fields,
            methods=methods,
            seeds=1,
            seed=seed,
            fairness={"notion": notion},
            split={"test": "later"},
            datasets={"later": later},
            cache=CACHE,
        )
        names = ("balanced_accuracy", report["recommendations"][0]["metric"], "af")
        for entry in report["comparison"]:
            found[entry["label"]].append([entry["test"][name]["mean"] for name in names])
    for label, runs in found.items():
        yield [f"{share:.0%}", label, *map(mean_and_spread, zip(*runs, strict=True))]


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("--shares", nargs="+", type=float, default=[0.02, 1.0])
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--methods", nargs="+", default=["afr", "auto"])
    parser.add_argument("--notion", default="equalized_odds")
    options = parser.parse_args()
    print_table(
        f"Adult by sex, {options.notion}",
        ["Rows with a group", "Method", "Balanced accuracy", "The notion's metric", "AF"],
        (
            row
            for share in options.shares
            for row in measure(share, options.seeds, options.methods, options.notion)
        ),
    )


if __name__ == "__main__":
    main()
