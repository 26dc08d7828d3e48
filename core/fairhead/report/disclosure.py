"""Says how a model closed its gap: the report's `proxies` and `calibration` sections.

A model can narrow a gap by treating people differently according to the group that their inputs
suggest, and doing so can make its probabilities wrong within each group. Both are measured here,
after the model is final, so nothing in this module can change it.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import lightgbm
import numpy as np
import pyarrow as pa
from scipy import linalg
from scipy.special import expit, logit, softmax, stdtrit

from fairhead.bundle.manifest import Manifest
from fairhead.bundle.predictions import Predictions, log_odds
from fairhead.common.arrays import Floats, Ints, Mask
from fairhead.common.errors import Notice
from fairhead.common.population import UNKNOWN, Grouping, Part, Population
from fairhead.common.sampling import effective_rows, given_weights, relative
from fairhead.common.schema import Metric
from fairhead.data.vectors import blocks
from fairhead.methods.context import Classifier, FitContext
from fairhead.metrics.calibration import Calibration
from fairhead.metrics.figures import GroupFigure, figure, group_figure
from fairhead.metrics.intervals.links import Units
from fairhead.metrics.intervals.margins import TWO_SIDED, bonferroni
from fairhead.metrics.intervals.measure import Undefined
from fairhead.metrics.intervals.table import shares
from fairhead.metrics.sample import Outputs, Sample
from fairhead.metrics.tabulation import Tabulation
from fairhead.metrics.wording import UNEQUAL_BASE_RATES, amount, group_name, key_of, listed
from fairhead.planning.plan import Plan
from fairhead.report import schema
from fairhead.report.build import Scored
from fairhead.report.leaks import column_values
from fairhead.report.warnings import warnings_json

NOTABLE_ERROR = (0.01, 0.05)
"""An error in a group's mean probability is notable at half the true rate, within these limits."""
MOST_GROUPS = 12
LEAST_GROUP_ROWS = 20
MOST_TEST_ROWS = 20_000
FITTED_ROWS = (2_000, 12_000)
FITTED_VALUES = 2_000_000
"""Wide inputs are fitted on fewer rows, within `FITTED_ROWS`, to stay near this many values."""
MOST_COLUMNS = 5

_TREES = {
    "objective": "binary",
    "num_iterations": 40,
    "learning_rate": 0.3,
    "num_leaves": 12,
    "max_bin": 63,
    # A split's gain is a chi-squared statistic, so noise seldom reaches this and earns a share.
    "min_gain_to_split": 12,
    "deterministic": True,
    "force_col_wise": True,
    "num_threads": 1,
    "verbosity": -1,
}


def add_disclosure(
    report: schema.Report, plan: Plan, context: FitContext, test: Scored, manifest: Manifest
) -> None:
    """Adds both sections to a `finetune` job's report, and the warning about calibration."""
    report["proxies"] = _proxies(plan, context.features, test)
    report["calibration"], notices = _calibration(context, test, manifest)
    report["warnings"] += warnings_json(notices)


def _scored_classes(population: Population) -> list[int]:
    """With two classes, the other class's figures only mirror those of the positive one."""
    count, positive = len(population.classes), population.positive
    return [positive] if count == 2 and positive is not None else list(range(count))


def _proxies(plan: Plan, features: Floats, test: Scored) -> schema.Proxies:
    population, random = plan.population, np.random.default_rng(0)
    sampled = np.sort(random.permutation(len(test.rows))[:MOST_TEST_ROWS])
    change = softmax(test.model[sampled], axis=1) - softmax(test.baseline[sampled], axis=1)
    inputs, groups = _Inputs.of(plan, features), []
    for grouping in population.plain_groupings:
        if len(grouping.attributes) > 1:
            continue
        known = grouping.codes[test.rows[sampled]] != UNKNOWN
        rows = test.rows[sampled][known]
        units, members = Units.of(population, rows), grouping.membership(rows)
        for group, guess, columns in _guesses(population, grouping, inputs, rows):
            is_member = members[:, group]
            auc = _auc(guess, is_member, units)
            correlations: list[schema.ScoreChange] = [
                {
                    "label": population.classes[label],
                    "correlation": _correlation(change[known, label], expit(guess), units),
                }
                for label in _scored_classes(population)
            ]
            entry: schema.RevealedGroup = {
                "key": key_of(grouping, group),
                "rows": int(is_member.sum()),
                "auc": auc,
                "columns": columns if auc.get("low", 0) > 0.5 else [],
                "score_change": correlations,
            }
            groups.append(entry)
    return {"source": "features" if inputs.table is None else "columns", "groups": groups}


