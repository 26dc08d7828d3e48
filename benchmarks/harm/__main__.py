"""Whether `auto` does harm on small data, judged on fresh rows: `python -m benchmarks.harm`."""

from argparse import ArgumentParser
from collections.abc import Iterator
from itertools import product

import pandas as pd

from benchmarks.harm.populations import POPULATIONS, trial
from benchmarks.tables import print_table

SIZES = (400, 1600, 6400)
FRESH_ROWS, FRESH_SEED = 40_000, 1000
LARGE_GAP = 0.2


def summary(budget: float | None, seeds: int) -> Iterator[list[object]]:
    found = []
    for population in POPULATIONS.values():
        fresh = population.draw(FRESH_ROWS, FRESH_SEED)
        for rows, seed in product(SIZES, range(seeds)):
            found.append({"rows": rows, **trial(population, rows, seed, fresh, budget)})
    for rows, runs in pd.DataFrame(found).groupby("rows"):
        within, large = runs[runs.gap <= (budget or 0.1)], runs[runs.gap > LARGE_GAP]
        worse = (runs.loss > 0.01) & (runs.new_gap > runs.gap + 0.01)
        yield [
            rows,
            len(within),
            f"{100 * within.loss.mean():.1f}, {100 * within.loss.max():.1f}",
            f"{worse.sum()} of {len(runs)}",
            f"{large.gap.mean():.3f} to {large.new_gap.mean():.3f} in {len(large)}",
        ]


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("--budgets", nargs="+", type=float, default=[0.1, 0], help="0 is none")
    parser.add_argument("--seeds", type=int, default=4)
    options = parser.parse_args()
    header = ["Rows", "Runs within it", "Mean and worst loss", "Worse on both", "Large gaps"]
    for budget in options.budgets:
        print_table(f"Budget {budget or None}", header, summary(budget or None, options.seeds))


if __name__ == "__main__":
    main()
