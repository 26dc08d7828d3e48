"""Health checks, and Prometheus metrics.

The metrics come from the database, so every API process reports the same values.
"""

from collections import Counter
from collections.abc import Iterator, Mapping
from itertools import accumulate

from fastapi import APIRouter
from fastapi.responses import PlainTextResponse
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, Metric, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily
from prometheus_client.registry import Collector
from prometheus_client.utils import floatToGoString
from sqlalchemy import func, select
from sqlalchemy.orm import Session

from fairhead_api.dependencies import BlobsDep, DatabaseDep, SettingsDep
from fairhead_store.database import Database, counters, now
from fairhead_store.database.tables import (
    DatasetRecord,
    DeliveryRecord,
    JobRecord,
    ModelRecord,
    Status,
)
from fairhead_store.jobs.scheduling import startable_jobs
from fairhead_store.jobs.workers import live_workers
from fairhead_store.settings import Settings

router = APIRouter(tags=["operations"])

_COUNTERS = {
    counters.ENDED: ("fairhead_jobs_ended", "status", "Jobs that have ended."),
    counters.FAILURES: ("fairhead_job_failures", "code", "Failed jobs, by their error."),
    counters.RETRIES: ("fairhead_job_retries", "cause", "Attempts that went back to the queue."),
    counters.WEBHOOKS: ("fairhead_webhook_attempts", "outcome", "Attempts to deliver a webhook."),
}


@router.get("/healthz")
async def get_health() -> dict[str, str]:
    """The process answers."""
    return {"status": "ok"}


@router.get("/readyz")
def get_readiness(database: DatabaseDep, blobs: BlobsDep) -> dict[str, str]:
    """The database and the storage answer. Jobs are accepted without the broker."""
    with database.read() as session:
        session.execute(select(JobRecord.id).limit(1))
    blobs.check()
    return {"status": "ok"}


@router.get("/metrics", response_class=PlainTextResponse)
def get_metrics(database: DatabaseDep, settings: SettingsDep) -> PlainTextResponse:
    """For Prometheus."""
    text = generate_latest(StoreCollector(database, settings))
    return PlainTextResponse(text, media_type=CONTENT_TYPE_PLAIN_0_0_4)


class StoreCollector(Collector):
    def __init__(self, database: Database, settings: Settings) -> None:
        self._database = database
        self._settings = settings

    def collect(self) -> list[Metric]:
        with self._database.read() as session:
            waiting = _waiting(session, self._settings)
            return [*_jobs(session), *waiting, *_stored(session), *_counted(session)]


def _gauge(name: str, label: str, text: str, values: Mapping[str, float]) -> Metric:
    gauge = GaugeMetricFamily(name, text, labels=[label])
    for key, value in values.items():
        gauge.add_metric([key], value)
    return gauge


def _jobs(session: Session) -> Iterator[Metric]:
    rows = session.execute(select(JobRecord.status, func.count()).group_by(JobRecord.status))
    counts = dict(rows.all())
    by_status = {status.value: counts.get(status, 0) for status in Status}
    yield _gauge("fairhead_jobs", "status", "Jobs by status.", by_status)
    workers = Counter(worker.queue for worker in session.scalars(live_workers(session)))
    alive = {queue: workers[queue] for queue in ("cpu", "gpu")}
    yield _gauge("fairhead_workers", "queue", "Workers that are alive.", alive)


def _waiting(session: Session, settings: Settings) -> Iterator[Metric]:
    depths = dict.fromkeys(("any", "cpu", "gpu"), 0.0)
    ages, moment = depths.copy(), now(session)
    query = select(JobRecord.queue, func.count(), func.min(JobRecord.created_at))
    queued = query.where(JobRecord.status == Status.QUEUED).group_by(JobRecord.queue)
    for queue, count, oldest in session.execute(queued):
        depths[queue], ages[queue] = count, (moment - oldest).total_seconds()
    yield _gauge("fairhead_queue_depth", "queue", "Queued jobs.", depths)
    yield _gauge("fairhead_queue_age_seconds", "queue", "Of the oldest queued job.", ages)
    counts = startable_jobs(session, settings)
    startable = {queue: counts[queue] for queue in depths}
    yield _gauge("fairhead_queue_startable", "queue", "Jobs that lack only a worker.", startable)
    pending = select(func.count()).where(DeliveryRecord.next_attempt_at.is_not(None))
    yield GaugeMetricFamily("fairhead_webhooks_pending", "Undelivered.", session.scalar(pending))


def _stored(session: Session) -> Iterator[Metric]:
    counts, sizes = {}, {}
    for table in (DatasetRecord, ModelRecord):
        count, size = session.execute(select(func.count(), func.sum(table.size_bytes))).one()
        counts[table.noun], sizes[table.noun] = count, float(size or 0)
    yield _gauge("fairhead_stored", "kind", "Datasets and models.", counts)
    yield _gauge("fairhead_stored_bytes", "kind", "Their sizes as files.", sizes)


def _counted(session: Session) -> Iterator[Metric]:
    found = counters.read_counters(session)
    for counted, (name, label, text) in _COUNTERS.items():
        counter = CounterMetricFamily(name, text, labels=[label])
        for key, value in found[counted].items():
            counter.add_metric([key], value)
        yield counter
    stages = HistogramMetricFamily("fairhead_stage_seconds", "Of succeeded jobs.", labels=["stage"])
    bounds = counters.STAGE_BOUNDS
    for stage, seconds in found[counters.STAGE_SECONDS].items():
        counts = accumulate(found[counters.stage_bucket(bound)].get(stage, 0) for bound in bounds)
        buckets = list(zip(map(floatToGoString, bounds), counts, strict=True))
        stages.add_metric([stage], buckets, seconds)
    yield stages
