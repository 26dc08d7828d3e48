import hashlib
import socket
import threading
import zipfile
from contextlib import contextmanager, suppress
from decimal import Decimal

import pandas as pd
import pyarrow as pa
import pytest

from fairhead.data import options
from fairhead_client import Client, FairheadError, JobFailedError, WaitTimeoutError
from fairhead_client.arguments import ReadOptions
from fairhead_client.rows import as_rows
from tests.core.made_up import hiring, write_pictures
from tests.services import ENDLESS, QUICK, QUICK_METHOD
from tests.support import ROOT

SPEC = {
    "label": "hired",
    "sensitive": ["sex"],
    "backbone": {"name": "none"},
    "method": QUICK_METHOD,
}


@pytest.fixture(scope="module")
def client(api):
    with Client(api.url) as client:
        yield client


def test_a_frames_values_come_back_as_they_were_and_by_position(client):
    frame = hiring(1000).sample(frac=1, random_state=0)
    frame["hired"] = frame.hired.map({"yes": "=1+1", "no": "007"})
    frame["id"] = ["'=x", "NA", "-", *(f"{number:05}" for number in range(997))]
    spec = SPEC | {"positive": "=1+1", "id_column": "id"}

    shuffled, plain = (
        client.wait(client.create_job(client.upload(rows), **spec))
        for rows in (frame, frame.reset_index(drop=True))
    )
    predictions = client.predictions(shuffled)
    assert predictions["id"].to_pylist() == list(frame.id)
    assert set(predictions["prediction"].to_pylist()) == {"=1+1", "007"}
    assert predictions.equals(client.predictions(plain))


def test_a_stored_model_scores_and_is_audited_on_new_rows(client):
    job = client.wait(client.create_job(client.upload(hiring()), **SPEC))
    later = hiring(seed=1)
    dataset = client.upload(later[later.columns[::-1]].assign(extra=1))
    scored = client.wait(client.create_job(dataset, kind="predict", model=job.model))
    judged = {"label": "hired", "sensitive": ["sex"]}
    audited = client.wait(client.create_job(dataset, kind="audit", model=job.model, **judged))

    hits = client.predictions(scored)["prediction"].to_pandas() == later.hired
    assert client.report(audited).test.model.metrics["accuracy"].value == pytest.approx(hits.mean())
    assert (scored.model, audited.model) == (None, None)

    unlabelled = client.upload(later.drop(columns="hired"))
    spec = {"kind": "audit", "model": job.model, "sensitive": ["sex"]}
    counted = {group.key["sex"]: group.rows for group in client.dry_run(unlabelled, **spec).groups}
    assert counted == later.sex.value_counts().to_dict()
    metrics = client.report(client.wait(client.create_job(unlabelled, **spec))).test.model.metrics
    rates = (
        (client.predictions(scored)["prediction"].to_pandas() == "yes").groupby(later.sex).mean()
    )
    assert metrics["impact_ratio"].value == pytest.approx(rates.min() / rates.max())
    assert metrics["accuracy"].value is None
    assert "label" in metrics["accuracy"].reason


def test_reasons_and_ids_keep_their_names_and_types(client):
    frame = hiring(1000).rename(columns={"exam": "=exam"}).assign(reason_1=range(1000))
    frame.loc[:99, "hired"] = None
    dataset = client.upload(frame)
    job = client.wait(client.create_job(dataset, **SPEC, id_column="reason_1"))
    spec = {"kind": "predict", "model": job.model, "reasons": 4, "id_column": "reason_1"}
    scored = client.wait(client.create_job(dataset, **spec))

    fitted, explained = client.predictions(job), client.predictions(scored)
    assert fitted.column_names[-2:] == ["reason_1", "evaluated"]
    assert fitted["reason_1"].to_pylist() == explained["id_reason_1"].to_pylist() == [*range(1000)]
    assert set(explained["reason_1"].to_pylist()) == {"=exam", "club", "city", None}
    assert explained["reason_1_contribution"].type == explained["reason_4_contribution"].type
    assert explained["reason_1_contribution"].to_pandas().min() > 0
    assert scored.spec["favourable"] == "yes"


def test_an_image_model_is_refused_reasons_at_submission(client, tmp_path):
    model = client.import_model(ROOT / "tests" / "contract" / "format-1" / "images.zip")
    write_pictures(tmp_path / "pictures.zip", 8)
    dataset = client.upload(tmp_path / "pictures.zip")
    with pytest.raises(FairheadError, match="Reasons name a table's columns") as refusal:
        client.create_job(dataset, kind="predict", model=model.id, reasons=4)
    assert (refusal.value.status, refusal.value.field) == (422, "reasons")


def test_refusals_timeouts_and_cancels_are_typed(client, small_adult_path):
    dataset = client.upload(small_adult_path)
    with pytest.raises(FairheadError, match="Did you mean 'income'") as refusal:
        client.create_job(dataset, **QUICK | {"label": "incme"})
    assert (refusal.value.status, refusal.value.field) == (422, "label")

    job = client.create_job(dataset, **ENDLESS)
    with pytest.raises(WaitTimeoutError):
        client.wait(job, timeout=0.1)
    client.cancel(job)
    with pytest.raises(JobFailedError, match="cancelled"):
        client.wait(job)


