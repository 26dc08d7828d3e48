"""The memory of a job of CelebA's size."""

import io
import multiprocessing
from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import cycle, islice
from pathlib import Path
from tempfile import TemporaryDirectory
from zipfile import ZipFile

import pandas as pd

from benchmarks.cases import RESNET, UTKFACE
from benchmarks.speed.timing import Row, seconds, timed

IMAGES = 200_000


def write_many_faces(path: Path) -> None:
    """UTKFace over and over. A number after each JPEG's end keeps the files apart."""
    with ZipFile(UTKFACE.path) as few, ZipFile(path, "w") as many:
        rows = pd.read_csv(io.BytesIO(few.read("metadata.csv"))).to_dict("records")
        table = pd.DataFrame(islice(cycle(rows), IMAGES))
        for number, name in enumerate(table.file_name):
            many.writestr(f"{number}.jpg", few.read(name) + str(number).encode())
        table["file_name"] = [f"{number}.jpg" for number in range(IMAGES)]
        many.writestr("metadata.csv", table.to_csv(index=False))


def peak_bytes(job: Callable[[Path], object], cache: Path, figure: str) -> int:
    """Runs the job in a new process, and follows one figure of its status in /proc."""
    process = multiprocessing.get_context("spawn").Process(target=job, args=[cache])
    process.start()
    status, peak = Path(f"/proc/{process.pid}/status"), 0
    while process.is_alive():
        if found := status.read_text().partition(f"{figure}:")[2]:
            peak = max(peak, 1024 * int(found.split()[0]))
        process.join(0.02)
    if process.exitcode:
        raise RuntimeError("the job failed")
    return peak


def measure() -> Iterator[Row]:
    with TemporaryDirectory() as temporary:
        folder = Path(temporary)
        write_many_faces(path := folder / "faces.zip")
        case = replace(UTKFACE, path=path).but(backbone=RESNET | {"epochs": 1})
        taken, peak = timed(lambda: peak_bytes(case.run, folder / "cache", "RssAnon"))
        work, result = f"{IMAGES:,} images, one epoch", f"{peak / 1e9:.2f} GB of anonymous memory"
        yield Row(work, "", seconds(taken), result, "3 GB", peak < 3e9)
