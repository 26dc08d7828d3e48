"""The response models of datasets, jobs, events and models."""

from datetime import datetime
from typing import Any, Literal, Self

from pydantic import BaseModel, ConfigDict

from fairhead.common.errors import Notice
from fairhead.common.population import LabelValue
from fairhead.data.profile import DatasetProfile
from fairhead.report.preview import Preview
from fairhead_store.database.tables import (
    Base,
    DatasetRecord,
    EventRecord,
    JobRecord,
    ModelRecord,
    Status,
)
from fairhead_store.jobs.workers import QueueDiagnosis
from fairhead_store.models import export_formats

VerdictStatus = Literal["met", "missed", "inconclusive"]

_ATTRIBUTES = {"metadata": "user_metadata"}


class ResponseModel(BaseModel):
    model_config = ConfigDict(
        use_attribute_docstrings=True, json_schema_serialization_defaults_required=True
    )


class Dataset(DatasetProfile):
    id: str
    name: str | None
    metadata: dict[str, Any]
    status: Literal["ready"]
    filename: str
    size_bytes: int
    created_at: datetime

    @classmethod
    def of(cls, dataset: DatasetRecord) -> Self:
        # The record's digest names its caches. The profile's is the one that users see.
        return cls(**columns_of(dataset, cls) | dataset.profile, status="ready")


class JobProgress(ResponseModel):
    stage: str | None
    fraction: float
    """Of the whole job. It starts again with each attempt."""
    seconds_left: float | None
    """Of this stage."""


class JobError(ResponseModel):
    code: str
    detail: str
    field: str | None = None
    hint: str | None = None


class Job(ResponseModel):
    id: str
    name: str | None
    metadata: dict[str, Any]
    status: Status
    waiting: Notice | None
    """Why a queued job does not start, unless it only waits its turn."""
    progress: JobProgress
    error: JobError | None
    verdict: VerdictStatus | None
    """The report's, if the job has succeeded and had something to check."""
    model: str | None
    """The id of the model that the job made."""
    warnings: list[Notice]
    """Those known before training. The report has them all."""
    spec: dict[str, Any]
    """With every default filled in."""
    submitted_spec: dict[str, Any]
    attempt: int
    cancel_requested: bool
    created_at: datetime
    started_at: datetime | None
    finished_at: datetime | None
    links: dict[str, str]
    """The paths of what the job has to offer now."""

    @classmethod
    def of(cls, job: JobRecord, diagnosis: QueueDiagnosis) -> Self:
        return cls(
            **columns_of(job, cls),
            waiting=diagnosis.why_waiting(job),
            progress=JobProgress.model_validate(job, from_attributes=True),
            model=job.model_id,
            spec=job.resolved_spec,
            links=_job_links(job),
        )


class CheckedSpec(ResponseModel):
    """The dry run of a job that compares no groups."""

    spec: dict[str, Any]
    """With every default filled in."""
    warnings: list[Notice]


class DryRun(CheckedSpec, Preview):
    pass


class Event(ResponseModel):
    id: int
    type: Literal["status", "stage", "figures"]
    created_at: datetime
    attempt: int
    status: Status | None = None
    reason: str | None = None
    """Why the job failed, or went back to the queue."""
    stage: str | None = None
    fraction: float | None = None
    figures: dict[str, float] | None = None
    """Such as an epoch's losses."""

    @classmethod
    def of(cls, event: EventRecord) -> Self:
        return cls(**columns_of(event, cls), **event.details)


class Model(ResponseModel):
    id: str
    name: str | None
    """A job's model has the job's name and metadata."""
    metadata: dict[str, Any]
    job: str | None
    """The id of the job that made it, which may since have been deleted. None if uploaded."""
    dataset: str | None
    """The id of that job's dataset."""
    parent: str | None
    """The id of the stored model that the job started from, if any."""
    kind: str
    label: str | None
    classes: list[LabelValue]
    backbone: dict[str, Any]
    calibration: dict[str, Any] | None = None
    """With two classes: probability = sigmoid(`slope` * logit(score) + `intercept`)."""
    formats: dict[str, str]
    """The formats that it exports to, each with the ending of its file."""
    provenance: dict[str, Any]
    size_bytes: int
    created_at: datetime
    links: dict[str, str]

    @classmethod
    def of(cls, model: ModelRecord) -> Self:
        path = f"/v1/models/{model.id}"
        formats = export_formats(model)
        links = {"self": path, "download": f"{path}/download"}
        links |= {name: f"{path}/download?format={name}" for name in formats}
        sources = {"job": model.job_id, "dataset": model.dataset_id, "parent": model.parent_id}
        for name, collection in (("job", "jobs"), ("dataset", "datasets"), ("parent", "models")):
            if sources[name]:
                links[name] = f"/v1/{collection}/{sources[name]}"
        described = model.summary | sources | {"formats": formats}
        return cls(**columns_of(model, cls), **described, links=links)


def columns_of(record: Base, schema: type[BaseModel]) -> dict[str, Any]:
    """The record's values for the schema's fields of the same name."""
    attributes = {name: _ATTRIBUTES.get(name, name) for name in schema.model_fields}
    return {name: getattr(record, own) for name, own in attributes.items() if hasattr(record, own)}


def _job_links(job: JobRecord) -> dict[str, str]:
    path = f"/v1/jobs/{job.id}"
    links = {"self": path, "events": f"{path}/events"}
    if job.status == Status.SUCCEEDED:
        links["report"] = f"{path}/report"
        if job.kind != "predict":
            links["report_html"] = f"{path}/report.html"
        if job.kind in ("finetune", "audit"):
            links["report_csv"] = f"{path}/report.csv"
        if job.kind == "compare":
            links["report_markdown"] = f"{path}/report.md"
    if job.resolved_spec.get("webhook"):
        links["webhook"] = f"{path}/webhook"
    if job.predictions_key:
        links["predictions"] = f"{path}/predictions"
    if job.model_id:
        links["model"] = f"/v1/models/{job.model_id}"
        links["download"] = f"/v1/models/{job.model_id}/download"
    return links
