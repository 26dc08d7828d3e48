"""A real Redis that speaks only TLS."""

from contextlib import closing

import pytest
from kombu import pools
from kombu.exceptions import OperationalError
from pydantic import ValidationError

from fairhead_store.jobs.broker import QUEUE, Publisher, consumer_app
from fairhead_store.settings import Settings
from tests.certificates import Authority
from tests.servers import TlsRedis


@pytest.fixture(scope="module")
def redis(authority):
    with TlsRedis.running(authority.issue()) as server:
        yield server


def publish(settings):
    pools.reset()  # A process shares its connections to a server, whatever their TLS settings.
    with closing(Publisher(settings)) as publisher:
        return publisher.publish("job_1")


def receive(settings):
    with consumer_app(settings) as app, app.connection_for_read() as connection:
        connection.ensure_connection(max_retries=0)
        return connection.default_channel.basic_get(QUEUE, no_ack=True).payload[0]


def assert_refused(settings, caplog):
    assert not publish(settings)
    assert "certificate verify failed" in caplog.text
    with pytest.raises(OperationalError, match="certificate verify failed"):
        receive(settings)


@pytest.mark.parametrize("query", ["", "?ssl_check_hostname=true"])
def test_a_certificate_from_the_named_authority_is_accepted(redis, authority, query):
    settings = Settings(broker_url=redis.url + query, broker_ca_file=authority.file)
    assert publish(settings)
    assert receive(settings) == ["job_1"]


def test_an_unknown_authority_is_refused_by_default(redis, caplog):
    assert_refused(Settings(broker_url=redis.url), caplog)


def test_so_is_another_than_the_named_one(redis, tmp_path, caplog):
    assert_refused(Settings(broker_url=redis.url, broker_ca_file=Authority(tmp_path).file), caplog)


def test_so_is_a_certificate_for_another_host(authority, caplog):
    with TlsRedis.running(authority.issue("DNS:other.example")) as redis:
        assert_refused(Settings(broker_url=redis.url, broker_ca_file=authority.file), caplog)


def test_the_urls_own_options_hold(redis, authority):
    for query in ("ssl_cert_reqs=none", f"ssl_ca_certs={authority.file}"):
        settings = Settings(broker_url=f"{redis.url}?{query}")
        assert publish(settings)
        assert receive(settings) == ["job_1"]


@pytest.mark.parametrize(
    ("url", "file", "fault"),
    [
        ("rediss://127.0.0.1?ssl_cert_reqs=require", None, "must be required"),
        ("redis://127.0.0.1", __file__, "starts with rediss"),
        ("rediss://127.0.0.1", "/no/such.crt", "not point to a file"),
    ],
)
def test_a_slip_cannot_turn_the_check_off(url, file, fault):
    with pytest.raises(ValidationError, match=fault):
        Settings(broker_url=url, broker_ca_file=file)
