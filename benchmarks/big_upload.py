"""A large upload's time and memory, and polls during it: `python -m benchmarks.big_upload`.

A CSV's upload is compared with DuckDB's own conversion of the file to Parquet, at its defaults.
"""

import os
import time
from argparse import ArgumentParser
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from zipfile import ZipFile

import duckdb
import numpy as np
import pandas as pd

from benchmarks.tables import print_table
from tests.core.made_up import hiring
from tests.services import Api, Deployment


def write_table(path: Path, size: int, table: pd.DataFrame) -> None:
    header, _, rows = table.to_csv(index=False).partition("\n")
    with path.open("w") as file:
        file.write(f"{header}\n")
        while file.tell() < size:
            file.write(rows)


def write_archive(path: Path, size: int) -> None:
    """Images are only listed at upload, so noise will do."""
    names = [f"{number}.jpg" for number in range(size // 10_000)]
    with ZipFile(path, "w") as archive:
        archive.writestr("metadata.csv", "\n".join(["file_name,y", *(f"{n},1" for n in names)]))
        for name in names:
            archive.writestr(name, os.urandom(10_000))


def duckdb_seconds(path: Path) -> tuple[float, float]:
    """On the clock and of the processor."""
    target = path.with_suffix(".parquet")
    with duckdb.connect() as connection:
        connection.execute("SET enable_progress_bar = false")
        began, spent = time.monotonic(), time.process_time()
        connection.read_csv(str(path)).write_parquet(str(target))
        seconds = time.monotonic() - began, time.process_time() - spent
    target.unlink()
    return seconds


def measure(
    folder: Path, size: int, writers: Mapping[str, Callable[[Path, int], None]]
) -> Iterator[list[object]]:
    for name, write in writers.items():
        write(path := folder / name, size)
        hiring(1000).to_csv(folder / "small.csv")
        with Deployment(folder) as deployment, ThreadPoolExecutor(1) as pool:
            deployment.migrate()
            api = deployment.listen("api")
            spec = {"label": "hired", "sensitive": ["sex"]}
            job, sender = api.submit(api.upload(folder / "small.csv"), spec), Api(api.program)
            sender.timeout = None
            before, began, polls = api.program.memory_info().rss, time.monotonic(), []
            spent = sum(api.program.cpu_times()[:2])
            upload = pool.submit(sender.upload, path)
            while not upload.done():
                asked = time.monotonic()
                api.job(job)
                polls.append(time.monotonic() - asked)
                time.sleep(0.25)
            seconds, peak = time.monotonic() - began, peak_memory(api.program.pid)
            spent = sum(api.program.cpu_times()[:2]) - spent
            api.delete(f"/v1/datasets/{upload.result()}")
        waits = [f"{1000 * wait:.0f}" for wait in np.percentile(polls, [50, 100])]
        compared = ["", ""]
        if path.suffix == ".csv":
            plain, plain_spent = duckdb_seconds(path)
            compared = [f"{plain:.1f} ({plain_spent:.1f})", f"{seconds / plain:.1f}"]
        ours = f"{seconds:.1f} ({spent:.1f})"
        yield [name, ours, *compared, f"{(peak - before) / 1e6:.0f}", len(polls), *waits]
        path.unlink()


def peak_memory(pid: int) -> int:
    """The kernel's high-water mark, which misses no spike."""
    return 1024 * int(Path(f"/proc/{pid}/status").read_text().split("VmHWM:")[1].split()[0])


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("--gigabytes", type=float, default=2)
    parser.add_argument("--table", type=Path, help="a Parquet file whose rows make a further CSV")
    options = parser.parse_args()
    size, writers = int(options.gigabytes * 2**30), dict[str, Callable[[Path, int], None]]()
    writers["rows.csv"] = partial(write_table, table=hiring(500_000))
    if options.table:
        table = pd.read_parquet(options.table)
        writers[f"{options.table.stem}.csv"] = partial(write_table, table=table)
    writers["images.zip"] = write_archive
    header = ["File", "Seconds (of the processor)", "DuckDB's", "Times DuckDB's"]
    header += ["Memory added, MB", "Polls", "Median poll, ms", "Slowest, ms"]
    with TemporaryDirectory() as folder:
        print_table(f"Uploads of {size:,} bytes", header, measure(Path(folder), size, writers))


if __name__ == "__main__":
    main()
