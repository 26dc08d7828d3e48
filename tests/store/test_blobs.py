"""A folder and a real S3 server."""

import os
import random

import pytest

from fairhead.common.cache import writing
from fairhead.common.errors import InputError
from fairhead_store.blobs import open_blobs, paths
from fairhead_store.blobs.source_urls import open_source
from fairhead_store.errors import StorageUnavailableError
from fairhead_store.maintenance.erasure import erase_dataset
from fairhead_store.maintenance.sweeper import clean_local_disk
from fairhead_store.settings import Settings
from tests.processes import free_port, wait_until
from tests.store.jobs import names, run, store_rows, submit


@pytest.fixture
def machines(s3, tmp_path):
    url = s3.new_url()
    return [open_blobs(Settings(storage_url=url, data_dir=tmp_path / name)) for name in "ab"]


@pytest.fixture(params=["folder", "bucket"])
def either(request, blobs):
    return [blobs, blobs] if request.param == "folder" else request.getfixturevalue("machines")


@pytest.mark.parametrize("size", [0, 20 * 2**20 + 1])
def test_what_one_machine_puts_another_reads(either, size):
    (here, there), content = either, random.Random(0).randbytes(size)
    here.write("models/a/b", [content])
    here.write("models/ab/c")
    there.check()

    download = there.stream("models/a/b")
    assert (download.size, b"".join(download.chunks) == content) == (size, True)
    assert there.fetch("models/a/b").read_bytes() == content
    assert [(blob.key, blob.size) for blob in there.under("models/a")] == [("models/a/b", size)]

    for _ in range(2):
        there.delete("models/a/b")
    assert (here.exists("models/a/b"), here.exists("models/ab/c")) == (False, True)
    for read in (there.fetch, there.stream):
        with pytest.raises(FileNotFoundError):
            read("models/a/b")


@pytest.mark.parametrize("fault", ["no server", "wrong secret"])
def test_an_outage_is_an_error_of_its_own_with_no_secret(s3, tmp_path, monkeypatch, fault):
    if fault == "no server":
        monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{free_port()}")
    else:
        monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "test-wrong")
    blobs = open_blobs(Settings(storage_url=s3.new_url(), data_dir=tmp_path))
    for call in (blobs.write, blobs.fetch, blobs.erase):
        with pytest.raises(StorageUnavailableError) as caught:
            call("models/a")
        assert "test-" not in str(caught.value)


def test_a_cache_follows_its_job_from_machine_to_machine(machines):
    def save(path, content):
        with writing(path) as draft:
            draft.write_text(content)

    prefix = paths.cache_prefix("default", ["digest"])
    for turn, blobs in enumerate([*machines, *machines]):
        with blobs.cache(prefix) as cache:
            checkpoint = cache.path("checkpoint.safetensors")
            assert turn == (int(checkpoint.read_text()) if checkpoint.exists() else 0)
            save(checkpoint, str(turn + 1))

    with machines[0].cache(prefix) as cache:
        save(cache.path("pixels.npy"), "large")
        save(features := cache.path("features.npy"), "features")
        cache.path("checkpoint.safetensors").unlink()
        wait_until(lambda: names(machines[1]) == [features.name, "used"])
    with machines[1].cache(prefix) as cache:
        assert [cache.entry(name).read_text() for name in cache.names("feat")] == ["features"]


def test_an_erased_dataset_leaves_every_machine(database, machines):
    here, there = machines
    dataset = store_rows(database, there, "rows")
    run(database, there, dataset)
    clean_local_disk(Settings(), database, there)
    assert len(names(there.copies)) == 4

    erase_dataset(database, here, dataset.id)
    clean_local_disk(Settings(), database, there)
    assert names(there) == names(there.copies) == ["bundle.zip"]


def test_copies_keep_to_their_cap_but_for_those_in_use(database, machines):
    blobs = machines[0]
    live, old, fetched = (store_rows(database, blobs, text) for text in "abc")
    for dataset in (live, old, fetched):
        os.utime(blobs.fetch(dataset.table_key), (1, 1))
    submit(database, live)
    blobs.fetch(fetched.table_key)

    clean_local_disk(Settings(max_copies_bytes=0), database, blobs)
    assert [blobs.copies.exists(d.table_key) for d in (live, old, fetched)] == [True, False, True]
    assert blobs.fetch(old.table_key).read_text() == "b"


@pytest.mark.parametrize("scheme", ["file", "s3"])
def test_outside_files_come_only_from_allowed_prefixes(s3, tmp_path, scheme):
    root = s3.new_url() if scheme == "s3" else (tmp_path / "lake").as_uri()
    lake = open_blobs(Settings(storage_url=root, data_dir=tmp_path))
    for key in ("open/my rows.csv", "open-not/rows.csv"):
        lake.write(key, [b"a,b\n"])
    if scheme == "file":
        (tmp_path / "lake/open/link").symlink_to(tmp_path / "lake/open-not")

    def fetch(path):
        try:
            name, download = open_source(f"{root}/{path}", allowed=[f"{root}/open"])
            return name, download.size, b"".join(download.chunks)
        except InputError as error:
            return error.code

    assert fetch("open/my rows.csv") == ("my rows.csv", 4, b"a,b\n")
    assert fetch("open/none.csv") == "source_not_found"
    for path in ("open-not/rows.csv", "open/../open-not/rows.csv", "open/\0"):
        assert fetch(path) == "source_not_allowed"
    for path in ("open/link/rows.csv", "open/%2e%2e/open-not/rows.csv"):
        assert fetch(path) == ("source_not_allowed" if scheme == "file" else "source_not_found")
