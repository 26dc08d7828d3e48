"""A real S3 server, behind a bad link or behind TLS."""

import io
import json
import random
import time
from datetime import timedelta
from itertools import repeat

import pytest

from fairhead.common.errors import InputError
from fairhead_store.blobs import s3_client
from fairhead_store.blobs.aws_settings import read_aws_settings
from fairhead_store.blobs.s3_client import Bucket
from fairhead_store.blobs.source_urls import open_source
from fairhead_store.errors import StorageUnavailableError
from tests.servers import TlsProxy
from tests.store.bad_link import BadLink

MIB = 2**20
CONTENT = random.Random(0).randbytes(20 * MIB)


def put(url, content, key="file"):
    Bucket(url).upload(key, io.BytesIO(content), len(content))


def get(url):
    return b"".join(Bucket(url).download("file").chunks)


@pytest.fixture
def url(s3):
    return s3.new_url()


@pytest.fixture
def link(s3, monkeypatch):
    with BadLink.to(s3.port) as link:
        monkeypatch.setenv("AWS_ENDPOINT_URL", link.url)
        yield link


def test_a_part_may_take_longer_than_the_read_timeout(url, link, monkeypatch):
    put(url, CONTENT, "first")  # A new SeaweedFS holds its first large upload for 15 s.
    link.upload_bytes_per_second = 8 * MIB
    with monkeypatch.context() as patch:
        patch.setattr(s3_client, "_SILENCE", timedelta(seconds=1))
        started = time.monotonic()
        put(url, CONTENT)
        assert time.monotonic() - started > 2
    assert get(url) == CONTENT


def test_an_upload_to_a_frozen_server_still_ends(s3, url, monkeypatch):
    monkeypatch.setattr(s3_client, "_SILENCE", timedelta(seconds=0.2))
    with s3.frozen(), pytest.raises(StorageUnavailableError):
        put(url, CONTENT[: 3 * MIB])


def test_being_told_to_slow_down_is_no_outage(url, link):
    link.own_answers = iter([503, 429, 503])
    put(url, b"rows")
    assert get(url) == b"rows"


def test_a_download_resumes_after_any_number_of_breaks(url, link):
    put(url, CONTENT)
    link.break_after_bytes = 2 * MIB
    assert get(url) == CONTENT
    assert sum(b"range: bytes=" in request for request in link.requests) >= 9


def test_a_download_never_joins_two_versions_of_a_file(url, link):
    put(url, CONTENT)
    link.break_after_bytes = 2 * MIB
    chunks = Bucket(url).download("file").chunks
    put(url, CONTENT[::-1])
    with pytest.raises(StorageUnavailableError):
        list(chunks)


def test_a_download_that_gets_no_further_is_an_outage(url, link, monkeypatch):
    put(url, CONTENT[:MIB])
    monkeypatch.setattr(s3_client, "_SILENCE", timedelta(seconds=1))
    link.break_after_bytes = 2000
    with pytest.raises(StorageUnavailableError):
        get(url)


@pytest.mark.parametrize(
    ("status", "cause"), [(403, "does not let"), (301, "another region"), (400, "another region")]
)
def test_a_source_that_refuses_is_no_outage(url, link, status, cause):
    link.own_answers = repeat(status)
    with pytest.raises(InputError, match=cause) as caught:
        open_source(f"{url}/file", allowed=[url])
    assert (caught.value.code, caught.value.field) == ("source_refused", "url")


def test_a_source_that_is_down_is_an_outage_whatever_its_name(url, link, monkeypatch):
    monkeypatch.setattr(s3_client, "_SILENCE", timedelta(seconds=0.5))
    link.own_answers = repeat(500)
    with pytest.raises(StorageUnavailableError):
        open_source(f"{url}/status code: 403", allowed=[url])


def test_a_private_authority_is_trusted_only_when_named(s3, url, authority, monkeypatch):
    put(url, b"rows")
    with TlsProxy.running(authority.issue(), s3.port) as proxy:
        monkeypatch.setenv("AWS_ENDPOINT_URL", proxy.url)
        with monkeypatch.context() as patch:
            patch.setattr(s3_client, "_SILENCE", timedelta(seconds=0.5))
            with pytest.raises(StorageUnavailableError):
                get(url)
        monkeypatch.setenv("AWS_CA_BUNDLE", authority.file)
        assert get(url) == b"rows"


@pytest.fixture
def profiles(s3, link, tmp_path, monkeypatch):
    """With no keys in the environment. Its endpoint stays, so that no fault can lead to AWS."""
    keys = {"Version": 1, "AccessKeyId": s3.KEY, "SecretAccessKey": s3.SECRET}
    (tmp_path / "keys.json").write_text(json.dumps(keys))
    (tmp_path / "config").write_text(f"""
[profile keys]
region = eu-north-1
aws_access_key_id = {s3.KEY}
aws_secret_access_key = {s3.SECRET}
[profile program]
credential_process = cat {tmp_path}/keys.json
[profile failing]
credential_process = false
[profile empty]
region = eu-north-1
[profile endpoint]
endpoint_url = http://127.0.0.1:1
credential_process = cat {tmp_path}/keys.json
[profile service]
services = ours
credential_process = cat {tmp_path}/keys.json
[services ours]
s3 =
  endpoint_url = http://127.0.0.1:2
""")
    monkeypatch.setenv("AWS_CONFIG_FILE", str(tmp_path / "config"))
    monkeypatch.delenv("AWS_ACCESS_KEY_ID")
    monkeypatch.delenv("AWS_SECRET_ACCESS_KEY")
    return lambda name: monkeypatch.setenv("AWS_PROFILE", name)


@pytest.mark.parametrize(("name", "region"), [("keys", b"eu-north-1"), ("program", b"us-east-1")])
def test_a_profile_gives_its_credentials_and_its_region(url, link, profiles, name, region):
    profiles(name)
    put(url, b"rows")
    assert get(url) == b"rows"
    assert b"/%s/s3/aws4_request" % region in link.requests[0]


@pytest.mark.parametrize(("name", "port"), [("endpoint", 1), ("service", 2)])
def test_a_profile_gives_its_endpoint_unless_a_variable_does(profiles, monkeypatch, name, port):
    profiles(name)
    assert "endpoint" not in read_aws_settings().config
    monkeypatch.delenv("AWS_ENDPOINT_URL")
    assert read_aws_settings().config["endpoint"] == f"http://127.0.0.1:{port}"


@pytest.mark.parametrize("name", ["misspelt", "empty", "failing"])
def test_a_profile_that_cannot_be_used_is_named_and_nothing_else_is_tried(
    url, link, profiles, monkeypatch, name
):
    profiles(name)
    for variable in ("AWS_METADATA_ENDPOINT", "AWS_CONTAINER_CREDENTIALS_FULL_URI"):
        monkeypatch.setenv(variable, link.url)
    with pytest.raises(StorageUnavailableError, match=f"AWS_PROFILE is '{name}'"):
        get(url)
    assert link.requests == []
