"""Jobs as the store sees them, with no spec and no training."""

from sqlalchemy import select

from fairhead_store import submission, transitions
from fairhead_store.outcomes import StoredModel, Succeeded
from fairhead_store.records import find
from fairhead_store.tables import EventRecord, JobRecord

RESULTS = Succeeded(
    report={"version": 1},
    predictions_key="predictions/a/1/predictions.csv",
    model=StoredModel(bundle_key="models/a-1/bundle.zip", size_bytes=3 * 2**30, summary={}),
)
EXPIRED = -1


def submit(database, *inputs):
    return submission.submit(
        database, submitted_spec={}, resolved_spec={}, warnings=[], inputs=inputs
    ).id


def claim(database, job_id, seconds=600):
    return transitions.claim(database, job_id, worker="tester", lease_seconds=seconds)


def read(database, job_id):
    with database.read() as session:
        job = find(session, JobRecord, job_id)
        session.refresh(job, ["report"])
        return job


def all_of(database, table):
    with database.read() as session:
        return session.scalars(select(table).order_by(table.id)).all()


def statuses(database):
    return [e.details["status"] for e in all_of(database, EventRecord) if e.type == "status"]
