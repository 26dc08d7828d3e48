"""Measures the intervals' coverage and the verdict's errors on test sets with known rates.

    python -m benchmarks.coverage [--simulations 2000] [--only TEXT]

Exits with 1 if a figure misses its target.
"""

import argparse
import sys
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fairhead.common.arrays import Floats, Ints, Mask
from fairhead.common.population import CellSizes, Grouping, Groups, Part, Population
from fairhead.metrics.evaluation import Evaluation, evaluate
from fairhead.metrics.luck import luck
from fairhead.notions import NOTIONS
from fairhead.report.sections import section
from fairhead.report.verdict import Side, check

LEAST_COVERAGE = 0.93
MOST_BEYOND_LUCK = 0.07
KINDS = ("metrics", "per group", "changes", "changes per group")
BLOCK_UNITS = 2_000

Place = tuple[str | int, ...]


@dataclass(frozen=True)
class Layout:
    """Groups that share rows. A case that has one gives its cells and rates by atom."""

    attributes: tuple[str, ...]
    keys: tuple[tuple[str | None, ...], ...]
    members: Mask


def _flags(*atoms: str) -> Layout:
    """Each atom is written as the letters of its groups."""
    names = sorted(set("".join(atoms)))
    members = np.array([[name in atom for name in names] for atom in atoms])
    return Layout(("g",), tuple((name,) for name in names), members)


def _each(*sizes: int) -> Layout:
    """Attributes with this many values, each compared by itself."""
    places = range(len(sizes))
    values = [(place, value) for place in places for value in range(sizes[place])]
    keys = tuple(tuple(str(v) if p == place else None for place in places) for p, v in values)
    members = np.array([[atom[p] == v for p, v in values] for atom in np.ndindex(sizes)])
    return Layout(tuple(map(str, places)), keys, members)


@dataclass(frozen=True)
class Case:
    """A finite population that test sets are drawn from, so that every true value is exact.

    All cells share one block of noise, so groups with equal shifts have a true gap of exactly 0.
    """

    name: str
    cell_rows: tuple[tuple[int, ...], ...]
    """[group][label], in a test set; on average, unless `fixed_cells`."""
    separation: float = 1.7
    """Between the true label's logit and the others', in standard deviations of a difference."""
    baseline_shifts: tuple[float, ...] = (0.0,)
    """Each group's push towards the positive class, repeated as far as needed."""
    model_shifts: tuple[float, ...] = (0.0,)
    disagreement: float = 0.4
    """How much of the model's noise is not the baseline's."""
    fixed_cells: bool = False
    cluster_sizes: tuple[int, ...] = (1,)
    rival_groups: bool = False
    """A cluster has rows in both groups, and one's luck is the other's misfortune."""
    skew: float = 0.0
    """Of a log-normal factor on each row's logits."""
    weight_spread: float = 0.0
    """Of log-normal sample weights, which are half shared within a cluster."""
    weight_tilt: float = 0.0
    """How a weight's logarithm grows as the row's noise leans to a wrong label."""
    label_weights: tuple[float, ...] = (1.0,)
    layout: Layout | None = None


def _cells(groups: int, labels: int, rows: int) -> tuple[tuple[int, ...], ...]:
    return ((rows,) * labels,) * groups


