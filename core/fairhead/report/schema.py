"""The JSON of a report, for every kind of job. It needs only pydantic.

These are TypedDicts, so a report is an ordinary dict. A field is `NotRequired` if only some jobs
have it, or if the reports of an earlier release lack it. `docs/report.md` explains the figures.
"""

from typing import Any, Literal, NotRequired

from typing_extensions import TypedDict

from fairhead.common.schema import JsonObject, Metric

VERSION = 1
WORSE_ON_BOTH = "worse_on_both"
"""The code of the warning that every summary opens with."""

Label = bool | int | float | str
GroupKey = dict[str, str]
CheckStatus = Literal["met", "missed", "inconclusive"]


class Cell(JsonObject):
    """The rows of one group that have one true label."""

    label: Label
    rows: int
    predicted: NotRequired[list[int]]
    """The rows by predicted class."""
    weight: NotRequired[float]
    predicted_weight: NotRequired[list[float]]
    effective_rows: NotRequired[float]
    left_out: bool
    """Whether it has too few rows to enter the gaps that are taken within a label."""
    recall: Metric


class Group(JsonObject):
    key: GroupKey | None
    """Each attribute that defines it, with its value. It is null for the unknown group."""
    rows: int
    labelled_rows: NotRequired[int]
    left_out: bool
    """Whether it has too few rows to enter the gaps that need no label."""
    few_labels: NotRequired[bool]
    """Whether it has too few labelled rows to enter the accuracy gap."""
    cells: list[Cell]
    metrics: dict[str, Metric]


class Luck(JsonObject):
    """What the job's metric would show on these rows if all groups had the same true rates."""

    metric: str
    typical: float
    """The median."""
    rare: float
    """Luck alone gives a worse figure one time in twenty."""


class Evaluation(JsonObject):
    """One model's figures, overall and for each group of some attributes."""

    attributes: list[str]
    overlapping: NotRequired[bool]
    """Whether some rows are in several groups of one attribute."""
    metrics: dict[str, Metric]
    luck: NotRequired[Luck | None]
    """Only for a model on the test rows, or on those of one period."""
    groups: list[Group]
    unknown: Group | None
    views: NotRequired[list["Evaluation"]]
    """The same for each attribute alone, and with `across: both` for their intersection."""


class Section(JsonObject):
    """The models of a job, evaluated on the same rows."""

    rows: int
    labelled_rows: NotRequired[int]
    baseline: Evaluation | None
    model: Evaluation
    change: Evaluation | None
    """The model minus the baseline."""
    original: NotRequired[Evaluation | None]
    """The stored model that the job started from."""
    change_from_original: NotRequired[Evaluation | None]


class NeededCell(JsonObject):
    key: GroupKey
    label: Label | None
    rows: int


class RowsNeeded(JsonObject):
    """The further test rows that would settle a check, if the estimates stayed as they are."""

    outcome: CheckStatus
    cells: list[NeededCell]


class Check(JsonObject):
    kind: str
    status: CheckStatus
    metric: NotRequired[str]
    min: NotRequired[float]
    max: NotRequired[float]
    value: NotRequired[float | None]
    low: NotRequired[float | None]
    """This and `high` are one-sided 95% bounds."""
    high: NotRequired[float | None]
    message: str
    confirmed_budget: NotRequired[float | None]
    """The tightest budget that the test rows confirm."""
    rows_needed: NotRequired[RowsNeeded | None]


class Verdict(JsonObject):
    status: CheckStatus
    """The status of the worst check."""
    checks: list[Check]


class ReportWarning(JsonObject):
    code: str
    message: str


class SelectionGroup(JsonObject):
    key: GroupKey | None
    rows: int
    selected: int | None
    """The rows that are predicted the favourable class."""
    scoring: NotRequired[int | None]
    """The rows whose score is on the favourable side of the median."""
    weight: NotRequired[float]
    selected_weight: NotRequired[float | None]
    scoring_weight: NotRequired[float | None]
    left_out: bool
    selection_rate: Metric
    impact_ratio: Metric
    scoring_rate: NotRequired[Metric]
    scoring_impact_ratio: NotRequired[Metric]


class SelectionTable(JsonObject):
    attributes: list[str]
    groups: list[SelectionGroup]


# `class`, the favourable one, is a keyword, so it cannot be declared in a class body.
Selection = TypedDict(
    "Selection",
    {
        "class": Label | None,
        "median_score": NotRequired[float | None],
        "scoring_side": NotRequired[Literal["above", "below"] | None],
        "groupings": list[SelectionTable],
    },
)


