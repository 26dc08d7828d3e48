"""Whole jobs at their default settings on ten times the rows, for each kind of model."""

import json
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pyarrow.parquet as pq

from benchmarks.cases import ACS, UTKFACE, Case
from benchmarks.speed.memory import peak_bytes
from benchmarks.speed.plain_images import write_share
from benchmarks.speed.timing import Row, seconds, timed
from benchmarks.through_http import POSTS, TOXIC

FACES = 23_708
CASES = {
    "ACS with `mlp`": (ACS.but(backbone={}), 50_000),
    "ACS with `lightgbm`": (ACS.but(backbone={"name": "lightgbm"}), 50_000),
    "Posts with MiniLM": (Case(POSTS, TOXIC), 1_000),
    "Faces with ResNet-18 at 224 px": (UTKFACE.but(backbone={}), 600),
}


def with_rows(case: Case, rows: int, folder: Path) -> Case:
    """A table that has fewer rows repeats some."""
    path = folder / f"{rows}-{case.path.name}"
    if case.path == UTKFACE.path:
        return replace(case, path=write_share(case.path, path, round(FACES / rows)))
    table = pq.read_table(case.path)
    drawn = np.random.default_rng(0).choice(len(table), rows, replace=rows > len(table))
    pq.write_table(table.take(drawn), path)
    return replace(case, path=path)


def time_job(first: Case, case: Case, folder: Path) -> None:
    """From the file, with cold caches. A tiny first job pays for the imports."""
    first.run(folder / "first")
    (folder / "seconds").write_text(json.dumps(timed(lambda: case.run(folder))[0]))


def cost(case: Case, rows: int) -> tuple[float, int]:
    with TemporaryDirectory() as temporary:
        folder = Path(temporary)
        job = partial(time_job, with_rows(case, 150, folder), with_rows(case, rows, folder))
        peak = peak_bytes(job, folder, "RssAnon")
        return json.loads((folder / "seconds").read_text()), peak


def measure() -> Iterator[Row]:
    for name, (case, rows) in CASES.items():
        few, many = cost(case, rows), cost(case, 10 * rows)
        time, memory = np.divide(many, few)
        yield Row(
            f"{name}, {10 * rows:,} rows against {rows:,}",
            *(f"{seconds(taken)}, {peak / 1e9:.2f} GB" for taken, peak in (few, many)),
            f"{time:.1f} times the time, {memory:.1f} times the memory",
            "12",
            max(time, memory) <= 12,
        )
