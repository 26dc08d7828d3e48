"""Every speed target, as a ratio to a baseline in the same run: `make bench`."""

import os
from argparse import ArgumentParser
from importlib import import_module

import torch

from benchmarks.tables import print_table
from fairhead.training.runtime import fastest_precision

PARTS = (
    "grid",
    "fit",
    "frontier",
    "features",
    "pretraining",
    "metrics",
    "service",
    "scale",
    "memory",
    "trees",
    "text",
)


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="*", choices=PARTS, default=PARTS)
    parser.add_argument("--no-stages", action="store_true", help="skip the profile of whole jobs")
    options = parser.parse_args()
    parts = (import_module(f"benchmarks.speed.{name}") for name in options.only)
    print_table(
        f"{os.cpu_count()} cores, {fastest_precision(torch.device('cpu'))}",
        ["Work", "Baseline", "Fairhead", "Result", "Target", "Met"],
        (
            [
                row.work,
                row.baseline,
                row.ours,
                row.result,
                row.target,
                "yes" if row.is_met else "no",
            ]
            for part in parts
            for row in part.measure()
        ),
    )
    if not options.no_stages:
        import_module("benchmarks.speed.stages").main()


if __name__ == "__main__":
    main()
