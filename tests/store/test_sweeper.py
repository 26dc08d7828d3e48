from contextlib import closing

import pytest
from sqlalchemy import update

from fairhead_migrations import upgrade
from fairhead_store.broker import QUEUE, consumer_app
from fairhead_store.database import Database, now
from fairhead_store.publisher import Publisher, mark_messages_lost
from fairhead_store.settings import Settings
from fairhead_store.sweeper import Sweeper
from fairhead_store.tables import JobRecord
from tests.servers import Postgres, Redis
from tests.store.jobs import EXPIRED, claim, read, submit


@pytest.fixture
def settings(tmp_path):
    return Settings(data_dir=tmp_path, broker_url="", republish_seconds=1000)


@pytest.fixture
def publisher(settings, database):
    with closing(Publisher(settings, database)) as publisher:
        yield publisher


def take_messages(settings):
    with consumer_app(settings) as app, app.connection_for_read() as connection:
        queue = connection.SimpleQueue(QUEUE, no_ack=True)
        return [queue.get_nowait().payload[0][0] for _ in range(queue.qsize())]


def test_queued_jobs_are_published_once_and_in_order(settings, database, publisher):
    first, running, last = (submit(database) for _ in range(3))
    claim(database, running)
    publisher.publish_due()
    publisher.publish_due()
    assert take_messages(settings) == [first, last]

    mark_messages_lost(database)
    publisher.publish_due()
    assert take_messages(settings) == [first, last]


def test_repeats_back_off_up_to_a_limit(database, publisher):
    job_id = submit(database)
    delays = []
    for _ in range(7):
        with database.write() as session:
            moment = now(session)
            session.execute(update(JobRecord).values(publish_at=moment))
        publisher.publish_due()
        delays.append(round((read(database, job_id).publish_at - moment).total_seconds() / 1000))
    assert delays == [1, 2, 4, 8, 16, 32, 32]


def test_a_job_stays_due_while_the_broker_is_down_or_frozen(tmp_path, database):
    job_id = submit(database)
    with Redis.running() as redis:
        settings = Settings(data_dir=tmp_path, broker_url=redis.url)
        with closing(Publisher(settings, database)) as publisher:
            with redis.down():
                assert not publisher.publish(read(database, job_id))
            redis.program.suspend()
            assert not publisher.publish(read(database, job_id))
            redis.program.resume()
            publisher.publish_due()
        assert take_messages(settings) == [job_id]


def test_a_sweep_requeues_only_expired_leases(database, publisher):
    expired, held = submit(database), submit(database)
    claim(database, expired, EXPIRED)
    claim(database, held)
    Sweeper(database, publisher, grace_seconds=0).sweep()
    assert [read(database, job_id).status for job_id in (expired, held)] == ["queued", "running"]


def test_leases_get_a_grace_period_after_an_outage(settings, monkeypatch):
    clock = [0]
    monkeypatch.setattr("fairhead_store.sweeper.monotonic", lambda: clock[0])
    with Postgres.running() as postgres, closing(Database(postgres.new_database())) as database:
        upgrade(database)
        job_id = submit(database)
        claim(database, job_id, EXPIRED)
        sweeper = Sweeper(database, Publisher(settings, database), grace_seconds=30)
        clock[0] = 100
        with postgres.down():
            sweeper.sweep()

        for clock[0], status in ((129, "running"), (130, "queued")):
            sweeper.sweep()
            assert read(database, job_id).status == status
