"""Orphans, abandoned scratch and size caps."""

import os
import subprocess
import sys

from fairhead_store.blobs import paths
from fairhead_store.blobs.scratch import remove_abandoned_scratch
from fairhead_store.database import now
from fairhead_store.database.records import new_id
from fairhead_store.database.tables import ModelRecord
from fairhead_store.jobs.transitions import finish
from fairhead_store.maintenance.eviction import evict_caches
from fairhead_store.maintenance.orphans import collect_orphans
from tests.store.jobs import names, run, store_results, submit


def age_everything(blobs):
    for path in blobs.folder.rglob("*"):
        os.utime(path, (1, 1))


def test_only_old_orphans_are_collected(database, blobs, upload):
    job_id = run(database, blobs, upload(archive_of=True))
    imported = paths.imported_bundle_key(new_id("mdl"))
    with database.write() as session:
        fields = {"size_bytes": 0, "summary": {}, "created_at": now(session)}
        session.add(ModelRecord(id=new_id("mdl"), bundle_key=imported, **fields))
    for key in (imported, paths.export_key(imported, "model.onnx"), "not/ours"):
        blobs.write(key)
    lease, results = store_results(database, blobs, upload("rows of a running job"))
    wanted = names(blobs)

    [cached, _] = blobs.under(paths.CACHES)
    for key in (
        paths.table_key(new_id("ds")),
        paths.predictions_key(job_id, 2),
        paths.export_key(paths.bundle_key(job_id, 2), "model.onnx"),
        f"{paths.cache_prefix('default', ['erased'])}/features",
        f"{paths.prefix_of(cached.key)}/.draft",
    ):
        blobs.write(key)
    age_everything(blobs)
    blobs.write(paths.archive_key("ds_about_to_be_committed"))

    collect_orphans(database, blobs, paths.ROOTS)
    assert names(blobs) == sorted([*wanted, "archive"])
    assert blobs.exists("not/ours")
    assert finish(database, lease, results)


def test_another_databases_storage_is_left_alone(database, blobs):
    blobs.write(paths.OWNER, [b"another"])
    blobs.write(paths.table_key(new_id("ds")))
    collect_orphans(database, blobs, paths.ROOTS, grace_seconds=0)
    assert names(blobs) == ["table.parquet"]


def test_scratch_is_removed_once_its_process_is_dead(tmp_path):
    script = """
import pathlib, sys
from fairhead_store.blobs.scratch import scratch_folder
with scratch_folder(pathlib.Path(sys.argv[1])) as folder:
    (folder / "rows").touch()
    print(flush=True)
    input()
"""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", script, tmp_path], **pipes) as process:
        process.stdout.readline()
        remove_abandoned_scratch(tmp_path)
        assert list(tmp_path.glob("*/rows"))
        process.kill()
    remove_abandoned_scratch(tmp_path)
    assert list(tmp_path.iterdir()) == []


def test_caches_go_by_last_use_within_their_project_unless_a_job_is_live(database, blobs, upload):
    datasets = {name: upload(name) for name in ("live", "reused", "old", "new")}
    datasets["theirs"] = upload("theirs", project="theirs")
    prefixes = {name: paths.cache_prefix(d.project, [d.digest]) for name, d in datasets.items()}
    for second, (name, dataset) in enumerate(datasets.items()):
        run(database, blobs, dataset, cached=b"x" * 100)
        os.utime(blobs.fetch(f"{prefixes[name]}/features"), (second, second))
    submit(database, datasets["live"])
    with blobs.cache(prefixes["reused"]):
        pass

    def kept_under(max_bytes):
        evict_caches(database, blobs, max_bytes)
        return [name for name, prefix in prefixes.items() if list(blobs.under(prefix))]

    assert kept_under(400) == list(datasets)
    assert kept_under(399) == ["live", "reused", "new", "theirs"]
    assert kept_under(200) == ["live", "reused", "theirs"]
    assert kept_under(0) == ["live"]
