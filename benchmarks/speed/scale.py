"""Whole jobs on ten times the rows, and the memory of one on 200,000 images."""

import io
import multiprocessing
from collections.abc import Iterator
from dataclasses import replace
from itertools import cycle, islice, pairwise
from pathlib import Path
from tempfile import TemporaryDirectory
from zipfile import ZipFile

import numpy as np
import pandas as pd
import pyarrow.parquet as pq

from benchmarks.cases import ACS, RESNET, UTKFACE, Case
from benchmarks.speed.timing import Row, timed

IMAGES = 200_000


def acs_seconds(folder: Path, rows: int) -> float:
    """From the file, with cold caches."""
    table = pq.read_table(ACS.path)
    drawn = np.random.default_rng(0).choice(len(table), rows, replace=rows > len(table))
    pq.write_table(table.take(drawn), path := folder / f"acs-{rows}.parquet")
    return timed(lambda: replace(ACS, path=path).run(folder / "cache"))[0]


def write_many_faces(path: Path) -> None:
    """UTKFace over and over. A number after each JPEG's end keeps the files apart."""
    with ZipFile(UTKFACE.path) as few, ZipFile(path, "w") as many:
        rows = pd.read_csv(io.BytesIO(few.read("metadata.csv"))).to_dict("records")
        table = pd.DataFrame(islice(cycle(rows), IMAGES))
        for number, name in enumerate(table.file_name):
            many.writestr(f"{number}.jpg", few.read(name) + str(number).encode())
        table["file_name"] = [f"{number}.jpg" for number in range(IMAGES)]
        many.writestr("metadata.csv", table.to_csv(index=False))


def peak_anonymous_bytes(case: Case, cache: Path) -> int:
    process = multiprocessing.get_context("spawn").Process(target=case.run, args=[cache])
    process.start()
    status, peak = Path(f"/proc/{process.pid}/status"), 0
    while process.is_alive():
        if found := status.read_text().partition("RssAnon:")[2]:
            peak = max(peak, 1024 * int(found.split()[0]))
        process.join(0.02)
    if process.exitcode:
        raise RuntimeError("the job failed")
    return peak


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
            yield Row(work, f"{short:.3g} s", f"{long:.3g} s", result, "12", long <= 12 * short)

        write_many_faces(path := folder / "faces.zip")
        case = replace(UTKFACE, path=path).but(backbone=RESNET | {"epochs": 1})
        seconds, peak = timed(lambda: peak_anonymous_bytes(case, folder / "cache"))
        work, result = f"{IMAGES:,} images, one epoch", f"{peak / 1e9:.2f} GB of anonymous memory"
        yield Row(work, "", f"{seconds:.0f} s", result, "3 GB", peak < 3e9)
