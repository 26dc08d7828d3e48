"""The ways in which an attempt at a job can end."""

from typing import Literal, Self

from pydantic import BaseModel

from fairhead.common.errors import InputError
from fairhead_store.database.tables import Json


class StoredModel(BaseModel):
    id: str
    bundle_key: str
    size_bytes: int
    summary: Json


class Succeeded(BaseModel):
    type: Literal["succeeded"] = "succeeded"
    report: Json
    predictions_key: str | None = None
    model: StoredModel | None = None


class Refused(BaseModel):
    """The job's input is at fault, so another attempt would fail too."""

    type: Literal["refused"] = "refused"
    code: str
    detail: str
    field: str | None = None
    hint: str | None = None

    @classmethod
    def by(cls, error: InputError) -> Self:
        return cls(code=error.code, detail=error.message, field=error.field, hint=error.hint)


class Crashed(BaseModel):
    type: Literal["crashed"] = "crashed"
    cause: str


class Postponed(BaseModel):
    """The storage or the hub is down. That is no fault of the job's, so it counts as no crash."""

    type: Literal["postponed"] = "postponed"
    reason: str
    refusal: Refused | None = None
    """How the job fails if this goes on. Without it, the job waits for as long as it takes."""


class Interrupted(BaseModel):
    """The worker stopped it, because of a cancellation, a shutdown or a lost lease."""

    type: Literal["interrupted"] = "interrupted"


Outcome = Succeeded | Refused | Crashed | Postponed | Interrupted
