"""The API's memory and its polls during a large upload: `python -m benchmarks.big_upload`."""

import os
import time
from argparse import ArgumentParser
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from tempfile import TemporaryDirectory
from zipfile import ZipFile

import numpy as np

from benchmarks.tables import print_table
from tests.core.made_up import hiring
from tests.services import Api, Deployment


def write_table(path: Path, size: int) -> None:
    header, _, rows = hiring(500_000).to_csv(index=False).partition("\n")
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


def measure(folder: Path, size: int) -> Iterator[list[object]]:
    for name, write in {"rows.csv": write_table, "images.zip": write_archive}.items():
        write(path := folder / name, size)
        hiring(1000).to_csv(folder / "small.csv")
        with Deployment(folder) as deployment, ThreadPoolExecutor(1) as pool:
            deployment.migrate()
            api = deployment.listen("api")
            spec = {"label": "hired", "sensitive": ["sex"]}
            job, sender = api.submit(api.upload(folder / "small.csv"), spec), Api(api.program)
            sender.timeout = None
            before, began, polls = api.program.memory_info().rss, time.monotonic(), []
            upload = pool.submit(sender.upload, path)
            while not upload.done():
                asked = time.monotonic()
                api.job(job)
                polls.append(time.monotonic() - asked)
                time.sleep(0.05)
            seconds, peak = time.monotonic() - began, peak_memory(api.program.pid)
            api.delete(f"/v1/datasets/{upload.result()}")
        waits = [f"{1000 * wait:.0f}" for wait in np.percentile(polls, [50, 100])]
        yield [name, f"{seconds:.0f}", f"{(peak - before) / 1e6:.0f}", len(polls), *waits]
        path.unlink()


def peak_memory(pid: int) -> int:
    """The kernel's high-water mark, which misses no spike."""
    return 1024 * int(Path(f"/proc/{pid}/status").read_text().split("VmHWM:")[1].split()[0])


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("--gigabytes", type=float, default=2)
    size = int(parser.parse_args().gigabytes * 2**30)
    header = ["File", "Seconds", "Memory added, MB", "Polls", "Median poll, ms", "Slowest, ms"]
    with TemporaryDirectory() as folder:
        print_table(f"Uploads of {size:,} bytes", header, measure(Path(folder), size))


if __name__ == "__main__":
    main()
