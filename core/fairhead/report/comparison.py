"""The report of a `compare` job: each method's runs, and which method to recommend."""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean, stdev
from typing import Any

from fairhead.common.errors import Notice
from fairhead.common.population import Part, Population
from fairhead.methods.base import Method
from fairhead.metrics.wording import name_of, written, written_limit
from fairhead.notions import NOTIONS, Notion
from fairhead.report.schema import (
    VERSION,
    WORSE_ON_BOTH,
    ComparedMethod,
    Recommendation,
    Report,
    Run,
    Spread,
)
from fairhead.report.sections import count_parts
from fairhead.report.warnings import warnings_json
from fairhead.spec import JobSpec

RULED_OUT = {
    "not_measured": "cannot be measured",
    "nearly_constant": "nearly constant",
    "no_better_than_chance": "no better than chance",
    "no_savings": "no savings",
    "misses_budget": "misses the budget",
    "less_fair_than_baseline": "less fair than the baseline",
    "no_gain_on_baseline": "no gain on the baseline",
}
"""Why a method is not recommended. The first that applies is reported."""

_USELESS = ("nearly_constant", "no_better_than_chance", "no_savings")
"""Such a model has small gaps only because its predictions carry no information."""
_FLOAT_ERROR = 1e-12
"""The tolerance that lets a gap of 0.55 - 0.5 keep a budget of 0.05, and equal figures tie."""


def comparison_report(
    population: Population,
    spec: JobSpec,
    entries: list[ComparedMethod],
    warnings: Sequence[Notice],
) -> Report:
    marked, recommendations = recommend(entries, spec.model_dump(include={"fairness", "objective"}))
    return {
        "version": VERSION,
        "kind": "compare",
        "rows": count_parts(population.parts),
        "evaluated": {
            "rows": len(population.evaluated_rows),
            "labelled_rows": len(population.rows_in(Part.TEST)),
        },
        "classes": list(population.classes),
        "sample_weight": spec.sample_weight,
        "comparison": marked,
        "recommendations": recommendations,
        "verdict": None,
        "warnings": warnings_json(warnings),
        "training": {},
    }


def method_labels(methods: Sequence[Method]) -> list[str]:
    """Each method's name, with the settings that tell it from others of that name."""
    labels = []
    for method in methods:
        namesakes = [other for other in methods if other.name == method.name]
        telling = [
            f"{field}={value}"
            for field, value in method
            if any(getattr(other, field) != value for other in namesakes)
        ]
        labels.append(f"{method.name} ({', '.join(telling)})" if telling else method.name)
    return labels


def summarise(label: str, method: str | None, notion: Notion, runs: list[Run]) -> ComparedMethod:
    return {
        "label": label,
        "method": method,
        "notion": notion.name,
        "fit": _spreads([run["fit"] for run in runs]),
        "test": _spreads([run["test"] for run in runs]),
        "warnings": sorted({code for run in runs for code in run["warnings"]}),
        "runs": runs,
    }


def _spreads(runs: list[dict[str, float | None]]) -> dict[str, Spread]:
    spreads: dict[str, Spread] = {}
    for name in runs[0]:
        values = [value for run in runs if (value := run[name]) is not None]
        if len(values) < len(runs):
            # A mean over the other runs would hide exactly those that went wrong.
            reason = f"Undefined in {len(runs) - len(values)} of {len(runs)} runs."
            spreads[name] = {"mean": None, "sd": None, "reason": reason}
        else:
            spreads[name] = {"mean": fmean(values), "sd": stdev(values) if runs[1:] else None}
    return spreads


def recommend(
    entries: list[ComparedMethod], spec: dict[str, Any]
) -> tuple[list[ComparedMethod], list[Recommendation]]:
    """Marks whether each entry keeps the budget or is ruled out, and recommends one per notion.

    It reads only JSON, so it also serves a stored report that has no recommendations.
    """
    contests = {
        name: _Contest(
            NOTIONS[name],
            spec["fairness"][NOTIONS[name].budget] if name == spec["fairness"]["notion"] else None,
            spec["objective"],
            *_baseline_and_methods([entry for entry in entries if entry["notion"] == name]),
        )
        for name in dict.fromkeys(entry["notion"] for entry in entries)
    }
    marked = [contests[entry["notion"]].marked(entry) for entry in entries]
    return marked, [contest.recommendation() for contest in contests.values()]


def _baseline_and_methods(
    entries: list[ComparedMethod],
) -> tuple[ComparedMethod, list[ComparedMethod]]:
    (baseline,) = (entry for entry in entries if entry["method"] is None)
    return baseline, [entry for entry in entries if entry is not baseline]


