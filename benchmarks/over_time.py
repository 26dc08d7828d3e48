"""Simulates years of monthly audits on a growing file: their false alarms, and what they find.

    python -m benchmarks.over_time [--years 100] [--only TEXT]

A year's rows are planned once, as an audit plans them. Each of its twelve audits then runs the
report's own code on the months so far. Exits with 1 if false alarms exceed one year in twenty.
"""

import argparse
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from scipy.special import expit

import fairhead
from fairhead.common.arrays import Floats, Ints
from fairhead.common.cache import Cache
from fairhead.common.population import Part
from fairhead.data.dataset import dataset_from_table
from fairhead.metrics.evaluation import Evaluation, evaluate
from fairhead.metrics.intervals.measure import Measure
from fairhead.modalities.base import JobRows
from fairhead.notions import NOTIONS
from fairhead.planning.plan import Sources, make_plan
from fairhead.planning.scoring import AuditPlan, plan_audit
from fairhead.report.breaches import Watch
from fairhead.report.drift import drift_section
from fairhead.report.training_summary import summarise_training
from fairhead.report.verdict import is_beyond, limits_of
from fairhead.spec import AuditSpec, JobSpec

MONTHS = 12
MOST_FALSE_ALARMS = 0.05
BUDGET = 0.05
OVER = {"column": "decided_at", "every": "month"}


