"""The API's responses. Statuses and kinds are plain strings, as a newer service may have more."""

from datetime import datetime
from typing import Any, Generic, TypeVar

from pydantic import BaseModel, ConfigDict, Field

LabelValue = bool | int | float | str

Item = TypeVar("Item")


class Result(BaseModel):
    """A response. Fields that a newer service adds are kept, and can be read as attributes."""

    model_config = ConfigDict(extra="allow", frozen=True)

    def as_dict(self) -> dict[str, Any]:
        """Converts the response back to plain data.

        Returns:
            The JSON that the service sent.
        """
        return self.model_dump(mode="json", exclude_unset=True)


class Resource(Result):
    """A stored record. The client accepts one wherever it takes an id."""

    id: str
    created_at: datetime
    name: str | None = None
    metadata: dict[str, Any] = {}


class Page(Result, Generic[Item]):
    data: list[Item]
    has_more: bool


class Notice(Result):
    code: str
    message: str


class Fault(Result):
    code: str
    detail: str
    field: str | None = None
    hint: str | None = None


class Problem(Fault):
    type: str | None = None
    title: str | None = None
    status: int | None = None
    errors: list[Fault] = []


class ValueCount(Result):
    value: LabelValue
    count: int


class Values(Result):
    values: list[ValueCount]


class FirstRows(Result):
    rows: list[dict[str, str | None]]


class Column(Result):
    name: str
    type: str
    missing: int
    distinct: int
    frequent: list[ValueCount]
    infinite: int = 0
    fractional: int = 0
    width: int | None = None
    flaw: str | None = None
    format: dict[str, Any] | None = None


class MissingImages(Result):
    count: int
    first: list[str]


class Dataset(Resource):
    """An uploaded table or archive of images, with a profile of its `columns`."""

    status: str
    kind: str
    filename: str
    rows: int
    columns: list[Column]
    size_bytes: int
    digest: str
    archive_digest: str | None = None
    missing_images: MissingImages | None = None
    warnings: list[Notice] = Field(default_factory=list)


class Progress(Result):
    stage: str | None
    fraction: float
    """How much of the whole job is done. It starts again from 0 with each attempt."""
    seconds_left: float | None
    """The estimated time left in this stage."""


class Job(Resource):
    """A job's state at the moment when it was fetched.

    `status` is `queued`, `running`, `succeeded`, `failed` or `cancelled`. A job that succeeded may
    have a `verdict` and the id of a `model`, and one that failed has an `error`.
    """

    status: str
    progress: Progress
    error: Fault | None
    verdict: str | None = None
    model: str | None
    warnings: list[Notice]
    spec: dict[str, Any]
    submitted_spec: dict[str, Any]
    attempt: int
    cancel_requested: bool
    waiting: Notice | None = None
    """Why a queued job does not start."""
    started_at: datetime | None
    finished_at: datetime | None
    links: dict[str, str]


class CellCount(Result):
    label: LabelValue
    rows: int
    test_rows: int
    left_out: bool


class GroupCount(Result):
    key: dict[str, str]
    rows: int
    cells: list[CellCount]


class ConfirmableBudget(Result):
    value: float | None
    assumption: str | None = None
    reason: str | None = None


class PeriodCount(Result):
    name: str
    rows: int


class DryRun(Result):
    """What a job would do: its full `spec`, its `warnings`, and the rows of its `groups`."""

    spec: dict[str, Any]
    warnings: list[Notice]
    rows: dict[str, int] = {}
    min_cell_rows: int | None = None
    groups: list[GroupCount] = []
    periods: list[PeriodCount] | None = None
    unknown_group_rows: int | None = None
    smallest_confirmable_budget: ConfirmableBudget | None = None


class Event(Result):
    """One step of a job. Its `type` is `status`, `stage` or `figures`."""

    id: int
    type: str
    created_at: datetime
    attempt: int
    status: str | None = None
    reason: str | None = None
    stage: str | None = None
    fraction: float | None = None
    figures: dict[str, float] | None = None


class Device(Result):
    type: str
    name: str
    memory_bytes: int
    notice: str | None = None
    """Why a worker that sees a GPU does not use it."""


class Worker(Result):
    """A live worker. If it is `busy` with a job of this project, `job` is its id."""

    id: str
    host: str
    version: str
    queue: str
    device: Device
    status: str
    job: str | None
    started_at: datetime


class MlflowRun(Result):
    """Where a job was logged. `model_uri` loads its model, and `version` is the registered one."""

    run_id: str
    experiment_id: str
    model_uri: str | None
    version: int | None


class ModelInput(Result):
    name: str
    kind: str


class ModelInputs(Result):
    inputs: list[ModelInput]


class Predicted(Result):
    """The `predictions`, each a dict with the fields of the predictions CSV, and `warnings`."""

    predictions: list[dict[str, Any]]
    warnings: list[Notice]


class Model(Resource):
    """A stored model.

    It has the ids of the `job` that made it, of that job's `dataset`, and of the `parent` model
    that the job started from. All three are None if it was uploaded.
    """

    job: str | None
    dataset: str | None = None
    parent: str | None = None
    kind: str
    label: str | None
    classes: list[LabelValue]
    backbone: dict[str, Any]
    calibration: dict[str, Any] | None = None
    """With two classes: probability = sigmoid(`slope` * logit(score) + `intercept`)."""
    formats: dict[str, str] = {}
    """The formats that it exports to, each with the ending of its file."""
    provenance: dict[str, Any]
    size_bytes: int
    links: dict[str, str]