CASES = (
    Case("Zero gaps, 2 groups, cells of 30", _cells(2, 2, 30), 0.85, fixed_cells=True),
    Case("Zero gaps, 9 groups, cells of 30", _cells(9, 2, 30), 0.85, fixed_cells=True),
    Case("Rates of 98%, 3 groups, cells of about 30", _cells(3, 2, 30), 2.05, disagreement=0.15),
    Case(
        "Gap closed, cells of 100 to 1,500, skewed distances",
        ((1000, 100), (1500, 600)),
        0.9,
        baseline_shifts=(-0.5, 0.3),
        skew=0.7,
    ),
    Case(
        "Real gaps, 3 groups, 4 classes, cells of about 30 to 120",
        ((120, 60, 30, 30), (60, 60, 60, 30), (30, 120, 30, 60)),
        1.2,
        baseline_shifts=(-0.6, 0.0, 0.6),
        model_shifts=(-0.2, 0.0, 0.0),
    ),
    Case(
        "One group's threshold moved a little, cells of about 60",
        _cells(2, 2, 60),
        0.5,
        baseline_shifts=(0.0, 0.5),
        model_shifts=(0.1, 0.5),
        disagreement=0.0,
    ),
    Case(
        "Clusters of 5 or 25 rows, about 8 a cell",
        _cells(2, 2, 120),
        0.85,
        baseline_shifts=(0.0, 0.5),
        cluster_sizes=(5, 25),
    ),
    Case(
        "Clusters of 1 to 12 rows, about 30 a cell",
        _cells(2, 2, 120),
        0.85,
        baseline_shifts=(0.0, 0.5),
        cluster_sizes=(1, 1, 2, 4, 4, 12),
    ),
    Case(
        "Clusters that set 2 groups against each other",
        _cells(2, 2, 400),
        0.3,
        baseline_shifts=(0.0, 0.5),
        model_shifts=(0.0, 0.25),
        cluster_sizes=(1, 3),
        rival_groups=True,
    ),
    Case(
        "Weights log-normal, zero gaps, 3 groups, cells of 30",
        _cells(3, 2, 30),
        0.85,
        fixed_cells=True,
        weight_spread=1.0,
    ),
    Case(
        "Weights very uneven, gap closed, cells of about 300",
        _cells(2, 2, 300),
        0.85,
        baseline_shifts=(0.0, 0.5),
        weight_spread=1.5,
    ),
    Case(
        "Weights heavier on errors, zero gaps, cells of about 60",
        _cells(2, 2, 60),
        1.5,
        weight_spread=0.5,
        weight_tilt=0.7,
    ),
    Case(
        "Weights lighter on errors and 10 times by label, cells of about 200",
        _cells(2, 2, 200),
        0.5,
        baseline_shifts=(0.0, 0.5),
        weight_spread=0.5,
        weight_tilt=-0.7,
        label_weights=(10.0, 1.0),
    ),
    Case(
        "Weights log-normal, clusters of 1 to 12 rows, about 60 a cell",
        _cells(2, 2, 240),
        0.85,
        baseline_shifts=(0.0, 0.5),
        cluster_sizes=(1, 1, 2, 4, 4, 12),
        weight_spread=1.0,
    ),
    Case(
        "Shared rows: 4 groups, one inside another, zero gaps, cells of about 30 to 90",
        _cells(5, 2, 30),
        0.85,
        baseline_shifts=(0.5, 0.0, 0.0),
        layout=_flags("a", "ab", "abc", "c", "d"),
    ),
    Case(
        "Shared rows: 2 groups that are 90% the same, with weights and clusters",
        ((540, 540), (60, 60), (60, 60)),
        0.85,
        baseline_shifts=(0.0, 1.0, -1.0),
        model_shifts=(0.0, 0.5, 0.0),
        cluster_sizes=(1, 1, 4),
        weight_spread=0.7,
        layout=_flags("ab", "a", "b"),
    ),
    Case(
        "Shared rows: each of 2 attributes, real gaps, cells of about 80 to 120",
        _cells(6, 2, 40),
        0.85,
        baseline_shifts=(0.0, 0.3, 0.6, -0.4, 0.0, 0.0),
        model_shifts=(0.0, 0.0, 0.2),
        layout=_each(2, 3),
    ),
)


@dataclass(frozen=True)
class VerdictCase:
    name: str
    cell_rows: tuple[tuple[int, int], ...]
    recalls: tuple[tuple[float, float], ...]
    """[group][label]"""
    budget: float
    notion: str = "equalized_odds"
    least_met: float = 0.0
    most_met: float = 1.0
    weight_spread: float = 0.0
    error_weight: float = 1.0
    """Errors weigh so many times more, and are drawn as much less often."""
    most_missed: float = 1.0
    layout: Layout | None = None