@dataclass(frozen=True)
class Case:
    """The first group's true and false positive rates are `gap` below the others' 80% and 30%.

    Half of each group has the positive label, so the gap in selection rates is `gap` too.
    """

    name: str
    rows: int
    gap: Callable[[int], float] = lambda _month: BUDGET
    notion: str = "equalized_odds"
    groups: int = 2
    weighted: bool = False
    rows_per_person: int = 1
    judged_by: dict[str, Any] = field(default_factory=dict)

    @property
    def spec(self) -> dict[str, Any]:
        return {
            "label": None if self.notion == "demographic_parity" else "label",
            "prediction_column": "decision",
            "sensitive": ["group"],
            "fairness": {"notion": self.notion, "max_gap": BUDGET},
            "sample_weight": "weight" if self.weighted else None,
            "group_by": "person" if self.rows_per_person > 1 else None,
            "over": OVER,
            **self.judged_by,
        }

    def draw(self, random: np.random.Generator) -> pa.Table:
        month = np.repeat(np.arange(MONTHS), self.rows // self.rows_per_person)
        group, label = (random.integers(0, count, len(month)) for count in (self.groups, 2))
        gaps = np.array([self.gap(each + 1) for each in range(MONTHS)])
        chance = np.where(label, 0.8, 0.3) - gaps[month] * (group == 0)
        columns = {
            "decided_at": _days(month),
            "group": group,
            "label": label,
            "decision": (random.random(len(month)) < chance).astype(int),
            "weight": random.lognormal(size=len(month)),
            "person": np.arange(len(month)),
        }
        return pa.table({name: each.repeat(self.rows_per_person) for name, each in columns.items()})


def _days(month: Ints) -> NDArray[np.datetime64]:
    return (np.datetime64("2025-01") + month).astype("datetime64[D]") + 14


_FOUR_FIFTHS = {"fairness": {}, "require": {"impact_ratio": {"min": 0.8}}}
_FLOOR = {"fairness": {"notion": "max_min", "min_accuracy": 0.7}}
FAIR = (
    Case("Equalized odds, no gap", 100, lambda _: 0),
    Case("Equalized odds, no gap", 3000, lambda _: 0),
    Case("Equalized odds, at the budget", 100),
    Case("Equalized odds, at the budget", 3000),
    Case("Equal opportunity, at the budget, 5 groups", 1000, notion="equal_opportunity", groups=5),
    Case("Parity, at the budget, no labels", 100, notion="demographic_parity"),
    Case("Parity, at the budget, no labels", 3000, notion="demographic_parity"),
    Case(
        "Impact ratio, exactly 0.8",
        1000,
        lambda _: 0.11,
        "demographic_parity",
        judged_by=_FOUR_FIFTHS,
    ),
    Case("Worst-group accuracy, at the budget", 1000, lambda _: 0, judged_by=_FLOOR),
    Case("Equalized odds, at the budget, log-normal weights", 1000, weighted=True),
    Case("Equalized odds, at the budget, 4 rows a person", 1000, rows_per_person=4),
)
DRIFTING = (
    Case("From 0 to 20 points in month 7", 300, lambda month: 0.2 * (month >= 7)),
    Case("From 0 to 20 points in month 7", 1000, lambda month: 0.2 * (month >= 7)),
    Case("From 0 to 10 points in month 7", 3000, lambda month: 0.1 * (month >= 7)),
    Case("Up by 1.5 points a month, past the budget in month 4", 1000, lambda month: 0.015 * month),
    Case("10 points all year", 1000, lambda _: 0.1),
)


def _plan(table: pa.Table, folder: Path, models: dict[str, Path], **fields: Any) -> AuditPlan:
    spec = AuditSpec.model_validate({"kind": "audit", "dataset": "data", **fields})
    return plan_audit(spec, Sources({"data": dataset_from_table(table, folder)}, models))


def _reruns(plan: AuditPlan) -> Iterator[AuditPlan]:
    """The plan, cut off after each month."""
    periods, population = plan.periods, plan.population
    assert periods is not None
    for months in range(1, MONTHS + 1):
        known = periods.codes < months
        so_far = replace(
            population,
            parts=np.where(known, population.parts, Part.SKIPPED),
            unlabelled_test=population.unlabelled_test[known[population.unlabelled_test]],
        )
        yield replace(
            plan, population=so_far, periods=replace(periods, names=periods.names[:months])
        )


@dataclass(frozen=True, eq=False)
class _RememberingWatch(Watch):
    """A span of months has the same rows in every rerun, so it is tabulated once."""

    spans: dict[tuple[int, int], list[Evaluation]]

    def evaluate(self, first: int, last: int, *, with_views: bool = False) -> list[Evaluation]:
        if (first, last) not in self.spans:
            self.spans[first, last] = super().evaluate(first, last)
        return self.spans[first, last]


def first_alarm(case: Case, table: pa.Table) -> int | None:
    """The first month whose audit has the verdict `missed`."""
    spans: dict[tuple[int, int], list[Evaluation]] = {}
    with TemporaryDirectory() as folder:
        year = _plan(table, Path(folder), {}, **case.spec)
    assert year.decisions is not None
    for month, plan in enumerate(_reruns(year), start=1):
        assert plan.periods is not None
        rows, notion = plan.population.evaluated_rows, NOTIONS[plan.spec.fairness.notion]
        ((whole,),) = evaluate(plan.population, rows, [year.decisions.logits[rows]], notion)
        watch = _RememberingWatch(whole, plan.periods, limits_of(plan.spec), spans)
        (finding,) = watch.findings
        limit, measure = finding.limit, whole.metric(finding.limit.metric)
        is_missed = isinstance(measure, Measure) and is_beyond(
            measure, limit.side, limit.value, watch.miss_at
        )
        if is_missed or finding.run or finding.alone:
            return month
    return None


@dataclass(frozen=True)
class InputCase:
    name: str
    training_rows: int
    rows: int
    shift: float = 0.0
    """How far `normal` moves in month 7, in standard deviations."""
    has_summary: bool = True


STEADY_INPUTS = (
    InputCase("No drift", 300, 100),
    InputCase("No drift", 300, 2000),
    InputCase("No drift", 5000, 100),
    InputCase("No drift, a model of an earlier release", 300, 500, has_summary=False),
)
DRIFTING_INPUTS = (
    InputCase("One input moves by 0.3 standard deviations in month 7", 5000, 1000, 0.3),
    InputCase("The same, a model of an earlier release", 5000, 1000, 0.3, has_summary=False),
)
_TRAINING = {"label": "label", "sensitive": ["group"], "backbone": {"name": "none"}}


def _applicants(random: np.random.Generator, shifts: Floats) -> dict[str, Any]:
    """A row for each of the `shifts`, with inputs of the kinds that could fool a test of drift."""
    count = len(shifts)
    normal = random.normal(size=count) + shifts
    return {
        "normal": normal,
        "skewed": np.where(random.random(count) < 0.03, np.nan, random.lognormal(0, 1.5, count)),
        "mostly_zero": random.poisson(0.1, count) * 2.5,
        "few_values": random.choice(list("abcd"), count, p=[0.6, 0.3, 0.09, 0.01]),
        "many_values": np.char.add("v", random.integers(0, 40, count).astype(str)),
        "group": random.integers(0, 2, count),
        "label": (random.random(count) < expit(2 * normal)).astype(int),
    }


def first_input_alarm(case: InputCase, random: np.random.Generator) -> int | None:
    """The first month whose audit warns of drift. The training rows are new in every year."""
    month = np.repeat(np.arange(MONTHS), case.rows)
    later = _applicants(random, case.shift * (month >= 6)) | {"decided_at": _days(month)}
    training = _applicants(random, np.zeros(case.training_rows))
    with TemporaryDirectory() as scratch:
        folder, job = Path(scratch), JobSpec.model_validate({"dataset": "data", **_TRAINING})
        trained = make_plan(job, Sources({"data": dataset_from_table(training, folder / "old")}))
        rows = JobRows(trained.rows, trained.parts, Cache(folder))
        fitted = trained.modality.fit(trained.spec, trained.features, rows)
        # The inputs' drift does not depend on the weights, so one fixed score stands in for them.
        scores = expit(training["normal"])
        summary = summarise_training(trained.rows, fitted.features, trained.population, scores)
        update = {
            "encoder": fitted.to_json(),
            "training_summary": summary if case.has_summary else None,
        }
        _model().save(bundle := folder / "model.zip")
        fields = {"model": "model", "sensitive": ["group"], "over": OVER}
        year = _plan(pa.table(later), folder / "new", {"model": bundle}, **fields)
        year = replace(year, stored=_model().manifest.model_copy(update=update))
        seen = len(trained.population.rows_in(Part.TRAIN, Part.VALIDATION))
        for number, plan in enumerate(_reruns(year), start=1):
            _, warnings = drift_section(plan, expit(later["normal"]), seen)
            if any(each.code == "inputs_drifted" for each in warnings):
                return number
    return None


@cache
def _model() -> fairhead.Model:
    """It lends its manifest to each year's encoder and summary."""
    rows = _applicants(np.random.default_rng(0), np.zeros(1000))
    model = fairhead.finetune(
        rows, **_TRAINING, method={"name": "fdr", "epochs": 10, "alpha": 1}
    ).model
    assert model is not None
    return model


def alarms(case: Case | InputCase, years: int, seed: int = 0) -> list[int]:
    """The month of the first alarm, in each year that had one."""
    random = np.random.default_rng([seed, case.rows, *case.name.encode()])
    if isinstance(case, InputCase):
        found = [first_input_alarm(case, random) for _ in range(years)]
    else:
        found = [first_alarm(case, case.draw(random)) for _ in range(years)]
    return [month for month in found if month is not None]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--years", type=int, default=100, help="half as many for a drift or inputs")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--only", default="", help="the cases whose name holds this text")
    options = parser.parse_args()
    print("| Truth | Rows a month | Years | Years with an alarm | Median month of the first |")
    print("|---|---|---|---|---|")
    failed = False
    cases: list[Case | InputCase] = [*FAIR, *DRIFTING, *STEADY_INPUTS, *DRIFTING_INPUTS]
    for case in (each for each in cases if options.only in each.name):
        years = options.years if case in FAIR else max(options.years // 2, 1)
        months = alarms(case, years, options.seed)
        is_false = case in FAIR or case in STEADY_INPUTS
        failed |= is_false and len(months) > MOST_FALSE_ALARMS * years
        name = case.name
        if isinstance(case, InputCase):
            name += f", {case.training_rows:,} rows in the model's job"
        median = f"{np.median(months):g}" if months and not is_false else ""
        print(
            f"| {name} | {case.rows:,} | {years} | {len(months) / years:.1%} | {median} |",
            flush=True,
        )
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
