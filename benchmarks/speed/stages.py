"""Where whole jobs spend their time, with cold caches and then with another budget."""

from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import get_args

from benchmarks.cases import ADULT, UTKFACE
from benchmarks.tables import print_table
from fairhead.common.progress import Stage
from fairhead.pipeline.run import warm_up


def rows() -> Iterator[list[str]]:
    warm_up()
    for name, case in {"Adult": ADULT, "UTKFace, 64 px": UTKFACE}.items():
        with TemporaryDirectory() as cache:
            for which, budget in {"first": 0.1, "second": 0.05}.items():
                timings = case.but(fairness={"max_gap": budget}).run(Path(cache)).report["timings"]
                seconds = [*timings.values(), sum(timings.values())]
                yield [f"{name}, {which} job", *(f"{each:.2f}" for each in seconds)]


def main() -> None:
    print_table("Seconds by stage", ["Job", *get_args(Stage), "all"], rows())