@dataclass(frozen=True)
class _Inputs:
    """The model's columns, or the backbone's features if its inputs are not a table's columns."""

    plan: Plan
    table: pa.Table | None
    features: Floats
    widths: Mapping[str, int]

    @classmethod
    def of(cls, plan: Plan, features: Floats) -> "_Inputs":
        kinds = {feature.kind for feature in plan.features}
        if not kinds or kinds - {"numeric", "categorical", "embedding"}:
            return cls(plan, None, features, {"features": features.shape[1]})
        widths = {each.name: plan.rows.columns[each.name].width or 1 for each in plan.features}
        return cls(plan, plan.rows.table(list(widths)), features, widths)

    def read(self, rows: Ints) -> list[Floats]:
        """One array for each name in `widths`. An embedding is a matrix, and a column a vector."""
        if self.table is None:
            return [np.asarray(self.features[rows])]
        table = self.table.take(rows)
        return [
            np.concatenate([block for _, block in blocks(cells, each.name, self.widths[each.name])])
            if each.kind == "embedding"
            else column_values(cells, each)
            for each, cells in zip(self.plan.features, table.columns, strict=True)
        ]


def _guesses(
    population: Population, grouping: Grouping, inputs: _Inputs, test_rows: Ints
) -> Iterator[tuple[int, Floats, list[schema.RevealingColumn]]]:
    """For each group: the log-odds that each test row is in it, and the columns that show that."""
    most_rows = int(np.clip(FITTED_VALUES // sum(inputs.widths.values()), *FITTED_ROWS))
    groups, rows, weights = _sample(population, grouping, most_rows)
    if len(groups) < 2 or not len(test_rows):
        return
    members = grouping.membership(rows)[:, groups]
    values = inputs.read(np.concatenate([rows, test_rows]))
    # Trees make little of an embedding, so each one is first reduced to a linear guess.
    values = [_ridge_scores(each, members) if each.ndim > 1 else each for each in values]
    for place, (group, is_member) in enumerate(zip(groups.tolist(), members.T, strict=True)):
        if is_member.all():
            continue
        design = np.column_stack([each[:, place] if each.ndim > 1 else each for each in values])
        guess, columns = _fit_guess(design, is_member, weights, inputs)
        yield group, guess, columns
        if len(grouping.keys) == 2 and grouping.members is None:  # One guess mirrors the other.
            yield 1 - group, -guess, columns
            return


def _sample(population: Population, grouping: Grouping, most: int) -> tuple[Ints, Ints, Floats]:
    """The largest groups, about `most` rows shared equally among them, and those rows' weights.

    The rows of all smaller groups are sampled as one more group, and a row in several groups with
    the smallest. Weights undo the sampling.
    """
    rows = np.random.default_rng(0).permutation(population.rows_in(Part.TRAIN, Part.VALIDATION))
    rows = rows[grouping.codes[rows] != UNKNOWN]
    places, codes = grouping.pairs(rows)
    sizes = np.bincount(codes)
    groups = np.sort(np.argsort(-sizes, kind="stable")[:MOST_GROUPS])
    groups = groups[sizes[groups] >= LEAST_GROUP_ROWS]
    strata = np.full(len(rows), len(sizes))
    for group in groups[np.argsort(-sizes[groups], kind="stable")]:
        strata[places[codes == group]] = group
    each = most // max(len(groups), 1)
    chosen = np.zeros(len(rows), dtype=bool)
    for stratum in np.unique(strata):
        chosen[np.flatnonzero(strata == stratum)[:each]] = True
    stands_for = np.maximum(np.bincount(strata) / each, 1)[strata[chosen]]
    return groups, rows[chosen], relative(given_weights(population, rows[chosen]) * stands_for)


def _ridge_scores(values: Floats, members: Mask) -> Floats:
    """Regresses `members` [row, group] on the first rows of `values`, and scores all the rows.

    A fitted row gets its leave-one-out score, which is as unsure as a new row's.
    """
    count, width = len(members), values.shape[1]
    spread = values[:count].std(axis=0)
    values = (values - values[:count].mean(axis=0)) / np.where(spread > 0, spread, np.inf)
    fitted, targets = values[:count].astype(np.float64), members - members.mean(axis=0)
    solved = linalg.solve(fitted.T @ fitted + width * np.eye(width), fitted.T, assume_a="pos")
    scores, leverage = values @ (solved @ targets), (fitted * solved.T).sum(axis=1, keepdims=True)
    scores[:count] = (scores[:count] - leverage * targets) / (1 - leverage)
    return np.asarray(scores)


def _fit_guess(
    design: Floats, is_member: Mask, weights: Floats, inputs: _Inputs
) -> tuple[Floats, list[schema.RevealingColumn]]:
    """Fits on the first rows of `design`, and gives the log-odds of the others."""
    fitted, test = np.split(design, [len(is_member)])
    if inputs.table is None:
        line = Calibration.fit(fitted[:, 0], is_member, weights)
        return line.slope * test[:, 0] + line.intercept, []
    # Both sides get the same weight, so that a small group is learned as well as a large one.
    share = np.average(is_member, weights=weights)
    weights = weights / np.where(is_member, share, 1 - share)
    weights *= effective_rows(weights.sum(), weights @ weights) / weights.sum()
    coded = [place for place, each in enumerate(inputs.plan.features) if each.kind == "categorical"]
    data = lightgbm.Dataset(fitted, is_member, weight=weights, categorical_feature=coded)
    trees = lightgbm.train(_TREES, data)
    gains, names = trees.feature_importance("gain"), list(inputs.widths)
    columns: list[schema.RevealingColumn] = [
        {"name": names[place], "share": float(gains[place] / gains.sum())}
        for place in np.argsort(-gains, kind="stable")[:MOST_COLUMNS]
        if gains[place] > 0.01 * gains.sum()
    ]
    return np.asarray(trees.predict(test, raw_score=True, num_threads=1)) + logit(share), columns


def _auc(guess: Floats, is_member: Mask, units: Units) -> Metric:
    labels = is_member.astype(np.intp)
    outputs = Outputs(np.column_stack([np.zeros_like(guess), guess]), labels, 2)
    table = Tabulation(Sample(labels, 2, units, np.zeros_like(labels), 1), outputs).auc
    reason = Undefined("The test rows are all inside the group, or all outside it.")
    return group_figure(GroupFigure(table, reason).intervals(), 0)


def _correlation(change: Floats, guess: Floats, units: Units) -> Metric:
    """Pearson's correlation. Its interval is Fisher's, with a cluster-robust standard error."""
    weights = units.weights / units.weights.sum()
    independent = 1 / np.square(np.bincount(units.codes, weights)).sum()
    if independent < 5:
        return figure(Undefined("There are too few test rows."))
    if np.ptp(guess) < 1e-9:
        return figure(Undefined("The inputs reveal nothing about the group."))
    if np.ptp(change) < 1e-9:
        return figure(Undefined("The model changed no row's score more than another's."))
    x, y = (each - weights @ each for each in (change, guess))
    x, y = (each / np.sqrt(weights @ each**2) for each in (x, y))
    value = float(np.clip(weights @ (x * y), -1 + 1e-12, 1 - 1e-12))
    influence = np.bincount(units.codes, weights * (x * y - value * (x * x + y * y) / 2))
    error = np.sqrt(influence @ influence * independent / (independent - 3)) / (1 - value**2)
    margin = stdtrit(independent - 3, 0.975) * error
    low, high = (float(np.tanh(np.arctanh(value) + side * margin)) for side in (-1, 1))
    return {"value": value, "low": low, "high": high}


def _calibration(
    context: FitContext, test: Scored, manifest: Manifest
) -> tuple[schema.CalibrationSection, list[Notice]]:
    population = context.population
    labelled = population.labels[test.rows] != UNKNOWN
    rows, labels = test.rows[labelled], _scored_classes(population)
    probability = Predictions.of_model(test.model[labelled], manifest).probability
    if probability is None:
        baseline, model = (softmax(z[labelled], 1)[:, labels] for z in (test.baseline, test.model))
    else:
        baseline, model = _baseline_probability(context, rows)[:, None], probability[:, None]
    groupings, everyone = population.plain_groupings, Sample.of(population, rows)
    z = bonferroni(TWO_SIDED, sum(len(grouping.keys) for grouping in groupings))
    entries: list[schema.GroupCalibration] = []
    findings = []
    for grouping in groupings:
        sample = everyone.by(grouping, rows)
        links, predicted = sample.links, (baseline[sample.places], model[sample.places])
        is_large = grouping.judged.rows.sum(axis=1) >= grouping.judged.minimum
        for place, label in enumerate(labels):
            rates = shares(links, sample.labels == label)
            intervals = GroupFigure(rates, Undefined("The group has no test rows.")).intervals()
            before, after = (links.total(links.weights * p[:, place])[0] for p in predicted)
            for group in np.flatnonzero(links.rows[0, :-1]).tolist():
                rate, weight = group_figure(intervals, group), links.weight[0, group]
                entry: schema.GroupCalibration = {
                    "key": key_of(grouping, group),
                    "label": population.classes[label],
                    "rows": int(links.rows[0, group]),
                    "left_out": not is_large[group],
                    "true_rate": rate,
                    "baseline": _against(float(before[group] / weight), rate),
                    "model": _against(mean := float(after[group] / weight), rate),
                }
                entries.append(entry)
                true = rates.value[0, group]
                is_sure = not rates.bound(-z)[0, group] <= mean <= rates.bound(z)[0, group]
                notable = np.clip(min(true, 1 - true) / 2, *NOTABLE_ERROR)
                if is_large[group] and is_sure and abs(mean - true) >= notable:
                    text = (
                        f"{amount(mean, 'percent')} for {group_name(grouping, group)}, whose true "
                        f"rate is {amount(true, 'percent')}"
                    )
                    findings.append((-abs(mean - true), text))
    if probability is None:
        return {"source": "score", "groups": entries}, []
    message = (
        "The model's probability is miscalibrated within groups. On test rows it averages "
        f"{listed([text for _, text in sorted(findings)])}. {UNEQUAL_BASE_RATES}"
    )
    notices = [Notice("miscalibrated_groups", message)] if findings else []
    return {"source": "probability", "groups": entries}, notices


def _baseline_probability(context: FitContext, rows: Ints) -> Floats:
    """The baseline is calibrated as the model is: on held-out rows, before its head is refitted."""
    population, (positive,) = context.population, _scored_classes(context.population)
    held_out = population.rows_in(Part.VALIDATION)
    calibration = Calibration.fit(
        log_odds(context.baseline.train_only.logits(context.fit_features[held_out]), positive),
        population.labels[held_out] == positive,
        given_weights(population, held_out),
    )
    logits = context.logits(Classifier(context.baseline.head), rows)
    return calibration.apply(log_odds(logits, positive))


def _against(mean: float, rate: Metric) -> schema.MeanPrediction:
    """Given the test rows' inputs, only their labels are random, so the rate's margins apply."""
    assert rate["value"] is not None
    value, low, high = (mean - end for end in (rate["value"], rate["high"], rate["low"]))
    return {"mean": mean, "error": {"value": value, "low": low, "high": high}}
