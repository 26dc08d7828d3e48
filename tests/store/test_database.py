from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

import pytest
from sqlalchemy.exc import StatementError

from fairhead_store.database.records import find
from fairhead_store.database.tables import JobRecord
from fairhead_store.errors import NotFoundError
from tests.store.jobs import read, submit


def test_concurrent_updates_are_not_lost(database):
    job_id = submit(database)

    def count_one(_):
        with database.write() as session:
            find(session, JobRecord, job_id, lock="exclusive").crashes += 1

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(count_one, range(40)))
    assert read(database, job_id).crashes == 40


def test_times_come_back_in_utc(database):
    created_at = read(database, submit(database)).created_at
    assert created_at.tzinfo == UTC
    assert abs(created_at - datetime.now(UTC)) < timedelta(minutes=10)


def test_nan_is_refused_in_json(database):
    job_id = submit(database)
    refusal = pytest.raises((StatementError, ValueError), match="not JSON compliant")
    with refusal, database.write() as session:
        find(session, JobRecord, job_id).report = {"value": float("nan")}


@pytest.mark.parametrize("text", ["", "job_\0", "job_\ud800", "job_" + "0" * 26])
def test_any_text_can_be_looked_up(database, text):
    with database.read() as session, pytest.raises(NotFoundError):
        find(session, JobRecord, text)
