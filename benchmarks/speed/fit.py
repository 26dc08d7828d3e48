"""The stage `fit` of `auto` jobs: against an earlier commit, and with many classes or groups."""

import json
import os
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from benchmarks.cases import ADULT, UTKFACE
from benchmarks.speed.timing import Row, faster, seconds

EARLIER = "08b331c"
_ROOT = Path(__file__).parents[2]
_ON_VECTORS = {"label": "label", "sensitive": ["group"], "backbone": {"name": "none"}}
_CHILD = """
import json, sys, time
import fairhead
from fairhead.pipeline.run import warm_up

warm_up()
for path, spec in json.loads(sys.argv[1]):
    ticks = []
    def tick(progress):
        if progress.stage == "fit":
            ticks.append(time.process_time())
    fairhead.finetune(path, **spec, cache=sys.argv[2], on_progress=tick)
    print(ticks[-1] - ticks[0])
"""


def _fit_seconds(core: Path, jobs: list[tuple[Path, dict[str, Any]]]) -> list[float]:
    """CPU seconds, in one new process with an empty cache."""
    listed = json.dumps([(str(path), spec) for path, spec in jobs])
    with TemporaryDirectory() as cache:
        command = [sys.executable, "-c", _CHILD, listed, cache]
        output = subprocess.check_output(command, env=os.environ | {"PYTHONPATH": str(core)})
    return [float(line) for line in output.split()]


def _made_up(path: Path, classes: int, groups: int, rows: int = 40_000) -> Path:
    random = np.random.default_rng(0)
    label, group = np.arange(rows) % classes, np.arange(rows) // classes % groups
    by_label, by_group = (random.normal(size=(count, 64)) for count in (classes, groups))
    vectors = (0.17 if classes == 2 else 0.35) * by_label[label] + 0.2 * by_group[group]
    vectors += random.normal(size=vectors.shape)
    np.savez(
        path, vector=vectors.astype("f"), label=label, group=np.char.add("g", group.astype(str))
    )
    return path


def measure() -> Iterator[Row]:
    with TemporaryDirectory() as name:
        folder, context = Path(name), UTKFACE.context()
        archive = subprocess.check_output(["git", "archive", EARLIER, "core"], cwd=_ROOT)
        subprocess.run(["tar", "-x", "-C", name], input=archive, check=True)
        # Both commits get the faces as features, which would take each of them minutes.
        labels, groups = context.population.labels, context.population.grouping.codes
        np.savez(faces := folder / "faces.npz", vector=context.features, label=labels, group=groups)
        jobs = [
            (ADULT.path, ADULT.fields),
            (faces, _ON_VECTORS),
            (_made_up(folder / "few.npz", 2, 2, rows=80), _ON_VECTORS),
        ]
        shapes = (2, 2), (50, 2), (2, 120)
        coded = _ON_VECTORS | {"categorical": ["label"]}  # Else 50 numbers are a quantity.
        many = [(_made_up(folder / f"{k}-{g}.npz", k, g), coded) for k, g in shapes]
        first, second = (
            [(path, spec | {"fairness": {"max_gap": budget}}) for path, spec in each]
            for each, budget in ((jobs + many, 0.1), (jobs[:2], 0.05))
        )
        before = _fit_seconds(folder / "core", first[:3])
        now = _fit_seconds(_ROOT / "core", first + second)
    for place, (work, target) in enumerate({"Adult": 5, "UTKFace": 5, "80 rows": 10}.items()):
        yield faster(f"`fit` on {work}, against {EARLIER}", before[place], now[place], target)
    for work, taken in (("50 classes", now[4]), ("120 groups", now[5])):
        result, is_met = f"{taken / now[3]:.1f} times the time", taken <= 10 * now[3]
        yield Row(
            f"`fit` with {work}, against two", seconds(now[3]), seconds(taken), result, "10", is_met
        )
    for place, work in enumerate(("Adult", "UTKFace")):
        yield faster(f"`fit` for a second budget on {work}", now[place], now[6 + place], 1)
