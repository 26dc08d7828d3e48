"""Accepting a job that has been checked."""

from collections.abc import Sequence

from fairhead_store import transitions
from fairhead_store.admission import DEFAULT_ADMISSION, Admission
from fairhead_store.database import Database
from fairhead_store.ids import new_id
from fairhead_store.records import find
from fairhead_store.tables import JobInput, JobRecord, Json, Resource


def submit(
    database: Database,
    *,
    submitted_spec: Json,
    resolved_spec: Json,
    warnings: list[Json],
    inputs: Sequence[Resource],
    admission: Admission = DEFAULT_ADMISSION,
) -> JobRecord:
    columns = resolved_spec.keys() & {"kind", "priority", "queue", "time_limit_seconds"}
    job = JobRecord(
        id=new_id("job"),
        submitted_spec=submitted_spec,
        resolved_spec=resolved_spec,
        warnings=warnings,
        **{name: resolved_spec[name] for name in columns},
    )
    with admission.adding(database, job) as session:
        for record in inputs:
            find(session, type(record), record.id, lock="keep")
        transitions.enqueue(session, job)
        for input_id in {record.id for record in inputs}:
            session.add(JobInput(job_id=job.id, input_id=input_id))
    return job