class Histogram(JsonObject):
    """The share of a group's test rows in each bin, for each model."""

    key: GroupKey
    model: list[float]
    baseline: NotRequired[list[float]]
    original: NotRequired[list[float]]


class Scores(JsonObject):
    edges: list[float]
    groups: list[Histogram]


class RevealingColumn(JsonObject):
    name: str
    share: float
    """The column's share of all that the guess gained from its inputs."""


class ScoreChange(JsonObject):
    label: Label
    correlation: Metric
    """Between the guess and the model's score for this class minus the baseline's."""


class RevealedGroup(JsonObject):
    key: GroupKey
    rows: int
    """The group's rows among the test rows on which the guess was judged."""
    auc: Metric
    columns: list[RevealingColumn]
    score_change: list[ScoreChange]


class Proxies(JsonObject):
    """How well a separate classifier guesses each group, and how closely the model follows it."""

    source: Literal["columns", "features"]
    groups: list[RevealedGroup]


class MeanPrediction(JsonObject):
    mean: float
    error: Metric
    """The mean minus the true rate."""


class GroupCalibration(JsonObject):
    key: GroupKey
    label: Label
    rows: int
    left_out: bool
    true_rate: Metric
    baseline: MeanPrediction
    model: MeanPrediction


class CalibrationSection(JsonObject):
    """Each group's mean prediction on the test rows, against its true rate."""

    source: Literal["probability", "score"]
    groups: list[GroupCalibration]


class TruncatedGroup(JsonObject):
    key: GroupKey
    rows: int
    truncated_rows: int


class TruncationSection(JsonObject):
    """How many rows are longer than a text model reads, in all parts of the split together."""

    max_length: int
    rows: int
    truncated_rows: int
    groups: list[TruncatedGroup]


class AtThreshold(JsonObject):
    """What the test rows get from one model at one threshold."""

    threshold: float
    """A `score` above this is a positive decision. For `original` it is that model's own score."""
    selection_rate: Metric
    """The share of rows that get the favourable outcome."""
    mean_cost: NotRequired[Metric]
    fairness: Metric
    """The figure that the section's `metric` names."""


class OperatingPoint(JsonObject):
    asked: dict[str, Any]
    """The spec's `selection_rate` or `costs`."""
    selected_class: Label
    metric: str
    test: dict[str, AtThreshold]
    """The `model`, the `baseline` and any `original`, each at the operating point."""
    curves: dict[str, list[AtThreshold]]
    """The same models at other thresholds too, by rising selection rate."""


class FittedMethod(JsonObject):
    name: str
    settings: dict[str, Any]
    """The settings that the method's search chose."""


class BoundaryDistances(JsonObject):
    key: GroupKey
    rows: int
    unreached_rows: int
    distance: Metric
    unfavourable_distance: NotRequired[Metric]


class Robustness(JsonObject):
    i_fair: Metric
    i_robust: Metric
    attacked_accuracy: Metric
    groups: list[BoundaryDistances]


class FairNSection(JsonObject):
    attack_size: float
    baseline: Robustness
    model: Robustness


class Spread(JsonObject):
    """A metric's mean and standard deviation over seeds."""

    mean: float | None
    sd: float | None
    reason: NotRequired[str]


class Run(JsonObject):
    seed: int
    settings: dict[str, Any]
    fit: dict[str, float | None]
    test: dict[str, float | None]
    warnings: list[str]
    """The codes of the run's warnings."""


class ComparedMethod(JsonObject):
    label: str
    method: str | None
    """It is null for the baseline."""
    notion: str
    fit: dict[str, Spread]
    test: dict[str, Spread]
    warnings: list[str]
    runs: list[Run]
    keeps_budget: NotRequired[bool | None]
    runs_within_budget: NotRequired[int | None]
    ruled_out: NotRequired[str | None]
    """Why the method cannot be recommended."""


class Recommendation(JsonObject):
    notion: str
    metric: str
    budget: float | None
    objective: str
    rule: str
    best: str | None
    """The `label` of the recommended method."""
    message: str


class ModelIdentity(JsonObject):
    id: str | None
    weights_sha256: str
    method: str | None


class DatasetIdentity(JsonObject):
    field: str
    """The field of the spec that names the dataset."""
    id: str | None
    filename: str | None
    digest: str


class Provenance(JsonObject):
    """Which job, model and data the report is about, and how the job ran."""

    dataset_hash: str
    spec: dict[str, Any]
    seed: int | None
    features: list[str]
    versions: dict[str, str]
    device: str
    precision: str
    hub_revision: NotRequired[str]
    """The commit of the hub's model that the backbone came from."""
    job_id: NotRequired[str | None]
    date: NotRequired[str]
    model: NotRequired[ModelIdentity | None]
    backbone_model: NotRequired[ModelIdentity | None]
    datasets: NotRequired[list[DatasetIdentity]]


