from contextlib import closing
from datetime import UTC, datetime, timedelta

from fairhead_store.jobs.broker import QUEUE, Publisher, consumer_app
from fairhead_store.maintenance.sweeper import LeaseSweeper
from fairhead_store.settings import Settings
from tests.servers import Redis
from tests.store.jobs import EXPIRED, claim, read, submit


def take_messages(settings):
    with consumer_app(settings) as app, app.connection_for_read() as connection:
        queue = connection.SimpleQueue(QUEUE, no_ack=True)
        return [queue.get_nowait().payload[0][0] for _ in range(queue.qsize())]


def test_publishing_gives_up_on_a_broker_that_is_down_or_frozen(tmp_path, monkeypatch):
    monkeypatch.setattr("fairhead_store.jobs.broker._BACKOFF_SECONDS", 0)
    with Redis.running() as redis:
        settings = Settings(data_dir=tmp_path, broker_url=redis.url)
        with closing(Publisher(settings)) as publisher:
            with redis.down():
                assert not publisher.publish("job_1")
            with redis.frozen():
                assert not publisher.publish("job_2")
            assert publisher.publish("job_3")
        assert take_messages(settings) == ["job_3"]


def test_leases_expire_only_once_the_database_has_answered_for_a_whole_lease(database, monkeypatch):
    expired, held = submit(database), submit(database)
    claim(database, expired, EXPIRED)
    claim(database, held, seconds=3600)
    sweeper, start = LeaseSweeper(database, lease_seconds=30), datetime.now(UTC)

    def statuses_after(*seconds):
        for second in seconds:
            moment = start + timedelta(seconds=second)
            monkeypatch.setattr(
                "fairhead_store.maintenance.sweeper.now", lambda _, moment=moment: moment
            )
            sweeper.sweep()
        return [read(database, job_id).status for job_id in (expired, held)]

    assert statuses_after(0, 10, 20, 100, 110, 120, 129) == ["running", "running"]
    assert statuses_after(130) == ["queued", "running"]
