"""Counting what happens to jobs, in the transaction in which it happens."""

import math
from collections import defaultdict
from collections.abc import Mapping

from sqlalchemy import select
from sqlalchemy.orm import Session

from fairhead_store.database import upsert
from fairhead_store.database.tables import LIVE, CounterRecord, Status

ENDED, FAILURES, RETRIES, WEBHOOKS = "ended", "failures", "retries", "webhooks"
STAGE_SECONDS = "stage_seconds"
STAGE_BOUNDS = (0.1, 0.3, 1, 3, 10, 30, 100, 300, 1000, 3000, 10_000, math.inf)
# Prometheus sees no increase in a series that first appears at 1, so these start at 0.
_KNOWN_LABELS = {
    ENDED: [status.value for status in Status if status not in LIVE],
    FAILURES: ["crashed", "hub_unreachable", "time_limit_exceeded"],
    RETRIES: ["crashed", "interrupted", "postponed"],
    WEBHOOKS: ["delivered", "failed"],
}


def count(session: Session, name: str, label: str, amount: float = 1) -> None:
    insert = upsert(session, CounterRecord).values(name=name, label=label, value=amount)
    added = {"value": CounterRecord.value + amount}
    session.execute(insert.on_conflict_do_update(index_elements=["name", "label"], set_=added))


def count_stages(session: Session, timings: Mapping[str, float]) -> None:
    # Always in one order, so that two transactions cannot wait for each other.
    for stage, seconds in sorted(timings.items()):
        count(session, STAGE_SECONDS, stage, seconds)
        count(session, stage_bucket(next(b for b in STAGE_BOUNDS if seconds <= b)), stage)


def stage_bucket(bound: float) -> str:
    return f"stages_up_to_{bound:g}"


def read_counters(session: Session) -> Mapping[str, dict[str, float]]:
    found: dict[str, dict[str, float]] = defaultdict(dict)
    found.update({name: dict.fromkeys(labels, 0.0) for name, labels in _KNOWN_LABELS.items()})
    for tally in session.scalars(select(CounterRecord).order_by(CounterRecord.label)):
        found[tally.name][tally.label] = tally.value
    return found
