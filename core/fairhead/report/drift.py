"""An audit's `input_drift` section: which of a stored model's inputs have moved since training."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np
import pyarrow as pa

from fairhead.bundle.manifest import ColumnSummary, Manifest
from fairhead.common.arrays import Floats, Ints
from fairhead.common.errors import Notice
from fairhead.common.population import UNKNOWN
from fairhead.data.values import numbers, show, show_some
from fairhead.metrics.drift import Shifts, Slices, bin_sets, bins_of, mean_shifts, share_shifts
from fairhead.metrics.intervals.margins import TWO_SIDED, bonferroni
from fairhead.metrics.wording import amount, listed
from fairhead.modalities.table.encoding import MAX_CATEGORIES
from fairhead.planning.scoring import AuditPlan
from fairhead.report.schema import DriftSection, InputDrift
from fairhead.report.training_summary import category_bins, comparable_columns

_LEAST_TRAINED_ROWS = 100
"""What a model is taken to have had, if it does not say."""
_FEW_VALUES = 5
_NO_SUMMARY = {
    "uploaded": "The model was trained outside Fairhead, so it has no summary of those rows.",
    "older": "The model is from an earlier release, which kept no summary of the training rows.",
}


@dataclass(frozen=True, eq=False)
class _Comparison:
    """Compares columns of the audit's rows, all together and period by period."""

    plan: AuditPlan
    columns: int

    @cached_property
    def rows(self) -> Ints:
        return self.plan.population.evaluated_rows

    @cached_property
    def _looks(self) -> list[tuple[Slices, float]]:
        """All rows and then any periods, each with its quantile. Each gets half of the alarms."""
        periods, clusters = self.plan.periods, self.plan.population.clusters
        clusters = None if clusters is None else clusters[self.rows]
        whole = Slices.whole(len(self.rows), clusters)
        if periods is None:
            return [(whole, bonferroni(TWO_SIDED, self.columns))]
        codes, count = periods.codes[self.rows], len(periods.names)
        # Rows with no date form one more slice, which is not reported.
        by_period = Slices(np.where(codes == UNKNOWN, count, codes), count + 1, clusters)
        return [
            (whole, bonferroni(TWO_SIDED, 2 * self.columns * (1 + periods.over.reruns))),
            (by_period, bonferroni(TWO_SIDED, 2 * self.columns * periods.looks)),
        ]

    def numbers(self, name: str, values: Floats, summary: ColumnSummary) -> InputDrift:
        return self.bins(name, bins_of(values, summary.edges or []), summary)

    def bins(self, name: str, bins: Ints, summary: ColumnSummary) -> InputDrift:
        sets = bin_sets(len(summary.shares))
        return self.shares(
            name, bins, summary, lambda at: _in_words(summary, np.flatnonzero(sets[at]))
        )

    def shares(
        self, name: str, bins: Ints, summary: ColumnSummary, part_of: Callable[[int], str]
    ) -> InputDrift:
        trained = np.array(summary.shares)
        found = [share_shifts(trained, summary.rows, each, bins, z) for each, z in self._looks]
        part, before, now = part_of(found[0].sets[0]), found[0].training[0], found[0].value[0]
        message = (
            f"The share of rows {part} went from {amount(before, 'percent')} to "
            f"{amount(now, 'percent')}."
        )
        return self._entry(name, found, message) | {"part": part}

    def mean(self, name: str, values: Floats, entry: dict[str, Any], rows: float) -> InputDrift:
        before, scale = entry["shift"], entry["scale"]
        standardised = (values.clip(entry["low"], entry["high"]) - before) / scale
        found = [mean_shifts(standardised, rows, each, z) for each, z in self._looks]
        now = before + scale * float(found[0].value[0])
        message = (
            f"The mean went from {before:.4g} to {now:.4g}, which is {found[0].sizes[0]:.2f} "
            "standard deviations."
        )
        return {
            **self._entry(name, found, message),
            "measure": "mean",
            "training": before,
            "value": now,
        }

    def _entry(self, name: str, found: list[Shifts], message: str) -> InputDrift:
        whole, periods = found[0], self.plan.periods
        names = periods.names if periods else ()
        return {
            "name": name,
            "measure": "share",
            "part": "",
            "training": float(whole.training[0]),
            "value": float(whole.value[0]),
            "shift": float(whole.sizes[0]),
            "drifted": bool(whole.drifted[0]),
            "by_period": [
                None if np.isnan(size) else round(float(size), 4)
                for size in found[-1].sizes[: len(names)]
            ],
            "drifted_periods": [
                n for n, is_so in zip(names, found[-1].drifted, strict=False) if is_so
            ],
            "message": message,
        }


def drift_section(
    plan: AuditPlan, scores: Floats, fitted_rows: int
) -> tuple[DriftSection, list[Notice]]:
    """`scores` are the model's for every row, and `fitted_rows` counts those that it has seen."""
    manifest = plan.stored
    assert manifest is not None
    features, summary = manifest.preprocessor().features, manifest.training_summary
    if summary is not None and len(summary.inputs) != len(features):
        summary = None  # An uploaded bundle may hold anything.
    # An older model's numbers are tested twice: for their mean, and for empty cells.
    comparison = _Comparison(plan, len(features) + 1 if summary else 2 * len(features) + 1)
    inputs = []
    for place, cells in comparable_columns(plan.rows, features, comparison.rows):
        name = features[place].name
        if plan.periods and name == plan.periods.over.column:
            continue
        if summary is None:
            found = list(_from_encoder(comparison, manifest, place, cells, fitted_rows))
            inputs += [max(found, key=partial(_has_drifted, plan))] if found else []
        elif (kept := summary.inputs[place]) and features[place].kind == "categorical":
            if kept.values is not None:
                bins = category_bins(cells, name, kept.values)
                inputs.append(comparison.bins(name, bins, kept))
        elif kept and kept.edges is not None:
            inputs.append(comparison.numbers(name, numbers(cells, name), kept))
    inputs.sort(key=lambda each: (not _has_drifted(plan, each), -each["shift"]))
    score = None
    if summary is not None and summary.score.edges is not None:
        score = comparison.numbers("score", scores[comparison.rows], summary.score)
    compared = {each["name"] for each in inputs}
    section: DriftSection = {
        "inputs": inputs,
        "score": score,
        "not_compared": [each.name for each in features if each.name not in compared],
        "notice": None if summary else _notice(manifest, inputs),
        "message": _message(plan, inputs, score),
    }
    return section, list(_warnings(plan, section))


