from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime

import pytest
from sqlalchemy import update

from fairhead.common.errors import UnreachableError
from fairhead_store.database.records import load
from fairhead_store.database.tables import JobRecord, WorkerRecord
from fairhead_store.jobs.outcomes import Postponed
from fairhead_store.jobs.scheduling import claim_next, startable_jobs
from fairhead_store.jobs.transitions import MAX_POSTPONEMENTS, cancel, finish
from fairhead_store.jobs.workers import QueueDiagnosis, announce, withdraw
from fairhead_store.settings import Settings
from fairhead_worker.protocol import outcome_of
from tests.store.jobs import EXPIRED, RESULTS, read, submit

SETTINGS = Settings(projects={"small": {"max_running_jobs": 2}})


def take(database, queue="cpu", settings=SETTINGS):
    return claim_next(database, settings, worker="tester", queue=queue)


def take_all(database, queue="cpu"):
    return [lease.job_id for lease in iter(lambda: take(database, queue), None)]


def test_jobs_start_by_priority_and_then_by_age(database):
    jobs = [submit(database, priority=priority) for priority in (0, -5, 7, 0, 7, 100)]
    cancel(database, jobs[5])
    assert take_all(database) == [jobs[index] for index in (2, 4, 0, 3, 1)]


def test_a_worker_takes_its_own_queue_and_the_common_one(database):
    gpu, cpu, either = (submit(database, queue=queue) for queue in ("gpu", "cpu", "any"))
    assert take_all(database, "gpu") == [gpu, either]
    assert take_all(database, "cpu") == [cpu]


def test_many_workers_keep_to_a_projects_limit_and_serve_the_others(database):
    small = [submit(database, project="small", priority=9) for _ in range(12)]
    others = [submit(database) for _ in range(6)]
    with ThreadPoolExecutor(8) as pool:
        taken = [job for jobs in pool.map(take_all, [database] * 8) for job in jobs]
    assert len(taken) == len(set(taken))
    assert (len(set(taken) & set(small)), set(taken) - set(small)) == (2, set(others))


def test_only_jobs_that_a_new_worker_could_start_count_as_startable(database):
    submit(database)
    finish(database, take(database), Postponed(reason="The storage is not answering."))
    with database.write() as session:
        session.execute(update(JobRecord).values(available_at=datetime(2999, 1, 1, tzinfo=UTC)))
    for _ in range(5):
        submit(database, project="small")
    take(database)
    for _ in range(3):
        submit(database, queue="gpu")

    with database.read() as session:
        assert startable_jobs(session, SETTINGS) == {"any": 1, "gpu": 3}
    assert (len(take_all(database, "cpu")), len(take_all(database, "gpu"))) == (1, 3)


def test_a_finished_job_makes_room_for_the_next(database):
    jobs = [submit(database, project="small") for _ in range(3)]
    first, _, none = (take(database) for _ in jobs)
    finish(database, first, RESULTS)
    assert (none, take_all(database)) == (None, jobs[2:])


def test_a_postponed_job_lets_others_pass(database):
    postponed, other = submit(database, priority=1), submit(database)
    lease = take(database)
    with database.write() as session:
        session.get(JobRecord, postponed).postponements = 20
    finish(database, lease, Postponed(reason="A disk is full."))
    assert take_all(database) == [other]


@pytest.mark.parametrize(("asked", "given"), [(None, 60), (5, 5), (90, 90), (1000, 100)])
def test_the_time_limit_is_the_jobs_within_the_operators(database, asked, given):
    submit(database, time_limit_seconds=asked)
    settings = Settings(default_time_limit_seconds=60, max_time_limit_seconds=100)
    assert take(database, settings=settings).time_limit == given


def test_a_queued_job_says_why_it_waits(database):
    def reason(job_id):
        with database.read() as session:
            notice = QueueDiagnosis(session, SETTINGS).why_waiting(read(database, job_id))
        return notice and notice.code

    def add_worker(queue, seconds):
        record = WorkerRecord(id=queue, host="", version="", queue=queue, device={})
        announce(database, record, seconds)

    jobs = [submit(database, project="small") for _ in range(3)]
    on_gpu = submit(database, queue="gpu")
    assert reason(jobs[0]) == "no_worker"

    add_worker("cpu", 600)
    add_worker("gpu", EXPIRED)
    assert [reason(jobs[0]), reason(on_gpu)] == [None, "no_worker"]

    lease, _ = take(database), take(database)
    assert [reason(job_id) for job_id in jobs] == [None, None, "running_limit"]
    finish(database, lease, Postponed(reason="A disk is full."))
    assert [reason(job_id) for job_id in jobs] == ["retrying", None, None]

    withdraw(database, "cpu")
    assert reason(jobs[0]) == "no_worker"


def test_a_job_waits_for_the_hub_for_a_while_and_for_the_storage_for_good(database):
    unreachable = outcome_of(UnreachableError("hub_unreachable", "The hub is down."))
    for outcome, status in (
        (unreachable, "failed"),
        (Postponed(reason="A disk is full."), "queued"),
    ):
        job_id = submit(database)
        for _ in range(MAX_POSTPONEMENTS + 1):
            with database.write() as session:
                job = session.get(JobRecord, job_id)
                job.available_at = job.created_at
            finish(database, take(database), outcome)
        job = load(database, JobRecord, job_id)
        assert (job.status, job.crashes) == (status, 0)
        assert status == "queued" or job.error["code"] == "hub_unreachable"