def _beyond(
    name: str,
    cell_rows: tuple[tuple[int, int], ...],
    recalls: tuple[tuple[float, float], ...],
    budget: float,
    notion: str = "equalized_odds",
) -> VerdictCase:
    return VerdictCase(name, cell_rows, recalls, budget, notion, most_met=0.06)


def _no_gap(recall: float, least_met: float = 0.0) -> VerdictCase:
    name = f"No gap; TPR {recall:g}, FPR {1 - recall:.2g}; cells of 2,000"
    return VerdictCase(name, _LARGE, ((recall, recall),) * 2, 0.05, least_met=least_met)


_LARGE = ((2000, 2000),) * 2
VERDICT_CASES = (
    _beyond("TPR 0.8 and 0.749; cells of 2,000", _LARGE, ((0.9, 0.8), (0.9, 0.749)), 0.05),
    _beyond("TPR 0.5 and 0.551; cells of 2,000", _LARGE, ((0.9, 0.5), (0.9, 0.551)), 0.05),
    _beyond(
        "TPR 0.85 of 2,000 rows and 0.749 of 354",
        ((4500, 2000), (2900, 354)),
        ((0.8, 0.85), (0.8, 0.749)),
        0.1,
    ),
    _beyond(
        "TPR 0.99 and 0.739; cells of 30", ((30, 30),) * 2, ((0.99, 0.99), (0.99, 0.739)), 0.25
    ),
    _beyond(
        "9 groups, one with TPR 0.699 against 0.8; cells of 1,000",
        ((1000, 1000),) * 9,
        ((0.9, 0.699), *((0.9, 0.8),) * 8),
        0.1,
    ),
    _beyond(
        "Selection rates 0.5 and 0.449; groups of 4,000",
        _LARGE,
        ((0.55, 0.55), (0.601, 0.499)),
        0.05,
        "demographic_parity",
    ),
    _beyond(
        "Worst cell 0.699; cells of 300",
        ((300, 300),) * 2,
        ((0.9, 0.9), (0.9, 0.699)),
        0.7,
        "max_min",
    ),
    VerdictCase(
        "Rare errors: 100 groups, every cell 0.995; cells of 30",
        ((30, 30),) * 100,
        ((0.995, 0.995),) * 100,
        0.995,
        "max_min",
        most_missed=0.06,
    ),
    VerdictCase(
        "Rare errors: 40 cells of 30 at 0.99, one of 20,000 at 1",
        ((20_000, 20_000), *((30, 30),) * 20),
        ((1, 1), *((0.99, 0.99),) * 20),
        0.01,
        most_missed=0.06,
    ),
    _no_gap(0.9, least_met=0.8),
    _no_gap(0.8, least_met=0.8),
    _no_gap(0.7, least_met=0.8),
    _no_gap(0.6),
    _no_gap(0.5),
    VerdictCase(
        "Weights log-normal; TPR 0.8 and 0.749; cells of 2,000",
        _LARGE,
        ((0.9, 0.8), (0.9, 0.749)),
        0.05,
        most_met=0.06,
        weight_spread=1.0,
    ),
    VerdictCase(
        "Weights 4 times on errors; TPR 0.9 and 0.749; cells of 1,000",
        ((1000, 1000),) * 2,
        ((0.9, 0.9), (0.9, 0.749)),
        0.15,
        most_met=0.06,
        weight_spread=0.5,
        error_weight=4.0,
    ),
    VerdictCase(
        "Shared rows: half of 2 groups; TPR 0.8 and 0.749; cells of 2,000",
        ((1000, 1000),) * 3,
        ((0.9, 0.8), (0.9, 0.8), (0.9, 0.698)),
        0.05,
        most_met=0.06,
        layout=_flags("ab", "a", "b"),
    ),
    VerdictCase(
        "Shared rows: 90% of 2 groups; TPR 0.8 and 0.779; cells of 1,000",
        ((900, 900), (100, 100), (100, 100)),
        ((0.9, 0.8), (0.9, 0.8), (0.9, 0.59)),
        0.02,
        most_met=0.06,
        layout=_flags("ab", "a", "b"),
    ),
    VerdictCase(
        "Shared rows: each of 3 attributes, one with a gap of 0.051; cells of 2,000",
        ((500, 500),) * 8,
        ((0.9, 0.8), (0.9, 0.749)) * 4,
        0.05,
        most_met=0.06,
        layout=_each(2, 2, 2),
    ),
    VerdictCase(
        "Shared rows: each of 3 attributes, all with gaps of 0.05; cells of 2,000",
        ((500, 500),) * 8,
        tuple((0.2 + 0.05 * sum(atom),) * 2 for atom in np.ndindex(2, 2, 2)),
        0.05,
        most_met=0.06,
        most_missed=0.06,
        layout=_each(2, 2, 2),
    ),
)

