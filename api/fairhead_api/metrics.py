"""Figures for Prometheus. They come from the database, so every API process gives the same."""

from prometheus_client.metrics_core import GaugeMetricFamily, Metric
from prometheus_client.registry import Collector
from sqlalchemy import func, select
from sqlalchemy.orm import Session

from fairhead_store.database import Database, now
from fairhead_store.tables import DatasetRecord, JobRecord, ModelRecord, Status


class StoreCollector(Collector):
    def __init__(self, database: Database) -> None:
        self._database = database

    def collect(self) -> list[Metric]:
        with self._database.read() as session:
            return [_jobs_by_status(session), _queue_age(session), *_stored(session)]


def _jobs_by_status(session: Session) -> Metric:
    rows = session.execute(select(JobRecord.status, func.count()).group_by(JobRecord.status))
    counts = dict(rows.all())
    gauge = GaugeMetricFamily("fairhead_jobs", "Jobs by status.", labels=["status"])
    for status in Status:
        gauge.add_metric([status.value], counts.get(status, 0))
    return gauge


def _queue_age(session: Session) -> Metric:
    oldest = session.scalar(
        select(func.min(JobRecord.created_at)).where(JobRecord.status == Status.QUEUED)
    )
    seconds = (now(session) - oldest).total_seconds() if oldest else 0
    return GaugeMetricFamily("fairhead_queue_age_seconds", "Of the oldest queued job.", seconds)


def _stored(session: Session) -> list[Metric]:
    counts = GaugeMetricFamily("fairhead_stored", "Datasets and models.", labels=["kind"])
    sizes = GaugeMetricFamily("fairhead_stored_bytes", "Their sizes as files.", labels=["kind"])
    for table in (DatasetRecord, ModelRecord):
        count, size = session.execute(select(func.count(), func.sum(table.size_bytes))).one()
        counts.add_metric([table.noun], count)
        sizes.add_metric([table.noun], float(size or 0))
    return [counts, sizes]
