"""Whole jobs on ten times the rows."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import pairwise
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pyarrow.parquet as pq

from benchmarks.cases import ACS
from benchmarks.speed.timing import Row, seconds, timed

# Early stopping ends at about five epochs on the real rows. On resampled ones it never does,
# because every validation row has copies among the training rows.
CASE = ACS.but(backbone=ACS.fields["backbone"] | {"epochs": 5, "patience": 0})


def acs_seconds(folder: Path, rows: int) -> float:
    """From the file, with cold caches."""
    table = pq.read_table(ACS.path)
    drawn = np.random.default_rng(0).choice(len(table), rows, replace=rows > len(table))
    pq.write_table(table.take(drawn), path := folder / f"acs-{rows}.parquet")
    return timed(lambda: replace(CASE, path=path).run(folder / "cache"))[0]


def measure() -> Iterator[Row]:
    with TemporaryDirectory() as temporary:
        folder = Path(temporary)
        acs_seconds(folder, 3000)  # Pays for the imports.
        times = [(rows, acs_seconds(folder, rows)) for rows in (33_290, 332_900, 3_329_000)]
        for (few, short), (many, long) in pairwise(times):
            work, result = (
                f"ACS, {many:,} rows against {few:,}",
                f"{long / short:.1f} times the time",
            )
            yield Row(work, seconds(short), seconds(long), result, "12", long <= 12 * short)