_FAIR = ((0.9, 0.7),)
LUCK_CASES = (
    VerdictCase("Luck: 2 groups, cells of 300", ((300, 300),) * 2, _FAIR * 2, 1),
    VerdictCase("Luck: 20 groups, cells of 40", ((40, 40),) * 20, _FAIR * 20, 1),
    VerdictCase("Luck: worst of 9 groups", ((100, 100),) * 9, _FAIR * 9, 0, "max_min"),
    VerdictCase("Luck: 4 groups, weights", ((300, 300),) * 4, _FAIR * 4, 1, weight_spread=0.7),
    VerdictCase(
        "Luck: groups that share rows",
        ((100, 100),) * 4,
        _FAIR * 4,
        1,
        layout=_flags("a", "ab", "abc", "bc"),
    ),
    VerdictCase("Luck: each of 2 attributes", ((40, 40),) * 8, _FAIR * 8, 1, layout=_each(2, 4)),
)


@dataclass(frozen=True)
class Rows:
    groups: Ints
    labels: Ints
    clusters: Ints
    baseline: Floats
    model: Floats
    weights: Floats

    def take(self, rows: Ints, clusters: Ints) -> "Rows":
        return Rows(
            self.groups[rows],
            self.labels[rows],
            clusters,
            self.baseline[rows],
            self.model[rows],
            self.weights[rows],
        )


def coverage(case: Case, simulations: int, seed: int = 0) -> dict[Place, float]:
    """For each figure, how often its interval holds the truth, when the figure is defined."""
    random = np.random.default_rng(seed)
    everyone = _everyone(case, random)
    truth = {path: figure["value"] for path, figure in _figures(case, everyone, clustered=False)}
    covered: Counter[Place] = Counter()
    defined: Counter[Place] = Counter()
    for drawn in _draws(case, everyone, simulations, random):
        for path, figure in _figures(case, drawn, clustered=case.cluster_sizes != (1,)):
            defined[path] += 1
            covered[path] += figure["low"] - 1e-9 <= truth[path] <= figure["high"] + 1e-9
    return {path: covered[path] / defined[path] for path in defined}


def statuses(case: VerdictCase, simulations: int, seed: int = 0) -> Counter[str]:
    notion = NOTIONS[case.notion]
    side: Side = "max" if notion.sign < 0 else "min"
    metrics = (model.fairness(notion) for model in _models(case, simulations, seed))
    return Counter(check(notion.metric, each, side, case.budget)["status"] for each in metrics)


def beyond_luck(case: VerdictCase, simulations: int, seed: int = 0) -> list[float]:
    """How often the metric is worse than luck's `typical` figure, and than its `rare` one."""
    notion, worse = NOTIONS[case.notion], []
    for model in _models(case, simulations, seed):
        found, value = luck(model), model.values[notion.metric]
        assert found is not None
        assert value is not None
        worse.append([notion.sign * (value - each) < -1e-6 for each in (found.typical, found.rare)])
    return list(np.mean(worse, axis=0))


