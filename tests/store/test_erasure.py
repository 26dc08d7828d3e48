import pytest

from fairhead_store.blobs import paths
from fairhead_store.database.tables import Erasure, EventRecord, JobRecord, ModelRecord
from fairhead_store.errors import ConflictError, NotFoundError, StorageUnavailableError
from fairhead_store.jobs import scheduling
from fairhead_store.jobs.outcomes import Crashed
from fairhead_store.jobs.transitions import cancel, finish
from fairhead_store.maintenance.erasure import (
    erase_dataset,
    erase_job,
    erase_model,
    finish_erasures,
)
from tests.store.jobs import all_of, names, read, run, store_results, submit


def test_a_dataset_takes_its_features_and_predictions(database, blobs, upload):
    dataset = upload()
    job_id = run(database, blobs, dataset)
    erase_dataset(database, blobs, dataset.id)

    job = read(database, job_id)
    assert names(blobs) == ["bundle.zip"]
    assert (job.predictions_key, job.report) == (None, {"version": 1})


def test_so_does_a_dataset_used_only_for_testing(database, blobs, upload):
    main, test = upload(), upload("other rows")
    run(database, blobs, main, test)
    erase_dataset(database, blobs, test.id)
    assert names(blobs) == ["bundle.zip", "table.parquet"]


def test_a_cache_stays_until_the_projects_last_copy_goes(database, blobs, upload):
    first, copy, theirs = upload(), upload(), upload(project="theirs")
    for dataset in (first, theirs):
        run(database, blobs, dataset)

    def projects_with_a_cache():
        return sorted(paths.cache_sources(blob.key)[0] for blob in blobs.under(paths.CACHES))

    erase_dataset(database, blobs, first.id)
    assert projects_with_a_cache() == ["default", "theirs"]
    erase_dataset(database, blobs, copy.id)
    assert projects_with_a_cache() == ["theirs"]


def test_a_shared_archive_stays_until_its_last_dataset_goes(database, blobs, upload):
    first = upload(archive_of=True)
    relabelled = upload("new labels", archive_of=first)
    run(database, blobs, first)

    erase_dataset(database, blobs, first.id)
    assert names(blobs) == ["archive", "bundle.zip", "features", "table.parquet"]
    assert not blobs.exists(first.table_key)
    erase_dataset(database, blobs, relabelled.id)
    assert names(blobs) == ["bundle.zip"]


@pytest.mark.parametrize("error", [StorageUnavailableError(), PermissionError()])
def test_an_erasure_that_fails_is_finished_later(database, blobs, upload, monkeypatch, error):
    def fail(_key):
        raise error

    dataset = upload()
    run(database, blobs, dataset)
    with monkeypatch.context() as patch:
        patch.setattr(blobs, "delete", fail)
        erase_dataset(database, blobs, dataset.id)
    assert "table.parquet" in names(blobs)

    finish_erasures(database, blobs)
    assert (names(blobs), all_of(database, Erasure)) == (["bundle.zip"], [])


def test_what_an_attempt_stored_in_vain_is_erased(database, blobs, upload):
    lease, results = store_results(database, blobs, upload())
    finish(database, lease, Crashed(cause="Its lease expired."))
    finish_erasures(database, blobs)
    assert names(blobs) == ["features", "table.parquet"]

    blobs.write(results.predictions_key)
    assert not finish(database, lease, results)
    finish_erasures(database, blobs)
    assert names(blobs) == ["features", "table.parquet"]


def test_what_a_live_job_uses_is_kept(database, blobs, upload):
    dataset = upload()
    run(database, blobs, dataset)
    [model] = all_of(database, ModelRecord)
    job_id = submit(database, dataset, model)
    erasures = [(erase_dataset, dataset.id), (erase_model, model.id), (erase_job, job_id)]
    for erase, record_id in erasures:
        with pytest.raises(ConflictError):
            erase(database, blobs, record_id)

    cancel(database, job_id)
    for erase, record_id in erasures:
        erase(database, blobs, record_id)
    assert all_of(database, ModelRecord) == []


def test_a_dataset_erased_during_planning_gets_no_job(database, blobs, upload):
    dataset = upload()
    erase_dataset(database, blobs, dataset.id)
    with pytest.raises(NotFoundError):
        scheduling.submit(
            database, submitted_spec={}, resolved_spec={}, warnings=[], inputs=[dataset]
        )
    assert all_of(database, JobRecord) == []


def test_a_model_outlives_its_job(database, blobs, upload):
    erase_job(database, blobs, run(database, blobs, upload()))
    assert names(blobs) == ["bundle.zip", "features", "table.parquet"]
    assert (len(all_of(database, ModelRecord)), all_of(database, EventRecord)) == (1, [])


def test_a_job_outlives_its_model_which_takes_its_exports(database, blobs, upload):
    job_id = run(database, blobs, upload())
    blobs.write(paths.export_key(paths.bundle_key(job_id, 1), "model.onnx"))
    erase_model(database, blobs, read(database, job_id).model_id)
    assert names(blobs) == ["features", "predictions.csv", "table.parquet"]
    assert read(database, job_id).model_id is None
