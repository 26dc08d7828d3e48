"""The messages that are still to be delivered. Each goes out at least once."""

import base64
import json
import secrets
from datetime import datetime, timedelta

from sqlalchemy import delete, select
from sqlalchemy.orm import Session

from fairhead_store.database import Database, counters, now, upsert
from fairhead_store.database.tables import DeliveryRecord, JobRecord, SecretRecord

MAX_ATTEMPTS = 11
SENDING_SECONDS = 15
_BATCH = 50


def add_message(session: Session, job: JobRecord, moment: datetime) -> None:
    """It holds ids and codes only: the receiver fetches the rest with its own key."""
    if not (url := job.resolved_spec.get("webhook")):
        return
    data = {
        "id": job.id,
        "project": job.project,
        "status": job.status,
        "model": job.model_id,
        "error": job.error and job.error["code"],
        "verdict": job.verdict,
    }
    body = json.dumps({"type": f"job.{job.status}", "timestamp": moment.isoformat(), "data": data})
    session.add(
        DeliveryRecord(
            job_id=job.id, project=job.project, url=url, body=body, next_attempt_at=moment
        )
    )


def take_due(database: Database) -> list[DeliveryRecord]:
    """Claims the due messages. If `record_attempt` does not follow, they become due again."""
    with database.read() as session:
        due = select(DeliveryRecord).where(DeliveryRecord.next_attempt_at <= now(session))
        if not session.scalar(due.limit(1)):
            return []
    with database.write() as session:
        due = due.order_by(DeliveryRecord.next_attempt_at).limit(_BATCH)
        taken = list(session.scalars(due.with_for_update(skip_locked=True)))
        again_at = now(session) + timedelta(seconds=2 * SENDING_SECONDS)
        for delivery in taken:
            delivery.next_attempt_at = again_at
        return taken


def record_attempt(
    database: Database, job_id: str, error: str | None, first_wait: float, *, is_final: bool = False
) -> None:
    with database.write() as session:
        delivery = session.get(DeliveryRecord, job_id, with_for_update=True)
        if delivery is None or delivery.delivered_at:
            return
        moment, wait = now(session), timedelta(seconds=first_wait * 3**delivery.attempts)
        delivery.attempts += 1
        is_over = error is None or is_final or delivery.attempts >= MAX_ATTEMPTS
        delivery.next_attempt_at = None if is_over else moment + wait
        delivery.delivered_at, delivery.last_error = None if error else moment, error
        counters.count(session, counters.WEBHOOKS, "failed" if error else "delivered")


def secret_of(database: Database, project: str) -> str:
    """The project's signing secret, which is created when it is first needed."""
    fresh = f"whsec_{base64.b64encode(secrets.token_bytes(32)).decode()}"
    with database.write() as session:
        insert = upsert(session, SecretRecord).values(project=project, secret=fresh)
        kept = insert.on_conflict_do_update(index_elements=["project"], set_={"project": project})
        return session.execute(kept.returning(SecretRecord.secret)).scalar_one()


def discard_secret(database: Database, project: str) -> None:
    with database.write() as session:
        session.execute(delete(SecretRecord).filter_by(project=project))