def _models(case: VerdictCase, simulations: int, seed: int) -> Iterator[Evaluation]:
    random = np.random.default_rng(seed)
    sizes = np.array(case.cell_rows)
    groups, labels = np.divmod(np.repeat(np.arange(sizes.size), sizes.ravel()), 2)
    population = _population(groups, labels, None, sizes.shape, case.layout)
    recalls, rows = np.array(case.recalls)[groups, labels], np.arange(len(labels))
    drawn_recalls = recalls / (recalls + (1 - recalls) / case.error_weight)
    notion, (for_weights,) = NOTIONS[case.notion], random.spawn(1)
    for _ in range(simulations):
        right = random.random(len(rows)) < drawn_recalls
        predictions = np.where(right, labels, 1 - labels)
        weights = for_weights.lognormal(0, case.weight_spread, len(rows))
        population = replace(population, weights=weights * np.where(right, 1, case.error_weight))
        [[model]] = evaluate(population, rows, [np.eye(2)[predictions]], notion)
        yield model


def _everyone(case: Case, random: np.random.Generator) -> Rows:
    sizes = np.array(case.cell_rows)
    group_count, class_count = sizes.shape
    half = np.repeat(np.arange(BLOCK_UNITS // 2), np.resize(case.cluster_sizes, BLOCK_UNITS // 2))
    unit = np.concatenate([half, half + BLOCK_UNITS // 2])

    def noise() -> Floats:
        """Mostly shared within a cluster; the second half's clusters mirror the first's."""
        shared = random.normal(size=(BLOCK_UNITS // 2, class_count))
        own = random.normal(size=(len(unit), class_count))
        return np.asarray(0.45**0.5 * np.concatenate([shared, -shared])[unit] + 0.05**0.5 * own)

    first = noise()
    second = np.sqrt(1 - case.disagreement**2) * first + case.disagreement * noise()
    factor = np.exp(case.skew * random.normal(size=(len(unit), 1)))
    one_hot, copies = np.eye(class_count), sizes // np.gcd.reduce(sizes.ravel())
    (for_weights,) = random.spawn(1)
    fortune = (
        for_weights.normal(size=BLOCK_UNITS)[unit] + for_weights.normal(size=len(unit))
    ) / 2**0.5
    blocks = []
    for (group, label), count in np.ndenumerate(copies):
        baseline, model = (
            factor
            * (errors + case.separation * one_hot[label] + shifts[group % len(shifts)] * one_hot[1])
            for errors, shifts in ((first, case.baseline_shifts), (second, case.model_shifts))
        )
        wrongness = first[:, label - 1] - first[:, label]
        weights = np.exp(case.weight_spread * fortune + case.weight_tilt * wrongness)
        weights *= case.label_weights[label % len(case.label_weights)]
        for copy in range(count):
            block = (copy * class_count + label) * group_count + (0 if case.rival_groups else group)
            clusters = block * BLOCK_UNITS + (unit + group * BLOCK_UNITS // 2) % BLOCK_UNITS
            cell = np.full_like(unit, group), np.full_like(unit, label)
            blocks.append((*cell, clusters, baseline, model, weights))
    return Rows(*(np.concatenate(column) for column in zip(*blocks, strict=True)))


def _draws(case: Case, everyone: Rows, count: int, random: np.random.Generator) -> Iterator[Rows]:
    sizes = np.array(case.cell_rows)
    if case.fixed_cells:
        cell = everyone.groups * sizes.shape[1] + everyone.labels
        strata = [(np.flatnonzero(cell == index), rows) for index, rows in enumerate(sizes.flat)]
        for _ in range(count):
            rows = np.concatenate([random.choice(members, size) for members, size in strata])
            yield everyone.take(rows, np.arange(len(rows)))
        return
    order = np.argsort(everyone.clusters, kind="stable")
    _, starts, lengths = np.unique(everyone.clusters[order], return_index=True, return_counts=True)
    for _ in range(count):
        chosen = random.integers(len(starts), size=round(sizes.sum() / lengths.mean()))
        clusters = np.repeat(np.arange(len(chosen)), lengths[chosen])
        within = np.arange(len(clusters)) - (lengths[chosen].cumsum() - lengths[chosen])[clusters]
        yield everyone.take(order[starts[chosen][clusters] + within], clusters)


def _population(
    groups: Ints, labels: Ints, clusters: Ints | None, shape: tuple[int, ...], layout: Layout | None
) -> Population:
    found = Groups(("g",), tuple((str(g),) for g in range(shape[0])), groups)
    if layout is not None:
        found = Groups(layout.attributes, layout.keys, groups, members=layout.members)
    # A minimum of 0 makes every cell count, in a test set as in the truth.
    sizes = CellSizes(found.totals(np.arange(len(labels)), labels, shape[1]), 0)
    grouping = Grouping(found.attributes, found.keys, groups, sizes, sizes, members=found.members)
    parts = np.full(len(labels), Part.TEST)
    return Population(tuple(range(shape[1])), 1, 1, labels, parts, clusters, grouping)


def _figures(case: Case, rows: Rows, clustered: bool) -> Iterator[tuple[Place, Any]]:
    """Every defined figure of a report's `test` section, under a path that begins with its kind."""
    clusters = rows.clusters if clustered else None
    population = _population(
        rows.groups, rows.labels, clusters, np.shape(case.cell_rows), case.layout
    )
    population = replace(population, weights=rows.weights)
    [baseline], [model] = evaluate(
        population,
        np.arange(len(rows.labels)),
        [rows.baseline, rows.model],
        NOTIONS["equalized_odds"],
    )
    # The background AUCs are slow, so only the cases with shared rows have them.
    report = section([model], [baseline], is_test=case.layout is not None)
    for side in ("baseline", "model", "change"):
        overall, per_group = KINDS[2:] if side == "change" else KINDS[:2]
        found: dict[Place, Any] = {
            (overall, side, name): each for name, each in report[side]["metrics"].items()
        }
        for index, group in enumerate(report[side]["groups"]):
            recalls = {f"recall {cell['label']}": cell["recall"] for cell in group["cells"]}
            named = group["metrics"] | recalls
            found |= {(per_group, side, name, index): each for name, each in named.items()}
        yield from ((path, each) for path, each in found.items() if each["value"] is not None)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--simulations", type=int, default=2000)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--only", default="", help="the cases whose name holds this text")
    options = parser.parse_args()
    failures = []
    print(f"| Case | Figures | {' | '.join(kind.capitalize() for kind in KINDS)} |")
    print("|---" * (len(KINDS) + 2) + "|")
    for case in (case for case in CASES if options.only in case.name):
        shares = coverage(case, options.simulations, options.seed)
        lowest = [min(shares[path] for path in shares if path[0] == kind) for kind in KINDS]
        row = " | ".join(f"{share:.1%}" for share in lowest)
        print(f"| {case.name} | {len(shares)} | {row} |", flush=True)
        failures += [
            f"{case.name}: {path} covers {share:.1%}"
            for path, share in shares.items()
            if share < LEAST_COVERAGE
        ]
    print("\n| Truth | Notion | Budget | `met` | `missed` |\n|---|---|---|---|---|")
    for trial in (case for case in VERDICT_CASES if options.only in case.name):
        found = statuses(trial, options.simulations, options.seed)
        met, missed = (found[status] / options.simulations for status in ("met", "missed"))
        print(f"| {trial.name} | `{trial.notion}` | {trial.budget} | {met:.1%} | {missed:.1%} |")
        if not trial.least_met <= met <= trial.most_met:
            failures.append(f"{trial.name}: met {met:.1%} of the time")
        if missed > trial.most_missed:
            failures.append(f"{trial.name}: missed {missed:.1%} of the time")
    print("\n| No true gap | Worse than `typical` | Worse than `rare` |\n|---|---|---|")
    for trial in (case for case in LUCK_CASES if options.only in case.name):
        typical, rare = beyond_luck(trial, options.simulations, options.seed)
        print(f"| {trial.name} | {typical:.1%} | {rare:.1%} |")
        if rare > MOST_BEYOND_LUCK:
            failures.append(f"{trial.name}: beyond luck {rare:.1%} of the time")
    for failure in failures:
        print(f"Off target. {failure}", file=sys.stderr)
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
