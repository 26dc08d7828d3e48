"""Finding things in a report's JSON, and making its names safe to print."""

import re
from dataclasses import dataclass
from typing import Any

from fairhead.notions import NOTIONS, Notion
from fairhead.report.comparison import RULED_OUT, recommend

Json = dict[str, Any]

_UNPRINTABLE = re.compile(
    r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]"
)


@dataclass(frozen=True)
class ReportView:
    report: Json

    @property
    def spec(self) -> Json:
        spec: Json = self.report["provenance"]["spec"]
        return spec

    @property
    def notion(self) -> Notion:
        return NOTIONS[self.spec["fairness"]["notion"]]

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
    def _tested(self) -> Json:
        report = self.report
        return report.get("test") or report.get("evaluated") or {"rows": report["rows"]["test"]}

    @property
    def comparisons(self) -> list[tuple[Json, list[Json]]]:
        """Each notion's recommendation and entries. Older reports stored no recommendations."""
        found = self.report
        if "recommendations" not in found:
            found = recommend(found["comparison"], self.spec)
        return [
            (each, [entry for entry in found["comparison"] if entry["notion"] == each["notion"]])
            for each in found["recommendations"]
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
    def change(self) -> Json | None:
        """From the earliest side to the model."""
        change: Json | None = self.report["test"].get("change_from_original")
        return change or self.report["test"]["change"]

    @property
    def groupings(self) -> list[dict[str, Json]]:
        """Each attribute alone, then their intersection. Each holds every side."""
        by_side = [[self.report["test"][s], *self.report["test"][s]["views"]] for s in self.sides]
        found = [dict(zip(self.sides, each, strict=True)) for each in zip(*by_side, strict=True)]
        return sorted(found, key=lambda grouping: len(grouping["model"]["attributes"]))

    def metric(self, name: str, side: str = "model", part: str = "test") -> Json:
        figure: Json = self.report[part][side]["metrics"][name]
        return figure


def labelled_rows(counted: Json) -> int:
    """Of a section or a group. Older reports counted only rows with a label."""
    return int(counted["labelled_rows" if "labelled_rows" in counted else "rows"])


def budget_mark(entry: Json) -> str:
    if entry["keeps_budget"] is None:
        return "not measured"
    mark, kept = "kept" if entry["keeps_budget"] else "missed", entry["runs_within_budget"]
    runs = len(entry["runs"])
    return f"{mark} ({kept} of {runs} runs within)" if 0 < kept < runs else mark


def notes_on(entry: Json, recommendation: Json) -> list[str]:
    """Whether a compared method is the best, why not, and its warnings. The budget has a column."""
    notes = ["best"] if entry["label"] == recommendation["best"] else []
    if entry["ruled_out"] not in (None, "misses_budget"):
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