def _from_encoder(
    comparison: _Comparison, manifest: Manifest, place: int, cells: pa.ChunkedArray, fitted: int
) -> Iterator[InputDrift]:
    """What a model with no summary can still tell, from the way that it encodes a column."""
    entry = (manifest.encoder or {})["inputs"][place]
    # The encoder was fitted on the train part alone.
    name, rows = entry["name"], max(fitted / 2, _LEAST_TRAINED_ROWS)
    # Trees take empty cells as they are, and so do not record whether training had any.
    had_no_gaps = not (manifest.family.has_trees or entry["flags_missing"])
    never = partial(ColumnSummary, values=[], shares=[1, 0])
    if entry["kind"] == "categorical":
        if (count := len(entry["values"])) != MAX_CATEGORIES:
            bins = category_bins(cells, name, entry["values"])
            is_new = (bins == count) | ((bins > count) & had_no_gaps)
            part = "with a value that training also had"
            # Where training met many values, unchanged rows bring new ones too: up to about one
            # row in `rows / count` (Good and Turing). Counting fewer rows allows for that.
            worth = max(rows / max(count / _FEW_VALUES, 1), 1) if fitted else rows
            yield comparison.shares(name, is_new.astype(np.intp), never(rows=worth), lambda _: part)
    elif "scale" in entry:
        values = numbers(cells, name)
        if not (is_empty := np.isnan(values)).all():
            yield comparison.mean(name, values, entry, rows)
        if had_no_gaps:
            bins = is_empty.astype(np.intp)
            yield comparison.shares(name, bins, never(rows=rows), lambda _: "with a value")


def _in_words(summary: ColumnSummary, bins: Ints) -> str:
    """Completes "the share of rows ..." for one bin, or for the first few."""
    first, last, count = int(bins[0]), int(bins[-1]), len(summary.shares)
    if first == count - 1:
        return "with an empty cell"
    if count == 2:
        return "with a value"
    if (edges := summary.edges) is None:
        values = summary.values or []
        if first == count - 2:
            return "with a value that was rare or absent in training"
        several = f"with one of {show_some(values[: last + 1], most=4)}"
        return f"with {show(values[first])}" if first == last else several
    if first == 0:
        return f"below {edges[last]:,.10g}"
    start = f"from {edges[first - 1]:,.10g}"
    return f"{start} up" if last == count - 2 else f"{start} to below {edges[last]:,.10g}"


def _is_over_time(plan: AuditPlan) -> bool:
    return plan.periods is not None and plan.periods.is_ordered


def _has_drifted(plan: AuditPlan, entry: InputDrift) -> bool:
    """A site may always have differed from the mix of sites in training, so that is no drift."""
    return entry["drifted"] or (_is_over_time(plan) and bool(entry["drifted_periods"]))


def _notice(manifest: Manifest, inputs: list[InputDrift]) -> str:
    cause = _NO_SUMMARY["older" if "spec" in manifest.provenance else "uploaded"]
    means = (
        "a shift in a number's mean, and " if any(e["measure"] == "mean" for e in inputs) else ""
    )
    given = (
        f"The only drift that it can show is {means}values that it never met."
        if inputs
        else "Its inputs cannot be checked for drift."
    )
    return f"{cause} {given} A model that a `finetune` job makes from it will keep one."


def _message(plan: AuditPlan, inputs: list[InputDrift], score: InputDrift | None) -> str:
    def where(entry: InputDrift) -> str:
        periods = entry["drifted_periods"]
        return f" (first in {periods[0]})" if periods and _is_over_time(plan) else ""

    drifted = [f"{each['name']!r}{where(each)}" for each in inputs if _has_drifted(plan, each)]
    compared = f"the model's {len(inputs):,} compared input{'s' if inputs[1:] else ''}"
    sentences = []
    if drifted:
        verb = "have" if drifted[1:] else "has"
        sentences.append(
            f"Of {compared}, {len(drifted):,} {verb} drifted from training: {listed(drifted, 5)}."
        )
    elif inputs:
        sentences.append(f"No drift from training is found in {compared}.")
    if score is not None:
        moved = f"The model's scores have drifted{where(score)}."
        sentences.append(moved if _has_drifted(plan, score) else "No drift is found in the scores.")
    return " ".join(sentences) or "No input could be compared with training."


def _warnings(plan: AuditPlan, section: DriftSection) -> Iterator[Notice]:
    if any(map(partial(_has_drifted, plan), filter(None, [*section["inputs"], section["score"]]))):
        yield Notice(
            "inputs_drifted",
            f"{section['message']} Figures from the model's own job may no longer hold.",
        )
    if plan.periods is None:
        return
    if section["notice"]:
        yield Notice("drift_limited", section["notice"])
    if (column := plan.periods.over.column) in section["not_compared"]:
        yield Notice(
            "period_is_input",
            f"The model was trained with {column!r} as an input, so its decisions can differ from "
            f"one {plan.periods.noun} to the next for that reason alone. If that was not meant, "
            "train it again with the column under `exclude`.",
        )
