import pytest

from fairhead_store import keys
from fairhead_store.datasets import store_dataset
from fairhead_store.erasure import erase_dataset, erase_job, erase_model
from fairhead_store.outcomes import StoredModel, Succeeded
from fairhead_store.records import ConflictError, NotFoundError
from fairhead_store.tables import EventRecord, JobRecord, ModelRecord
from fairhead_store.transitions import cancel, finish
from tests.store.jobs import all_of, claim, read, submit


@pytest.fixture
def upload(database, blobs):
    def upload(text="a,b\n1,2\n"):
        with blobs.scratch() as folder:
            (folder / "upload").write_text(text)
            return store_dataset(database, blobs, folder / "upload", "rows.csv")

    return upload


@pytest.fixture
def run(database, blobs):
    def run(*datasets):
        job_id = submit(database, *datasets)
        predictions, bundle = keys.predictions_key(job_id, 1), keys.bundle_key(job_id, 1)
        with blobs.scratch() as folder:
            for key in (predictions, bundle):
                (folder / "file").touch()
                blobs.put(key, folder / "file")
        (blobs.cache_folder(dataset.digest for dataset in datasets) / "features").touch()
        model = StoredModel(bundle_key=bundle, size_bytes=0, summary={})
        results = Succeeded(report={"version": 1}, predictions_key=predictions, model=model)
        finish(database, claim(database, job_id), results)
        return job_id

    return run


@pytest.fixture
def stored_files(tmp_path):
    return lambda: sorted(path.name for path in tmp_path.rglob("*") if path.is_file())


def test_a_dataset_takes_its_features_and_predictions(database, blobs, upload, run, stored_files):
    dataset = upload()
    job_id = run(dataset)
    erase_dataset(database, blobs, dataset.id)

    job = read(database, job_id)
    assert stored_files() == ["bundle.zip"]
    assert (job.predictions_key, job.report) == (None, {"version": 1})


def test_so_does_a_dataset_used_only_for_testing(database, blobs, upload, run, stored_files):
    main, test = upload(), upload("a,b\n3,4\n")
    run(main, test)
    erase_dataset(database, blobs, test.id)
    assert stored_files() == ["bundle.zip", "table.parquet"]


def test_a_cache_stays_until_the_last_copy_goes(database, blobs, upload, run, stored_files):
    first, copy = upload(), upload()
    run(first)
    erase_dataset(database, blobs, first.id)
    assert "features" in stored_files()
    erase_dataset(database, blobs, copy.id)
    assert "features" not in stored_files()


def test_what_a_live_job_uses_is_kept(database, blobs, upload, run):
    dataset = upload()
    run(dataset)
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
        submit(database, dataset)
    assert all_of(database, JobRecord) == []


def test_a_model_outlives_its_job(database, blobs, upload, run, stored_files):
    erase_job(database, blobs, run(upload()))
    assert stored_files() == ["bundle.zip", "features", "table.parquet"]
    assert (len(all_of(database, ModelRecord)), all_of(database, EventRecord)) == (1, [])


def test_a_job_outlives_its_model(database, blobs, upload, run, stored_files):
    job_id = run(upload())
    erase_model(database, blobs, read(database, job_id).model_id)
    assert "bundle.zip" not in stored_files()
    assert read(database, job_id).model_id is None
