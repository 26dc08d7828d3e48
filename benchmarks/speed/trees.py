"""A whole job with boosted trees on all of ACS, against one Fairlearn fit over LightGBM."""

from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.boosters.contenders import fit_fairlearn
from benchmarks.boosters.splits import draw_split
from benchmarks.cases import ACS, Case
from benchmarks.speed.memory import peak_bytes
from benchmarks.speed.timing import Row, faster, timed
from fairhead.pipeline.run import warm_up

CASE = ACS.but(backbone={"name": "lightgbm"})
LIGHTGBM_DEFAULTS = {"num_leaves": 31, "learning_rate": 0.1}


def measure(case: Case = CASE) -> Iterator[Row]:
    """The job runs from the file to the report. Fairlearn's time is that of `fit` alone.

    It is timed in a process that has loaded its libraries, as a worker has, and in a new one.
    Fairlearn fits on the rows that the job learns from: its training and validation parts.
    """
    with TemporaryDirectory() as cache:
        cold, peak = timed(lambda: peak_bytes(case.but(seed=0).run, Path(cache), "VmHWM"))
    warm_up()
    with TemporaryDirectory() as cache:
        ours, _ = timed(lambda: case.but(seed=0).run(Path(cache)))
    split, _ = draw_split(case, seed=0)
    theirs, _ = timed(lambda: fit_fairlearn(split, bound=0.01, **LIGHTGBM_DEFAULTS))
    work = f"Boosted trees on {len(split.inputs) + len(split.test_inputs):,} rows"
    yield faster(f"{work}: a whole job against one Fairlearn fit", theirs, ours, times=5)
    yield faster(f"{work}: the same with the start of Python", theirs, cold, times=5)
    yield Row(f"{work}: peak memory", "", "", f"{peak / 1e9:.2f} GB resident", "2 GB", peak < 2e9)
