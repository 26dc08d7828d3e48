"""The table of a bias audit, as rows for the page and for CSV."""

import io

import pyarrow as pa

from fairhead.document.reading import Json, group_name
from fairhead.spreadsheet import write_csv

FOUR_FIFTHS = 0.8


def flag(group: Json) -> str:
    ratio = group["impact_ratio"]
    if group["key"] is None or ratio["value"] is None or ratio["value"] >= FOUR_FIFTHS:
        return ""
    sureness = "beyond chance" if ratio["high"] < FOUR_FIFTHS else "within chance"
    return f"Under four fifths, {sureness}"


def selection_csv(report: Json) -> bytes:
    rows = [
        {
            "attributes": ", ".join(grouping["attributes"]),
            "group": group_name(None) if group["key"] is None else ", ".join(group["key"].values()),
            **{name: group[name] for name in ("rows", "selected")},
            **{
                f"{name}{suffix}": group[name].get(end)
                for name in ("selection_rate", "impact_ratio")
                for suffix, end in (("", "value"), ("_low", "low"), ("_high", "high"))
            },
            "left_out": group["left_out"],
            "flag": flag(group),
        }
        for grouping in report["selection"]["groupings"]
        for group in grouping["groups"]
    ]
    write_csv(pa.Table.from_pylist(rows), file := io.BytesIO())
    return file.getvalue()
