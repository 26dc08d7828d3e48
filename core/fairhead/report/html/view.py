"""Finding things in a report's JSON, and making its names safe to print."""

import re
from dataclasses import dataclass
from typing import Any, cast

from fairhead.common.schema import Metric
from fairhead.metrics.subgroup_auc import NAMES
from fairhead.modalities.registry import find_family
from fairhead.notions import NOTIONS, Notion
from fairhead.report.comparison import RULED_OUT, recommend
from fairhead.report.html.glossary import METRICS
from fairhead.report.schema import (
    ComparedMethod,
    Evaluation,
    Group,
    Recommendation,
    Report,
    Section,
)
from fairhead.spec.rows import FLAGS_TITLE

Json = dict[str, Any]

_UNPRINTABLE = re.compile(
    r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]"
)


@dataclass(frozen=True)
class ReportView:
    report: Report

    @property
    def spec(self) -> Json:
        return self.report["provenance"]["spec"]

    @property
    def notion(self) -> Notion:
        return NOTIONS[self.spec["fairness"]["notion"]]

    @property
    def has_trees(self) -> bool:
        """Whether a job that trains did so on a booster."""
        return find_family(self.spec["backbone"]["name"], "table")[1].has_trees

    @property
    def budget(self) -> float | None:
        budget: float | None = self.spec["fairness"][self.notion.budget]
        return budget

    @property
    def positive(self) -> int | None:
        """An index into the classes."""
        value = self.spec["positive"]
        return None if value is None else int(self.report["classes"].index(value))

    @property
    def rows(self) -> int:
        """The test rows, with a label or without."""
        return int(self._tested["rows"])

    @property
    def labelled_rows(self) -> int:
        return labelled_rows(self._tested)

    @property
    def _tested(self) -> Section | dict[str, int]:
        report = self.report
        return report.get("test") or report.get("evaluated") or {"rows": report["rows"]["test"]}

    @property
    def comparisons(self) -> list[tuple[Recommendation, list[ComparedMethod]]]:
        """Each notion's recommendation and entries. Older reports stored no recommendations."""
        entries, recommendations = self.report["comparison"], self.report.get("recommendations")
        if recommendations is None:
            entries, recommendations = recommend(entries, self.spec)
        return [
            (each, [entry for entry in entries if entry["notion"] == each["notion"]])
            for each in recommendations
        ]

    @property
    def sides(self) -> dict[str, str]:
        """The models that were judged, from the earliest, with their titles."""
        test = self.report["test"]
        if test.get("original"):
            return {"original": "Before", "baseline": "Refitted plainly", "model": "After"}
        return (
            {"baseline": "Before", "model": "After"} if test["baseline"] else {"model": "Audited"}
        )

    @property
    def change(self) -> Evaluation | None:
        """The change from the original model, or else from the baseline, to the model."""
        return self.report["test"].get("change_from_original") or self.report["test"]["change"]

    @property
    def groupings(self) -> list[dict[str, Evaluation]]:
        """Each attribute alone, then their intersection. Each holds every side."""
        by_side = [[each, *each["views"]] for each in map(self.evaluation, self.sides)]
        found = [dict(zip(self.sides, each, strict=True)) for each in zip(*by_side, strict=True)]
        found = found[1:] if self.across != "intersection" else found
        return sorted(found, key=lambda grouping: len(grouping["model"]["attributes"]))

    @property
    def across(self) -> str:
        """With one constrained attribute, every choice is the same as `intersection`."""
        across: str = self.spec["fairness"].get("across", "intersection")
        return across if constrained(self.spec)[1:] else "intersection"

    @property
    def comparisons_across(self) -> list[dict[str, Evaluation]]:
        """The groupings that the job's metric is the worst of, if there are several."""
        names = set(constrained(self.spec)) if self.across != "intersection" else set()
        return [each for each in self.groupings if names.issuperset(each["model"]["attributes"])]

    @property
    def subgroup_aucs(self) -> list[dict[str, Group]]:
        """Each side of every single attribute's groups that have a subgroup AUC of any kind."""

        def is_measured(group: Group) -> bool:
            return any(m["value"] is not None for n, m in group["metrics"].items() if n in NAMES)

        found = (
            dict(zip(grouping, sides, strict=True))
            for grouping in self.groupings
            if len(grouping["model"]["attributes"]) == 1
            for sides in zip(*(side["groups"] for side in grouping.values()), strict=True)
        )
        return [each for each in found if is_measured(each["model"])]

    @property
    def metric_names(self) -> list[str]:
        """The metrics that the `test` section has, in the glossary's order."""
        return [name for name in METRICS if name in self.evaluation()["metrics"]]

    @property
    def point_metric_names(self) -> list[str]:
        """The figures that a `compare` job adds for its operating point."""
        found = self.report["comparison"][0]["test"]
        return [name for name in ("selection_rate", "mean_cost") if name in found]

    @property
    def period_noun(self) -> str:
        over = self.report["over"]
        return over["every"] or ("period" if over["ordered"] else "site")

    @property
    def watched_metrics(self) -> list[str]:
        """The notion's metric, and those that the job requires."""
        return list(dict.fromkeys([self.notion.metric, *self.spec["require"]]))

    def limits_on(self, metric: str) -> list[float]:
        budget = self.budget if metric == self.notion.metric else None
        found = (budget, *self.spec["require"].get(metric, {}).values())
        return [limit for limit in found if limit is not None]

    def evaluation(self, side: str = "model", part: str = "test") -> Evaluation:
        """`side` is one of `sides`, and `part` is `test` or `fit`."""
        return cast(Evaluation, cast(Json, self.report)[part][side])

    def metric(self, name: str, side: str = "model", part: str = "test") -> Metric:
        return self.evaluation(side, part)["metrics"][name]


def constrained(spec: Json) -> list[str]:
    """The names of the attributes that the job's metric compares."""
    found = [{"column": each} if isinstance(each, str) else each for each in spec["sensitive"]]
    kept = [each for each in found if each.get("constrain", True)]
    return [each.get("column") or each.get("name") or FLAGS_TITLE for each in kept]


def labelled_rows(counted: Section | Group | dict[str, int]) -> int:
    """The labelled rows of a section or a group. In older reports, `rows` holds that count."""
    return int(counted["labelled_rows" if "labelled_rows" in counted else "rows"])


def budget_mark(entry: ComparedMethod) -> str:
    if entry["keeps_budget"] is None:
        return "not measured"
    mark, kept = "kept" if entry["keeps_budget"] else "missed", entry["runs_within_budget"] or 0
    runs = len(entry["runs"])
    return f"{mark} ({kept} of {runs} runs within)" if 0 < kept < runs else mark


def notes_on(entry: ComparedMethod, recommendation: Recommendation) -> list[str]:
    """Whether a compared method is the best, why not, and its warnings. The budget has a column."""
    notes = ["best"] if entry["label"] == recommendation["best"] else []
    if entry["ruled_out"] and entry["ruled_out"] != "misses_budget":
        notes.append(RULED_OUT[entry["ruled_out"]])
    return list(dict.fromkeys([*notes, *(code.replace("_", " ") for code in entry["warnings"])]))


def quoted(value: object) -> str:
    return f"“{printable(value)}”"


def printable(value: object) -> str:
    """Escapes control characters, which would break a chart's XML or reorder nearby text."""
    text = str(value).lower() if isinstance(value, bool) else str(value)
    return _UNPRINTABLE.sub(lambda found: ascii(found[0])[1:-1], text)


def group_name(key: dict[str, str] | None) -> str:
    return "Unknown" if key is None else ", ".join(f"{name}={key[name]}" for name in key)
