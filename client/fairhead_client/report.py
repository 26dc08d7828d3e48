"""A job's report. What a kind of job does not have is None, or empty."""

# ruff: noqa: RUF012 (pydantic copies its defaults)

from typing import Any

from fairhead_client.results import LabelValue, Notice, Result


class Metric(Result):
    """A value with its 95% interval, or no value and the reason."""

    value: float | None
    low: float | None = None
    high: float | None = None
    reason: str | None = None


class Cell(Result):
    label: LabelValue
    rows: int
    left_out: bool
    recall: Metric
    predicted: list[int] | None = None


class Group(Result):
    key: dict[str, str] | None
    rows: int
    left_out: bool
    cells: list[Cell]
    metrics: dict[str, Metric]


class Evaluation(Result):
    attributes: list[str]
    metrics: dict[str, Metric]
    groups: list[Group]
    unknown: Group | None = None
    views: list["Evaluation"] = []


class Section(Result):
    rows: int
    model: Evaluation
    baseline: Evaluation | None = None
    change: Evaluation | None = None
    original: Evaluation | None = None
    change_from_original: Evaluation | None = None


class Check(Result):
    kind: str
    status: str
    message: str
    metric: str | None = None
    min: float | None = None
    max: float | None = None
    value: float | None = None
    low: float | None = None
    high: float | None = None
    confirmed_budget: float | None = None
    rows_needed: dict[str, Any] | None = None


class Verdict(Result):
    status: str
    checks: list[Check]


class Spread(Result):
    mean: float | None
    sd: float | None
    reason: str | None = None


class ComparedMethod(Result):
    label: str
    method: str | None
    notion: str
    fit: dict[str, Spread]
    test: dict[str, Spread]
    warnings: list[str]
    runs: list[dict[str, Any]]


class Report(Result):
    kind: str
    rows: dict[str, int]
    warnings: list[Notice]
    version: int | None = None
    classes: list[LabelValue] = []
    min_cell_rows: int | None = None
    test: Section | None = None
    fit: Section | None = None
    verdict: Verdict | None = None
    selection: dict[str, Any] | None = None
    scores: dict[str, Any] | None = None
    comparison: list[ComparedMethod] = []
    method: dict[str, Any] | None = None
    frontier: list[dict[str, Any]] | None = None
    training: dict[str, Any] | None = None
    timings: dict[str, float] = {}
    provenance: dict[str, Any] = {}
