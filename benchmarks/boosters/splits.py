"""A job's own split and input columns, as plain arrays for the peers."""

import zlib
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import pyarrow.parquet as pq

from benchmarks import cases
from benchmarks.cases import Case
from fairhead.common.arrays import Floats, Ints
from fairhead.common.cache import writing
from fairhead.common.population import LabelValue, Part

CASES = {"adult": cases.ADULT, "bank": cases.BANK, "meps": cases.MEPS, "acs": cases.ACS}
ACS_ROWS = 60_000


@dataclass(frozen=True, eq=False)
class Split:
    """What a contender is given. The labels of the test rows are not in it."""

    case: Case
    seed: int
    positive: LabelValue
    inputs: Floats
    """The training and validation rows, with categories as codes."""
    labels: Ints
    groups: Ints
    categorical: list[int]
    test_rows: Ints
    test_inputs: Floats
    test_groups: Ints

    @property
    def fingerprint(self) -> int:
        return zlib.crc32(self.test_inputs.tobytes(), zlib.crc32(self.test_rows.tobytes()))


def load_case(name: str) -> Case:
    """With the default backbone, and with ACS cut to a size that the peers' search can afford."""
    case = CASES[name].but(backbone={})
    if name != "acs":
        return case
    path = cases.CACHE / f"acs-{ACS_ROWS}.parquet"
    if not path.exists():
        table = pq.read_table(case.path)
        drawn = np.random.default_rng(0).choice(len(table), ACS_ROWS, replace=False)
        with writing(path) as draft:
            pq.write_table(table.take(drawn), draft)
    return replace(case, path=path)


def draw_split(case: Case, seed: int) -> tuple[Split, Ints]:
    """Returns the labels of the test rows apart."""
    case = case.but(seed=seed)
    plan = case.plan()
    population = plan.population
    seen, test = population.rows_in(Part.TRAIN, Part.VALIDATION), population.rows_in(Part.TEST)
    frame = plan.rows.table([feature.name for feature in plan.features]).to_pandas()
    categorical = [at for at, feature in enumerate(plan.features) if feature.kind == "categorical"]
    for name in frame.columns[categorical]:
        known = pd.Index(frame[name].iloc[seen].dropna().unique()).sort_values()
        codes = known.get_indexer(frame[name])
        frame[name] = np.where(codes < 0, np.nan, codes)
    inputs, groups = frame.to_numpy(float), population.grouping.codes.astype(int)
    labels = (population.labels == population.positive).astype(int)
    known_rows = inputs[seen], labels[seen], groups[seen]
    test_rows = test, inputs[test], groups[test]
    return Split(case, seed, plan.spec.positive, *known_rows, categorical, *test_rows), labels[test]


def recount(decisions: Floats, labels: Ints, groups: Ints) -> dict[str, float]:
    """Counts test figures without Fairhead's metrics. A decision may be a chance of a yes."""
    cells = pd.Series(decisions, dtype=float).groupby([labels, groups]).mean().unstack()
    gap = float((cells.max(axis=1) - cells.min(axis=1)).max())
    accuracy = float(decisions[labels == 1].mean() + 1 - decisions[labels == 0].mean()) / 2
    return {"af": accuracy - gap, "accuracy": accuracy, "gap": gap}
