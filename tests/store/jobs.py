"""Jobs as the store sees them, with no spec and no training."""

from hashlib import sha256

from sqlalchemy import select

from fairhead_store.blobs import paths
from fairhead_store.database import now
from fairhead_store.database.records import find, new_id
from fairhead_store.database.tables import DatasetRecord, EventRecord, JobInput, JobRecord
from fairhead_store.jobs import transitions
from fairhead_store.jobs.outcomes import StoredModel, Succeeded

RESULTS = Succeeded(
    report={"version": 1},
    predictions_key="predictions/a/1/predictions.csv",
    model=StoredModel(
        id=new_id("mdl"), bundle_key="models/a-1/bundle.zip", size_bytes=3 * 2**30, summary={}
    ),
)
EXPIRED = -1


def store_rows(database, blobs, text, project="default", archive_of=None):
    """A dataset whose digest is its text's. `archive_of` is True, or a dataset to share with."""
    dataset = DatasetRecord(id=new_id("ds"), project=project, filename="", size_bytes=0, profile={})
    dataset.table_key, dataset.digest = (
        paths.table_key(dataset.id),
        sha256(text.encode()).hexdigest(),
    )
    blobs.write(dataset.table_key, [text.encode()])
    if archive_of is True:
        dataset.archive_key = paths.archive_key(dataset.id)
        blobs.write(dataset.archive_key, [b"pixels"])
    elif archive_of:
        dataset.archive_key, dataset.digest = archive_of.archive_key, archive_of.digest
    with database.write() as session:
        dataset.created_at = now(session)
        session.add(dataset)
    return dataset


def submit(database, *inputs, project="default", **scheduling):
    job = JobRecord(id=new_id("job"), project=project, warnings=[], **scheduling)
    job.submitted_spec = job.resolved_spec = {}
    with database.write() as session:
        transitions.enqueue(session, job)
        session.add_all(JobInput(job_id=job.id, input_id=record.id) for record in inputs)
    return job.id


def claim(database, job_id, seconds=600, time_limit=3600):
    with database.write() as session:
        job = find(session, JobRecord, job_id, lock="exclusive")
        return transitions.start(session, job, "tester", seconds, time_limit)


def expire(database):
    with database.read() as session:
        moment = now(session)
    return transitions.expire_leases(database, before=moment)


def store_results(database, blobs, *datasets, cached=b""):
    """An attempt that has stored everything, and has yet to commit."""
    project = datasets[0].project
    lease = claim(database, submit(database, *datasets, project=project))
    predictions, bundle = paths.predictions_key(lease.job_id, 1), paths.bundle_key(lease.job_id, 1)
    cache = paths.cache_prefix(project, [dataset.digest for dataset in datasets])
    blobs.write(predictions)
    blobs.write(bundle)
    blobs.write(f"{cache}/features", [cached])
    model = StoredModel(id=new_id("mdl"), bundle_key=bundle, size_bytes=0, summary={})
    return lease, Succeeded(report={"version": 1}, predictions_key=predictions, model=model)


def run(database, blobs, *datasets, cached=b""):
    lease, results = store_results(database, blobs, *datasets, cached=cached)
    transitions.finish(database, lease, results)
    return lease.job_id


def names(blobs):
    return sorted(blob.key.rpartition("/")[2] for root in paths.ROOTS for blob in blobs.under(root))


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
