"""The public datasets that the benchmarks run on, each with its job spec."""

import atexit
import os
import shutil
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from tempfile import mkdtemp
from typing import Any

from fairhead.common.cache import Cache
from fairhead.common.progress import Stages
from fairhead.data.dataset import Dataset, read_dataset
from fairhead.data.options import ReadOptions
from fairhead.methods.context import FitContext
from fairhead.notions import NOTIONS
from fairhead.pipeline.result import Result
from fairhead.pipeline.run import Setup, run_job, set_up
from fairhead.planning.plan import Plan, Sources, make_plan
from fairhead.spec import JobSpec

DATA = Path(os.environ.get("FAIRHEAD_TEST_DATA", Path(__file__).parents[2] / "shared" / "data"))
CACHE = Path(os.environ.get("FAIRHEAD_BENCHMARK_CACHE", Path(__file__).parent / ".cache"))
NOTION = NOTIONS["equalized_odds"]


@dataclass(frozen=True)
class Case:
    path: Path
    fields: dict[str, Any]
    header: bool | None = None

    def but(self, **fields: Any) -> "Case":
        return replace(self, fields={**self.fields, **fields})

    def run(self, cache: Path = CACHE) -> Result:
        return run_job(self._spec(), self._sources(), cache=cache)

    def plan(self) -> Plan:
        """The job's split, groups and input columns."""
        return make_plan(self._spec(), self._sources())

    def context(self, cache: Path = CACHE, stages: Stages | None = None) -> FitContext:
        """The job up to its features, for running several methods on the very same ones."""
        return self.set_up(cache, stages).context

    def set_up(self, cache: Path = CACHE, stages: Stages | None = None) -> Setup:
        return set_up(self._spec(), self._sources(), Cache(cache), "auto", stages or Stages(None))

    def _sources(self) -> Sources:
        return Sources({"data": _read(self.path, self.header)})

    def _spec(self) -> JobSpec:
        return JobSpec.model_validate({"dataset": "data", **self.fields})


@cache
def _read(path: Path, header: bool | None = None) -> Dataset:
    folder = mkdtemp(prefix="fairhead-")
    atexit.register(shutil.rmtree, folder)
    return read_dataset(path, Path(folder), options=ReadOptions(header=header))


RESNET = {"name": "resnet18", "image_size": 64}
# As in Mao et al., it trains until it has all but memorised its rows.
RESNET_FROM_SCRATCH: dict[str, Any] = {**RESNET, "pretrained": False, "epochs": 8, "patience": 0}

ADULT = Case(
    DATA / "adult.csv.gz",
    {"label": "income", "positive": ">50K", "sensitive": ["sex"], "exclude": ["fnlwgt"]},
)
BANK = Case(
    DATA / "bank-full.csv.gz",
    {
        "label": "y",
        "sensitive": [{"column": "age", "bins": [25, 61], "names": ["other", "25-60", "other"]}],
    },
)
GERMAN = Case(
    DATA / "german.data",
    {"label": "column_20", "positive": 1, "sensitive": [{"column": "column_12", "bins": [26]}]},
    header=False,
)
MEPS = Case(
    DATA / "meps-19.csv.gz",
    {"label": "Probability", "sensitive": ["race"], "exclude": ["PERWT15F"]},
)
ACS = Case(
    DATA / "acs-income.parquet",
    {
        "label": "PINCP",
        "sensitive": ["SEX"],
        "categorical": ["POBP", "OCCP", "RELP", "COW", "MAR"],
        "backbone": {"batch_size": 1024, "patience": 1},
    },
)
UTKFACE = Case(
    DATA / "utkface-64.zip", {"label": "over_35", "sensitive": ["gender"], "backbone": RESNET}
)
# Half the size, so that two cores without bfloat16 pretrain a network in minutes.
UTKFACE_FROM_SCRATCH = UTKFACE.but(backbone={**RESNET_FROM_SCRATCH, "image_size": 32})
