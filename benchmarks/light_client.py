"""The light client's size and start: `python -m benchmarks.light_client`."""

import subprocess
import sys
import time
from argparse import ArgumentParser
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

from benchmarks.tables import print_table
from tests.installs import build_wheel, light_install
from tests.support import ROOT

MOST_MEGABYTES = 80
MOST_OF_TORCH = 1 / 5


def seconds(command: list[str], variables: dict[str, str]) -> float:
    start = time.perf_counter()
    subprocess.run(command, env=variables, check=True, stdout=subprocess.DEVNULL)
    return time.perf_counter() - start


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=9)
    repeats = parser.parse_args().repeats
    with TemporaryDirectory() as scratch:
        wheel = build_wheel(ROOT / "client", Path(scratch, "dist"))
        light = light_install(wheel, Path(scratch, "venv"))
        commands = [[str(light.command), "--help"], [sys.executable, "-c", "import torch"]]
        # The two take turns, and the first round only fills the disk's cache.
        rounds = [[seconds(c, light.variables()) for c in commands] for _ in range(repeats + 1)]
        helping, importing = map(median, zip(*rounds[1:], strict=True))
        megabytes, count = light.size_bytes() / 1e6, len(light.distributions())
    ratio = helping / importing
    rows = [
        ["Distributions", count, ""],
        ["Size on disk, MB", f"{megabytes:.1f}", f"under {MOST_MEGABYTES}"],
        ["`fairhead --help`, s", f"{helping:.3f}", ""],
        ["`import torch`, s", f"{importing:.3f}", ""],
        ["Ratio", f"{ratio:.3f}", f"under {MOST_OF_TORCH}"],
    ]
    print_table("The client alone", ["Figure", "Measured", "Target"], rows)
    sys.exit(megabytes >= MOST_MEGABYTES or ratio >= MOST_OF_TORCH)


if __name__ == "__main__":
    main()
