"""The table of a bias audit, as rows for the page and for CSV."""

import io
from typing import Literal

import pyarrow as pa

from fairhead.common.spreadsheet import write_csv
from fairhead.metrics.intervals.margins import exact
from fairhead.metrics.wording import FOUR_FIFTHS
from fairhead.report.html.view import Json, group_name
from fairhead.report.schema import (
    Report,
    SelectionGroup,
    SelectionTable,
)

_Ratio = Literal["impact_ratio", "scoring_impact_ratio"]


def flag(group: SelectionGroup, ratio_name: _Ratio = "impact_ratio") -> str:
    ratio = group[ratio_name]
    if group["key"] is None or ratio["value"] is None or exact(ratio["value"]) >= FOUR_FIFTHS:
        return ""
    sureness = "beyond chance" if exact(ratio["high"]) < FOUR_FIFTHS else "within chance"
    return f"Under four fifths, {sureness}"


def selection_csv(report: Report) -> bytes:
    groupings = report["selection"]["groupings"]
    rows = [_row(report, grouping, group) for grouping in groupings for group in grouping["groups"]]
    write_csv(pa.Table.from_pylist(rows), file := io.BytesIO())
    return file.getvalue()


def _row(report: Report, grouping: SelectionTable, group: SelectionGroup) -> Json:
    def figures(*names: str) -> Json:
        ends = (("", "value"), ("_low", "low"), ("_high", "high"))
        found: Json = dict(group)
        return {f"{name}{suffix}": found[name].get(end) for name in names for suffix, end in ends}

    row = {
        "attributes": ", ".join(grouping["attributes"]),
        "group": group_name(None) if group["key"] is None else ", ".join(group["key"].values()),
        "rows": group["rows"],
        "selected": group["selected"],
        **figures("selection_rate", "impact_ratio"),
        "left_out": group["left_out"],
        "flag": flag(group),
    }
    has_scores = report["selection"].get("median_score") is not None
    if has_scores:
        row |= {
            "median_score": report["selection"]["median_score"],
            "scoring": group["scoring"],
            **figures("scoring_rate", "scoring_impact_ratio"),
            "scoring_flag": flag(group, "scoring_impact_ratio"),
        }
    if report["sample_weight"]:
        sums = ["weight", "selected_weight", *["scoring_weight"] * has_scores]
        row |= {"sample_weight": report["sample_weight"], **{n: group.get(n) for n in sums}}
    return row
