from datetime import datetime
from typing import Literal

from fastapi import APIRouter, Response

from fairhead_api.dependencies import CallerDep, DatabaseDep, ProjectDep
from fairhead_api.schemas import ResponseModel
from fairhead_store.database.records import find
from fairhead_store.database.tables import DeliveryRecord, JobRecord
from fairhead_store.errors import RefusalError
from fairhead_store.webhooks.outbox import discard_secret, secret_of

router = APIRouter(prefix="/v1", tags=["webhooks"])


class WebhookSecret(ResponseModel):
    secret: str


class Delivery(ResponseModel):
    status: Literal["pending", "delivered", "failed"] = "pending"
    attempts: int = 0
    last_error: str | None = None
    next_attempt_at: datetime | None = None
    delivered_at: datetime | None = None


@router.get("/project/webhook-secret")
def get_webhook_secret(
    caller: CallerDep, database: DatabaseDep, response: Response
) -> WebhookSecret:
    """What verifies the project's webhooks. It can forge them too: no read-only key sees it."""
    if caller.read_only:
        hint = "Use a read-write key."
        raise RefusalError(403, "read_only_key", "This API key may not see secrets.", hint=hint)
    response.headers["Cache-Control"] = "no-store"
    return WebhookSecret(secret=secret_of(database, caller.project))


@router.delete("/project/webhook-secret", status_code=204)
def delete_webhook_secret(project: ProjectDep, database: DatabaseDep) -> None:
    """A new secret takes its place at once."""
    discard_secret(database, project)


@router.get("/jobs/{job_id}/webhook")
def get_delivery(job_id: str, database: DatabaseDep) -> Delivery:
    """How the job's webhook has fared."""
    with database.read() as session:
        if not find(session, JobRecord, job_id).resolved_spec.get("webhook"):
            hint = "Give a URL as `webhook` in the spec."
            raise RefusalError(404, "no_webhook", "The job has no webhook.", hint=hint)
        record = session.get(DeliveryRecord, job_id)
    if record is None:
        return Delivery()
    delivery = Delivery.model_validate(record, from_attributes=True)
    if record.next_attempt_at is None:
        delivery.status = "delivered" if record.delivered_at else "failed"
    return delivery