@contextmanager
def losing_answers(api, losses):
    """A proxy that passes requests on, and hangs up in place of the first answers."""

    def relay(source, target, loses):
        with suppress(OSError), source, target:
            while (chunk := source.recv(2**16)) and not loses():
                target.sendall(chunk)
            target.shutdown(socket.SHUT_RDWR)

    def serve():
        with suppress(OSError):
            while caller := listener.accept()[0]:
                service = socket.create_connection((api.base_url.host, api.base_url.port))
                for ends in [
                    (caller, service, bool),
                    (service, caller, lambda: losses and losses.pop()),
                ]:
                    threading.Thread(target=relay, args=ends, daemon=True).start()

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=serve, daemon=True).start()
        yield f"http://127.0.0.1:{listener.getsockname()[1]}"


def test_a_lost_answer_creates_nothing_twice(api, client, small_adult_path):
    def counts():
        return pd.Series([len(list(client.datasets())), len(list(client.jobs()))])

    before, losses = counts(), [True, True]
    with losing_answers(api, losses) as url, Client(url) as unlucky:
        dataset = unlucky.upload(small_adult_path)
        losses += [True, True]
        job = unlucky.create_job(dataset, **QUICK)
        assert not losses
        losses.append(True)
        events = list(unlucky.events(job))

    assert list(counts() - before) == [1, 1]
    assert [event.id for event in events] == [event["id"] for event in api.events(job.id)]


def test_the_report_names_its_job_data_and_weights(client, small_adult_path, tmp_path):
    dataset = client.upload(small_adult_path)
    job = client.wait(client.create_job(dataset, **QUICK))
    provenance = client.report(job).as_dict()["provenance"]
    with zipfile.ZipFile(client.download(job, tmp_path / "model.zip")) as bundle:
        weights = hashlib.sha256(bundle.read("weights.safetensors")).hexdigest()

    assert provenance["job_id"] == job.id
    assert (provenance["model"]["id"], provenance["model"]["weights_sha256"]) == (
        job.model,
        weights,
    )
    named = provenance["datasets"][0]
    assert (named["id"], named["filename"], named["digest"]) == (
        dataset.id,
        "adult.csv",
        dataset.digest,
    )


@pytest.mark.parametrize(
    ("missing", "count"), [(-999, 1), ("-999,-998", 2), ([-999, -998], 2), (("-999", "1,5"), 1)]
)
def test_missing_takes_one_marker_or_several(client, tmp_path, missing, count):
    (tmp_path / "pay.csv").write_text("Pay\nsex,pay\nf,-999\nm,-998\nf,1\nm,5\nAll,6\n")
    dataset = client.upload(tmp_path / "pay.csv", skip_rows=1, skip_footer=1, missing=missing)
    assert (dataset.rows, dataset.columns[1].missing) == (4, count)


def test_the_client_knows_every_option_of_the_library():
    assert set(ReadOptions.__annotations__) == set(options.ReadOptions.model_fields)


def test_rows_in_any_form_are_predicted_as_a_job_predicts_them(client):
    frame = hiring(600)
    frame.loc[::7, "exam"], frame.loc[::5, "city"] = float("nan"), None
    naming = {"name": "hiring", "metadata": {"run": {"final": True}}}
    dataset = client.upload(frame)
    job = client.wait(client.create_job(dataset, **SPEC, **naming))
    [model] = client.models(**naming)
    assert (model.job, model.dataset, model.parent) == (job.id, dataset.id, None)

    expected, few = client.predictions(job)[:20], frame[:20]
    nullable = few.convert_dtypes().astype({"city": "category"})
    for rows in (few, nullable, pa.table(few), few.to_dict("list"), few.to_dict("records")):
        found = pd.DataFrame(client.predict(model, rows).predictions)
        assert list(found.prediction) == expected["prediction"].to_pylist()
        assert list(found.score) == pytest.approx(expected["score"].to_pylist(), abs=1e-5)

    [warning] = client.predict(job, few.assign(city="Atlantis")).warnings
    assert warning.code == "unseen_categories"
    with pytest.raises(FairheadError) as refusal:
        client.predict(model, few[:2].assign(club=[1, float("inf")]))
    assert refusal.value.field == "rows.1.club"


def test_numbers_are_sent_as_numbers_with_all_their_digits():
    cells = [Decimal("1.500"), Decimal(2**53 + 1), Decimal("NaN"), pa.scalar(0.1, pa.float32())]
    sent = [row["a"] for row in as_rows({"a": cells})]
    assert sent == [1.5, 2**53 + 1, None, 0.10000000149011612]


@pytest.mark.parametrize(
    ("rows", "code"),
    [
        ({"a": 1}, "unsupported_format"),
        ("rows.csv", "unsupported_format"),
        ({"a": [1, 2], "b": [1]}, "ragged_row"),
        (pd.DataFrame([[1, 2]], columns=["a", "a"]), "duplicate_column"),
    ],
)
def test_what_is_no_table_is_refused_before_it_is_sent(client, rows, code):
    with pytest.raises(FairheadError) as refusal:
        client.predict("mdl_0", rows)
    assert (refusal.value.code, refusal.value.status) == (code, None)