class AimSection(JsonObject):
    """What `auto` expected of its budget, from the train and validation rows."""

    name: Literal["confirm", "expected"]
    expected: float
    """The true value of the notion's metric that the model is expected to have."""
    chance_of_met: float
    """The chance that the test rows confirm the budget."""
    margin: float
    """How much fairer the model is expected to be than the best one without a margin."""
    margin_cost: float
    """How much of the job's objective that margin is expected to cost."""


class Period(Evaluation):
    """The figures of one period or site. Groups and cells are compared as they are for all rows."""

    name: str
    start: str | None
    """With `every`, the period's first day. `end` is its last."""
    end: str | None
    rows: int
    labelled_rows: int
    immature: bool
    """Whether its labels are not final, so that figures which need them are not judged."""
    beyond: list[str]
    """The metrics that are shown to be beyond their limit, allowing for the many looks."""


class Breach(JsonObject):
    """A period, or a run of periods pooled, that is shown to be beyond a limit."""

    metric: str
    min: NotRequired[float]
    max: NotRequired[float]
    first: str
    last: str
    rows: int
    value: float
    bound: float
    """The one-sided bound that allows for the many looks. It is beyond the limit too."""


class OverSection(JsonObject):
    column: str
    every: str | None
    ordered: bool
    """False for sites."""
    metric: str
    """That of the job's notion."""
    undated_rows: int
    looks: int
    """The looks at single periods that are allowed for, with those of later audits."""
    periods: list[Period]
    first_beyond: str | None
    """The first period that is beyond the budget or, if there is none, beyond a requirement."""
    breaches: list[Breach]
    message: str


class InputDrift(JsonObject):
    """How far one input of a stored model has moved from the rows that the model was made from."""

    name: str
    measure: Literal["share", "mean"]
    """A `share` of rows or, for some inputs of an older model, the `mean`."""
    part: str
    """The values whose share has moved most, in words."""
    training: float
    value: float
    shift: float
    """The distance from `training` to `value`. For a mean, it is in standard deviations."""
    drifted: bool
    """Whether the shift over all rows is both large and beyond chance."""
    by_period: list[float | None]
    """With `over`, each period's shift. It is null for a period that has no rows."""
    drifted_periods: list[str]
    message: str


class DriftSection(JsonObject):
    inputs: list[InputDrift]
    """Those that drifted come first, and then those with the largest shift."""
    score: InputDrift | None
    """The same for the model's score, against the test rows of its own job."""
    not_compared: list[str]
    notice: str | None
    """Why the model allows only some comparisons, or none."""
    message: str


class _EveryReport(JsonObject):
    version: int
    kind: str
    """The job's kind: `finetune`, `audit`, `compare` or `predict`."""
    rows: dict[str, int]
    """The number of rows in all, and in each part of the split."""
    classes: list[Label]
    warnings: list[ReportWarning]


class Report(_EveryReport, total=False):
    """A job's report. Every kind has `timings` and `provenance`; a `predict` job has no more."""

    sample_weight: str | None
    min_cell_rows: int
    """The rows that a cell needs, in the whole dataset, to enter the headline figures."""
    test: Section
    """The figures of a `finetune` or `audit` job on the test rows."""
    fit: Section | None
    """The same figures on the rows that the model was fitted on."""
    verdict: Verdict | None
    selection: Selection
    """Who gets the favourable outcome, as a bias audit tabulates it."""
    scores: Scores | None
    proxies: Proxies
    calibration: CalibrationSection
    truncation: TruncationSection
    """Only for a text model."""
    over: OverSection
    """Only in an audit that sets `over`."""
    input_drift: DriftSection
    """Only in an audit of a stored model."""

    operating_point: OperatingPoint
    """Only in a `finetune` job that sets one."""
    method: FittedMethod
    aim: AimSection
    """Only for `auto` with a budget."""
    frontier: list[dict[str, Any]]
    """The best candidates. Each has `settings`, `chosen`, and two metrics under their names."""
    training: dict[str, list[dict[str, int | float]]]
    """For `pretrain` and `fit`: each epoch's `epoch`, `loss` and any `validation_loss`."""
    fair_n: FairNSection
    evaluated: dict[str, int]
    """The `rows` and `labelled_rows` that a `compare` job was tested on."""
    comparison: list[ComparedMethod]
    recommendations: list[Recommendation]
    timings: dict[str, float]
    """The seconds that each stage took."""
    provenance: Provenance
