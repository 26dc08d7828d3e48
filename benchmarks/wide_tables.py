"""What a table's width costs, in each format: `python -m benchmarks.wide_tables`.

The target is that 2,000 columns take at most three times as long as 20 with as many cells.
"""

import time
from argparse import ArgumentParser
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

from benchmarks.tables import print_table
from fairhead.common.errors import InputError
from fairhead.common.limits import DEFAULT_LIMITS
from fairhead.data.dataset import read_dataset

WRITERS: dict[str, Callable[[pd.DataFrame, Path], object]] = {
    "csv": lambda table, path: table.to_csv(path, index=False),
    "jsonl": lambda table, path: table.to_json(path, orient="records", lines=True),
    "parquet": lambda table, path: table.to_parquet(path),
    "npz": lambda table, path: np.savez(path, **table),
}
LONG, WIDE = 20, 2000


def seconds_to_read(kind: str, rows: int, columns: int) -> float:
    """Of the processor, so that other programs and the number of cores matter little."""
    cells = np.random.default_rng(0).normal(size=(rows, columns)).round(4)
    with TemporaryDirectory() as folder:
        WRITERS[kind](pd.DataFrame(cells).add_prefix("c"), path := Path(folder, f"rows.{kind}"))
        began = time.process_time()
        try:
            read_dataset(path, Path(folder))
        except InputError as error:
            if error.code != "too_many_columns":
                raise
        return time.process_time() - began


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("--cells", type=int, default=4_000_000)
    parser.add_argument("--widest", action="store_true", help="also read a table at the limit")
    options, limit = parser.parse_args(), DEFAULT_LIMITS.max_columns
    widths = [LONG, WIDE, *[limit] * options.widest]

    def measure(kind: str) -> list[object]:
        seconds_to_read(kind, 100, 2)  # Libraries load some parts at their first use.
        runs = [[seconds_to_read(kind, options.cells // w, w) for w in widths] for _ in range(3)]
        seconds = np.min(runs, axis=0)
        figures = [*seconds, seconds[1] / seconds[0], seconds_to_read(kind, 3, limit + 1)]
        return [kind, *(f"{figure:.1f}" for figure in figures)]

    header = [f"{width:,} columns" for width in widths]
    header += [f"{WIDE:,} against {LONG}", f"Refusing {limit + 1:,}"]
    title = f"Processor seconds for {options.cells:,} numbers, the best of three"
    print_table(title, ["Format", *header], map(measure, WRITERS))


if __name__ == "__main__":
    main()
