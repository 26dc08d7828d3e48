from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from datetime import timedelta

import pytest

from fairhead.common.progress import Progress
from fairhead_store.database.tables import EventRecord, JobRecord, ModelRecord
from fairhead_store.errors import ConflictError
from fairhead_store.jobs.outcomes import Crashed, Interrupted, Postponed, Refused
from fairhead_store.jobs.transitions import cancel, finish, heartbeat
from fairhead_store.logs import describe_error
from tests.store.jobs import EXPIRED, RESULTS, all_of, claim, expire, read, statuses, submit


def test_a_job_succeeds_with_its_report_and_model(database):
    job_id = submit(database)
    assert finish(database, claim(database, job_id), RESULTS)

    job, [model] = read(database, job_id), all_of(database, ModelRecord)
    assert (job.report, job.model_id, job.fraction) == (RESULTS.report, model.id, 1)
    assert (model.job_id, model.size_bytes) == (job_id, 3 * 2**30)
    assert job.created_at <= job.started_at <= job.finished_at
    assert statuses(database) == ["queued", "running", "succeeded"]


def test_a_repeated_commit_gives_the_same_answer_and_no_second_model(database):
    lease = claim(database, submit(database))
    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(lambda _: finish(database, lease, RESULTS), range(4)))
    assert len(all_of(database, ModelRecord)) == 1


@pytest.mark.parametrize("successor", ["none", "running", "succeeded"])
def test_a_stale_attempt_writes_nothing(database, successor):
    job_id = submit(database)
    stale = claim(database, job_id, EXPIRED)
    assert expire(database) == [job_id]
    if successor != "none":
        current = claim(database, job_id)
    if successor == "succeeded":
        finish(database, current, RESULTS)
    events = len(all_of(database, EventRecord))

    assert heartbeat(database, stale, [Progress("fit", 0.5)]) == "lost"
    assert not finish(database, stale, RESULTS.model_copy(update={"report": {"stale": True}}))
    assert read(database, job_id).report == (RESULTS.report if successor == "succeeded" else None)
    assert len(all_of(database, EventRecord)) == events


def test_a_heartbeat_renews_the_lease(database):
    lease = claim(database, submit(database), EXPIRED)
    assert heartbeat(database, replace(lease, seconds=600)) == "continue"
    assert expire(database) == []


def test_stage_changes_and_figures_become_events(database):
    job_id = submit(database)
    updates = [
        Progress("prepare", 0.0),
        Progress("prepare", 0.1),
        Progress("pretrain", 0.2, figures={"loss": 0.5}),
        Progress("pretrain", 0.3, seconds_left=7),
    ]
    heartbeat(database, claim(database, job_id), updates)

    job, events = read(database, job_id), all_of(database, EventRecord)[2:]
    assert (job.stage, job.fraction, job.seconds_left) == ("pretrain", 0.3, 7)
    assert [event.type for event in events] == ["stage", "stage", "figures"]
    assert events[-1].details["figures"] == {"loss": 0.5}


def test_the_third_crash_fails_the_job_with_its_cause(database):
    job_id = submit(database)
    finish(database, claim(database, job_id), Crashed(cause="first"))
    claim(database, job_id, EXPIRED)
    expire(database)
    assert read(database, job_id).status == "queued"

    crash = Crashed(cause=describe_error(OSError(5, "", "\0\udc80")))
    finish(database, claim(database, job_id), crash)
    job = read(database, job_id)
    assert (job.status, job.error["code"]) == ("failed", "crashed")
    assert "OSError: Input/output error" in job.error["detail"]


def test_the_time_of_all_attempts_counts_towards_the_limit(database):
    job_id = submit(database)
    for expected in ("continue", "time_up"):
        lease = claim(database, job_id, seconds=600, time_limit=700)
        with database.write() as session:
            session.get(JobRecord, job_id).lease_expires_at -= timedelta(seconds=400)
        assert heartbeat(database, lease) == expected
        finish(database, lease, Interrupted())


@pytest.mark.parametrize("outcome", [Interrupted(), Postponed(reason="A disk is full.")])
def test_handing_a_job_back_is_no_crash(database, outcome):
    job_id = submit(database)
    for _ in range(5):
        finish(database, claim(database, job_id), outcome)
    job = read(database, job_id)
    assert (job.status, job.attempt, job.crashes) == ("queued", 5, 0)


def test_bad_input_fails_the_job_at_once(database):
    job_id = submit(database)
    finish(database, claim(database, job_id), Refused(code="bad", detail="No.", field="label"))
    job = read(database, job_id)
    assert job.status == "failed"
    assert job.error == {"code": "bad", "detail": "No.", "field": "label", "hint": None}


def test_a_queued_job_is_cancelled_once(database):
    job_id = submit(database)
    cancel(database, job_id)
    cancel(database, job_id)
    assert statuses(database) == ["queued", "cancelled"]


@pytest.mark.parametrize("outcome", [Interrupted(), Crashed(cause="killed"), RESULTS])
def test_a_cancel_outranks_however_the_attempt_ends(database, outcome):
    job_id = submit(database)
    lease = claim(database, job_id)
    cancel(database, job_id)
    assert heartbeat(database, lease) == "cancel"
    assert not finish(database, lease, outcome)
    assert read(database, job_id).status == "cancelled"
    assert all_of(database, ModelRecord) == []


def test_a_cancel_outlives_a_dead_worker(database):
    job_id = submit(database)
    claim(database, job_id, EXPIRED)
    cancel(database, job_id)
    expire(database)
    assert read(database, job_id).status == "cancelled"


def test_a_finished_job_cannot_be_cancelled(database):
    job_id = submit(database)
    finish(database, claim(database, job_id), RESULTS)
    with pytest.raises(ConflictError, match="already succeeded"):
        cancel(database, job_id)