@dataclass(frozen=True)
class _Contest:
    """The methods under one notion, judged by their means on the test rows."""

    notion: Notion
    budget: float | None
    objective: str
    baseline: ComparedMethod
    methods: list[ComparedMethod]

    def marked(self, entry: ComparedMethod) -> ComparedMethod:
        kept = [self._keeps(run["test"][self.notion.metric]) for run in entry["runs"]]
        warnings = {*entry["warnings"], *[WORSE_ON_BOTH] * self._is_worse_on_both(entry)}
        return entry | {
            "warnings": sorted(warnings),
            "keeps_budget": self._keeps(self._metric(entry)),
            "runs_within_budget": None if self.budget is None else kept.count(True),
            "ruled_out": self._ruled_out(entry),
        }

    def recommendation(self) -> Recommendation:
        eligible = [entry for entry in self.methods if self._ruled_out(entry) is None]
        best = max(eligible, key=self._rank, default=None)
        return {
            "notion": self.notion.name,
            "metric": self.notion.metric,
            "budget": self.budget,
            "objective": self.objective,
            "rule": self._rule(),
            "best": best["label"] if best else None,
            "message": self._why_none() if best is None else self._why(best),
        }

    def _metric(self, entry: ComparedMethod) -> Any:
        return entry["test"][self.notion.metric]["mean"]

    def _score(self, entry: ComparedMethod) -> Any:
        return entry["test"][self.objective]["mean"]

    def _is_worse_on_both(self, entry: ComparedMethod) -> bool:
        own, plain = ((self._score(each), self._metric(each)) for each in (entry, self.baseline))
        if None in (*own, *plain):
            return False
        return bool(max(own[0] - plain[0], self.notion.sign * (own[1] - plain[1])) < -_FLOAT_ERROR)

    def _keeps(self, value: float | None) -> bool | None:
        if self.budget is None or value is None:
            return None
        return self.notion.sign * (value - self.budget) >= -_FLOAT_ERROR

    def _rank(self, entry: ComparedMethod) -> tuple[float, float]:
        """The score that `_rule` describes, then fairness to settle a tie."""
        fairness = self.notion.sign * self._metric(entry)
        score = self._score(entry) + (fairness if self.budget is None else 0)
        return round(score, 12), round(fairness, 12)

    def _ruled_out(self, entry: ComparedMethod) -> str | None:
        if None in (self._metric(entry), self._score(entry)):
            return "not_measured"
        if useless := [code for code in _USELESS if code in entry["warnings"]]:
            return useless[0]
        if self._keeps(self._metric(entry)) is False:
            return "misses_budget"
        if entry is self.baseline:
            return None
        flaw = self._ruled_out(self.baseline)
        if flaw == "not_measured" or self._keeps(self._metric(self.baseline)) is False:
            return None
        own, plain = self._rank(entry), self._rank(self.baseline)
        if flaw is None and own[1] < plain[1]:
            return "less_fair_than_baseline"
        return "no_gain_on_baseline" if own <= plain else None

    def _rule(self) -> str:
        objective, metric = name_of(self.objective), name_of(self.notion.metric)
        is_floor = self.notion.sign > 0
        if self.budget is None:
            best = (
                f"No budget was set for this notion, and the objective is {objective}. Best means "
                f"the highest {objective} {'plus' if is_floor else 'minus'} the {metric}."
            )
        else:
            best = (
                f"The budget is that the {metric} is {'at least' if is_floor else 'at most'} "
                f"{written_limit(self.notion.metric, self.budget)}, and the objective is "
                f"{objective}. Best means the highest {objective} among the methods that keep the "
                "budget."
            )
        return (
            f"{best} A method must also beat guessing, improve on the baseline, and be no less "
            "fair than it."
        )

    def _why(self, best: ComparedMethod) -> str:
        if self._ruled_out(self.baseline) == "not_measured":
            text = f"{best['label']} is best. The baseline cannot be measured."
        else:
            before, after = self._figures(self.baseline), self._figures(best)
            text = (
                f"{best['label']} is best: it takes the {name_of(self.notion.metric)} from the "
                f"baseline's {before[0]} to {after[0]}, and {name_of(self.objective)} from "
                f"{before[1]} to {after[1]}."
            )
        kept, runs = self.marked(best)["runs_within_budget"], len(best["runs"])
        if kept is not None and kept < runs:
            text += f" Its mean keeps the budget, but only {kept} of its {runs} runs do."
        return text

    def _why_none(self) -> str:
        start, metric = "No method is recommended", name_of(self.notion.metric)
        if self._ruled_out(self.baseline) is None:
            fairness, objective = self._figures(self.baseline)
            figures = f"Its {metric} is {fairness}, and its {name_of(self.objective)} {objective}."
            kept = "" if self.budget is None else ", which keeps the budget already"
            return f"{start}: none improves on the baseline{kept}. {figures}"
        missing = [entry for entry in self.methods if self._ruled_out(entry) == "misses_budget"]
        if missing:
            if self._ruled_out(self.baseline) == "misses_budget":
                missing.insert(0, self.baseline)
            nearest = max(missing, key=lambda entry: self._rank(entry)[1])
            name = "The baseline" if nearest is self.baseline else nearest["label"]
            return (
                f"{start}: none keeps the budget with a useful model. {name} comes nearest, at "
                f"{self._figures(nearest)[0]}."
            )
        return f"{start}: none gave a useful model that improves on the baseline."

    def _figures(self, entry: ComparedMethod) -> tuple[str, str]:
        return (
            written(self.notion.metric, self._metric(entry), against=self.budget),
            written(self.objective, self._score(entry)),
        )
