"""Finding things in a report's JSON, and making its names safe to print."""

import re
from dataclasses import dataclass
from typing import Any

from fairhead.notions import NOTIONS, Notion

Json = dict[str, Any]

_UNPRINTABLE = re.compile(
    r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]"
)


@dataclass(frozen=True)
class Reading:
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


def printable(value: object) -> str:
    """Controls would break a chart's XML, and could reorder the text around them."""
    text = str(value).lower() if isinstance(value, bool) else str(value)
    return _UNPRINTABLE.sub(lambda found: ascii(found[0])[1:-1], text)


def group_name(key: dict[str, str] | None) -> str:
    return "Unknown" if key is None else ", ".join(f"{name} = {key[name]}" for name in key)
