"""Deliveries to a receiver on loopback. Every name is looked up by a fake resolver."""

import pytest
from standardwebhooks import Webhook

from fairhead.common.errors import InputError
from fairhead_store.database.tables import DeliveryRecord, JobRecord
from fairhead_store.jobs import transitions
from fairhead_store.settings import Settings
from fairhead_store.webhooks import outbox
from fairhead_store.webhooks.sending import deliver_due
from fairhead_store.webhooks.targets import allowed_addresses, allowed_url
from tests.processes import wait_until
from tests.receiver import receiving
from tests.store.jobs import RESULTS, claim, submit

HOSTS = ["ci.example", "*.teams.example", "lab.example:8443", "[::1]:*"]


@pytest.mark.parametrize(
    "url",
    [
        "https://ci.example/a?b",
        "HTTP://CI.example:80",
        "https://a.b.teams.example",
        "https://lab.example:8443",
        "http://[::1]:9",
    ],
)
def test_a_listed_host_is_allowed(url):
    assert allowed_url(url, HOSTS).host


@pytest.mark.parametrize(
    "url",
    [
        "https://ci.example:8443",
        "https://lab.example",
        "https://ci.example.other.example",
        "https://myci.example",
        "https://teams.example",
        "https://myteams.example",
        "https://other.example/#.teams.example",
        "https://ci.example@other.example",
        "https://me:secret@ci.example",
        "ftp://ci.example",
        "https://ci.example:99999",
        "ci.example",
        "",
    ],
)
def test_any_other_is_refused(url):
    with pytest.raises(InputError) as refusal:
        allowed_url(url, HOSTS)
    assert refusal.value.field == "webhook"


@pytest.mark.parametrize(
    ("address", "if_named", "under_wildcard"),
    [
        ("11.22.33.44", True, True),
        ("10.0.0.7", True, False),
        ("127.0.0.1", True, False),
        ("::ffff:127.0.0.1", True, False),
        ("64:ff9b::a00:7", True, False),
        ("169.254.1.1", False, False),
        ("::ffff:169.254.1.1", False, False),
        ("0.0.0.0", False, False),
    ],
)
def test_a_name_under_a_wildcard_must_be_public(address, if_named, under_wildcard):
    def is_allowed(url):
        return bool(allowed_addresses(allowed_url(url, HOSTS), HOSTS, lambda _host: [address]))

    assert is_allowed("https://ci.example") == if_named
    assert is_allowed("https://a.teams.example") == under_wildcard


@pytest.fixture
def receiver():
    with receiving() as receiver:
        yield receiver


@pytest.fixture
def job_id(database, receiver):
    job_id = submit(database)
    with database.write() as session:
        url = f"http://ci.teams.example:{receiver.server_port}/hook?team=a"
        session.get(JobRecord, job_id).resolved_spec = {"webhook": url}
    lease = claim(database, job_id)
    for _repeated in range(2):
        transitions.finish(database, lease, RESULTS)
    return job_id


def settle(database, job_id, hosts="ci.teams.example:*"):
    settings = Settings(webhook_hosts=hosts, webhook_retry_seconds=1e-6)

    def look():
        deliver_due(database, settings, lambda _host: ["127.0.0.1"])
        with database.read() as session:
            delivery = session.get(DeliveryRecord, job_id)
        return delivery.next_attempt_at is None and delivery

    return wait_until(look)


def test_it_is_signed_and_sent_until_it_is_taken_but_follows_no_redirect(
    database, receiver, job_id
):
    receiver.statuses += [500, 307]
    delivery = settle(database, job_id)

    assert (delivery.attempts, delivery.last_error) == (3, None)
    assert {path for path, _, _ in receiver.requests} == {"/hook?team=a"}
    assert len({headers["webhook-id"] for _, headers, _ in receiver.requests}) == 1
    _, headers, content = receiver.requests[-1]
    message = Webhook(outbox.secret_of(database, "default")).verify(content, headers)
    assert (message["type"], message["data"]["id"]) == ("job.succeeded", job_id)
    assert headers["Host"] == f"ci.teams.example:{receiver.server_port}"


@pytest.mark.parametrize(("status", "attempts"), [(410, 1), (500, 11)])
def test_it_is_given_up(database, receiver, job_id, status, attempts):
    receiver.statuses += [status] * 20
    delivery = settle(database, job_id)
    assert (len(receiver.requests), delivery.delivered_at) == (attempts, None)
    assert delivery.last_error == f"The receiver answered {status}."


@pytest.mark.parametrize("hosts", ["*.teams.example:*", "other.example"])
def test_the_guard_holds_when_it_is_sent_too(database, receiver, job_id, hosts):
    assert "may" in settle(database, job_id, hosts).last_error
    assert not receiver.requests


def test_a_message_whose_sender_dies_falls_due_again(database, receiver, job_id, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(outbox, "SENDING_SECONDS", 0.1)
        assert len(outbox.take_due(database)) == 1
    assert settle(database, job_id).delivered_at
