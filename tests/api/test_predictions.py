"""Online prediction: that it agrees with a `predict` job, and what it refuses."""

import io
import json
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from zipfile import ZipFile

import numpy as np
import psutil
import pytest
from PIL import Image

import fairhead
from fairhead.bundle.importing.conversion import convert
from fairhead.bundle.importing.description import BoosterDescription, TransformerDescription
from fairhead.bundle.online import memory_needed
from fairhead.bundle.online_graph import write_graph
from fairhead.data.dataset import read_dataset
from fairhead.pipeline.run import run_job
from fairhead.planning.plan import Sources
from fairhead.spec import PredictSpec
from fairhead_store.admission import Admission
from fairhead_store.api_keys import create_key, revoke_key
from fairhead_store.blobs import open_blobs, paths
from fairhead_store.database import Database
from fairhead_store.database.records import new_id
from fairhead_store.database.tables import ModelRecord
from fairhead_store.models import online_graph_key, summary_of
from fairhead_store.settings import Settings
from tests import boosters, checkpoints
from tests.core.made_up import applicants
from tests.processes import wait_until
from tests.services import QUICK_METHOD, Deployment, body, log_lines, problem

LIMITS = {"max_prediction_rows": 5000, "max_prediction_bytes": 2**22, "max_image_pixels": 10**6}
PLAIN = {"exam": 0.5, "club": 1, "city": "Oslo", "zone": 2, "member": True, "pay": 1200}
ODD = {
    "exam": [None, "", "?", "NA", "0.25", " -1 ", "1e-2", 3, 1e30, -999, "-999", -999.0, 2**70],
    "club": [None, "2", "\N{MINUS SIGN}2", 2**53 + 1, -0.0, float("nan")],
    "city": [None, "?", "n/a", " Lima ", "OSLO", "Pune.", "Bergen", "", "\0", 7],
    "zone": [None, "1", 1.0, "3.0", "03", 9, -999],
    "member": [None, False, "TRUE", "false", 1, 0],
    "pay": ["$1,200.50", "1,300", "900", 1.5, "1.250", None],
}


class Service:
    def __init__(self, deployment):
        self.deployment, self.folder = deployment, deployment.folder
        settings = Settings(data_dir=self.folder / "fairhead-data")
        self.database = deployment.enter_context(closing(Database(settings.database_url)))
        self.blobs = open_blobs(settings)
        self.key = create_key(self.database, "default")[1]
        self.api = self.listen()

    def listen(self, **settings):
        api = self.deployment.listen("api", **settings)
        api.headers["Authorization"] = f"Bearer {self.key}"
        return api

    def store(self, model, exported=True):
        """As an upload and a first prediction would, less their processes that import torch."""
        record = ModelRecord(id=new_id("mdl"), size_bytes=0, summary=summary_of(model.manifest))
        record.bundle_key = paths.imported_bundle_key(record.id)
        with self.blobs.scratch() as folder:
            model.save(folder / "bundle")
            self.blobs.put(record.bundle_key, folder / "bundle")
            if exported:
                write_graph(model.manifest, model.backbone, model.head, folder / "graph")
                self.blobs.put(online_graph_key(record), folder / "graph")
        with Admission().adding(self.database, record) as session:
            session.add(record)
        return record

    def predict(self, record, rows, api=None, **options):
        if rows and isinstance(rows[0], bytes):
            options["files"] = [("file", ("image", content)) for content in rows]
        else:
            options["content"] = json.dumps({"rows": rows})
            options["headers"] = {"Content-Type": "application/json", **options.get("headers", {})}
        return (api or self.api).post(f"/v1/models/{record.id}/predict", **options)

    def check_agreement(self, record, rows, folder):
        """With a job on the same rows, when they are sent together and one at a time."""
        upload = write_upload(rows, folder)
        sources = Sources(
            {"rows": read_dataset(upload, folder)}, {"model": self.blobs.fetch(record.bundle_key)}
        )
        spec = PredictSpec(kind="predict", dataset="rows", model="model")
        job = run_job(spec, sources, cache=folder / "cache")
        expected = job.predictions.drop_columns("split").to_pylist()
        assert len({round(each["score"], 4) for each in expected}) > 3
        together = body(self.predict(record, rows))
        assert together["predictions"] == [pytest.approx(each, abs=1e-5) for each in expected]
        for row, wanted in zip(rows, expected, strict=True):
            [alone] = body(self.predict(record, [row]))["predictions"]
            assert alone == pytest.approx(wanted | {"row": 0}, abs=1e-5), row
        codes = {each["code"] for each in together["warnings"]}
        assert codes == {each["code"] for each in job.report["warnings"]} - {"assumed_decimal"}
        return codes


def write_upload(rows, folder):
    if not isinstance(rows[0], bytes):
        (folder / "rows.jsonl").write_text("\n".join(map(json.dumps, rows)))
        return folder / "rows.jsonl"
    with ZipFile(folder / "images.zip", "w") as archive:
        names = [f"{index}.png" for index in range(len(rows))]
        archive.writestr("metadata.csv", "\n".join(["file_name,x", *(f"{n},1" for n in names)]))
        for name, content in zip(names, rows, strict=True):
            archive.writestr(name, content)
    return folder / "images.zip"


def imported(upload, description):
    convert(str(upload), description.model_dump(), f"{upload}.bundle")
    return fairhead.load(f"{upload}.bundle")


def transformer(name, folder, **fields):
    saved = checkpoints.save(folder / name, *checkpoints.classifier(name))
    description = TransformerDescription(library="transformers", positive="toxic", **fields)
    return imported(checkpoints.zipped(saved), description)


def image_file(pixels, format="PNG", **options):
    Image.fromarray(pixels).save(file := io.BytesIO(), format, **options)
    return file.getvalue()


def people():
    table, random = applicants(600).drop(columns="age"), np.random.default_rng(0)
    table.loc[::9, "exam"], table.loc[::11, "city"] = -999, None
    pay = [f"${amount:,.2f}" for amount in 1500 + 200 * table.club]
    return table.assign(zone=random.integers(1, 4, 600), member=table.exam > 0, pay=pay)


def train(folder, label="hired", **backbone):
    people().to_csv(folder / "people.csv", index=False)
    spec = {"label": label, "sensitive": ["sex"], "categorical": ["zone"], "backbone": backbone}
    spec |= {"exclude": list({"hired", "grade"} - {label}), "read": {"missing": ["-999"]}}
    method = {} if backbone["name"] == "lightgbm" else {"method": QUICK_METHOD}
    return fairhead.finetune(folder / "people.csv", **spec | method).model


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    projects = json.dumps({"small": {"max_requests_per_minute": 1}})
    with Deployment(tmp_path_factory.mktemp("online"), projects=projects, **LIMITS) as deployment:
        deployment.migrate()
        yield Service(deployment)


@pytest.fixture(scope="module")
def network(service):
    return train(service.folder, name="mlp", hidden=[8], epochs=3, learning_rate=0.01)


@pytest.fixture(scope="module")
def table_model(service, network):
    return service.store(network, exported=False)


@pytest.fixture(scope="module")
def text_model(service):
    return service.store(transformer("distilbert", service.folder, text_column=["post"]))


@pytest.fixture(scope="module")
def image_model(service):
    return service.store(transformer("resnet", service.folder))


@pytest.mark.parametrize("backbone", ["mlp", "none", "lightgbm"])
def test_a_table_model_agrees_with_a_job(service, table_model, backbone, tmp_path):
    if backbone != "mlp":
        label = "grade" if backbone == "none" else "hired"
        table_model = service.store(train(tmp_path, label, name=backbone))
    rows = [PLAIN | {name: cell} for name, cells in ODD.items() for cell in cells]
    rows += people().head(20)[list(PLAIN)].replace({np.nan: None}).to_dict("records")
    rows.append({f" {name} ": cell for name, cell in PLAIN.items()} | {"unused": "x"})
    codes = service.check_agreement(table_model, rows, tmp_path)
    assert codes == {"unseen_categories", "respelled_values"}


@pytest.mark.parametrize(("library", "label"), [("lightgbm", "repaid"), ("xgboost", "grade")])
def test_an_uploaded_booster_agrees_with_a_job(service, library, label, tmp_path):
    table = boosters.applicants().head(30)[boosters.COLUMNS]
    rows = json.loads(table.to_json(orient="records"))
    rows += [rows[0] | {"job": job} for job in ("None", "NURSE", "pilot")]
    labels = {"classes": [0, 1, 2]} if label == "grade" else {"classes": [0, 1], "positive": 1}
    upload = boosters.save(boosters.trained(library, label), tmp_path)
    model = imported(upload, BoosterDescription(library=library, **labels))
    service.check_agreement(service.store(model), rows, tmp_path)


def test_a_model_of_embeddings_agrees_with_a_job(service, tmp_path):
    table = people()
    table = table[["hired", "sex"]].assign(face=table[["club", "zone", "member"]].values.tolist())
    table["face"] = [[float(number) for number in face] for face in table.face]
    spec = {"label": "hired", "sensitive": ["sex"], "backbone": {"name": "none"}}
    record = service.store(fairhead.finetune(table, **spec, method=QUICK_METHOD).model)
    rows = [*table.head(10).to_dict("records"), {"face": [1, 2, 0]}]
    service.check_agreement(record, rows, tmp_path)
    wrong = [[1, 2], None, "text", "[1, 2, 3]", [[1], [2], [3]]]
    for cell in wrong + [[1, 2, last] for last in (None, "a", "3", True, 1e39, 10**400)]:
        found = problem(service.predict(record, [*rows, {"face": cell}]), 422, "invalid_embedding")
        assert found["field"] == "rows.11.face"


def test_a_text_model_agrees_with_a_job(service, text_model, tmp_path):
    texts = [*checkpoints.posts(20).post, None, 12, True, "a\0b"]
    rows = [{"post": text, "id": 1} for text in texts]
    assert service.check_agreement(text_model, rows, tmp_path) == {"truncated_text"}
    for cell, code in ((["a"], "not_text"), ("\ud800", "invalid_text")):
        found = problem(service.predict(text_model, [rows[0], {"post": cell}]), 422, code)
        assert found["field"] == "rows.1.post"


def test_an_image_model_agrees_with_a_job(service, image_model, tmp_path):
    random, turned = np.random.default_rng(0), Image.Exif()
    turned[0x0112] = 6
    slope = np.linspace(0, 1, 90)[:, None, None]
    colour = (random.integers(0, 256, (90, 50, 4)) * slope).astype(np.uint8)
    images = [
        image_file(colour[..., :3], "JPEG"),
        image_file(colour[..., :3], "JPEG", exif=turned),
        image_file(colour),
        image_file(colour[:20, :9, 0]),
        image_file(colour[..., 0].astype(np.uint16) * 16),
        image_file(colour[..., 1].astype(np.uint16) * 256, "TIFF"),
    ]
    assert service.check_agreement(image_model, images, tmp_path) == {"pixel_range_mismatch"}
    for content, code in (
        (images[0][:300], "unreadable_image"),
        (b"", "unreadable_image"),
        (image_file(np.zeros((1001, 1000), np.uint8)), "too_many_pixels"),
        (image_file(np.ones((9, 9), np.float32), "TIFF"), "unscaled_pixels"),
    ):
        sent = service.predict(image_model, [*images, content])
        assert problem(sent, 422, code)["field"] == "file.6"
    libraries = psutil.Process(service.api.program.pid).memory_maps()
    assert not any("libtorch" in each.path for each in libraries)


@pytest.mark.parametrize("count", [0, 3, 4500])
@pytest.mark.parametrize(
    ("row", "code", "column"),
    [
        (PLAIN | {"exam": "high"}, "not_a_number", "exam"),
        (PLAIN | {"pay": "much"}, "not_a_number", "pay"),
        (PLAIN | {"club": 1e300}, "infinite_value", "club"),
        (PLAIN | {"club": float("inf")}, "infinite_value", "club"),
        (PLAIN | {"club": [1]}, "unsupported_column", "club"),
        (PLAIN | {"city": {"name": "Oslo"}}, "unsupported_column", "city"),
        (PLAIN | {"city": ["Oslo"]}, "unsupported_column", "city"),
        (PLAIN | {"city": "\ud800"}, "invalid_text", "city"),
        (
            {name.replace("city", "City"): cell for name, cell in PLAIN.items()},
            "missing_column",
            "city",
        ),
        ([1, 2], "invalid_value", None),
    ],
)
def test_a_wrong_row_is_named(service, table_model, count, row, code, column):
    good = [PLAIN | {"pay": "$1,200"}] * count
    found = problem(service.predict(table_model, [*good, row, PLAIN]), 422, code)
    assert found["field"] == ".".join(filter(None, ["rows", str(count), column]))
    assert f"row {count} " in found["detail"].lower()
    assert column is None or repr(column) in found["detail"]


def test_a_wrong_body_is_refused(service, table_model, image_model):
    def send(content, kind="application/json", model=table_model):
        path = f"/v1/models/{model.id}/predict"
        return service.api.post(path, content=content, headers={"Content-Type": kind})

    assert body(send('{"rows": []}')) == {"predictions": [], "warnings": []}
    assert len(body(send(iter([json.dumps({"rows": [PLAIN]}).encode()])))["predictions"]) == 1
    for content in (b"", b"{", b"\xff", b"[" * 100_000, b"1" * 5000):
        problem(send(content), 422, "invalid_json")
    problem(send("[]"), 422, "missing_field")
    problem(send('{"rows": {}}'), 422, "invalid_value")
    problem(send('{"rows": [], "\\ud800": 3}'), 422, "unknown_field")
    problem(send("exam\n1", "text/csv"), 415, "not_json")
    problem(service.predict(table_model, [{}] * 5001), 422, "too_many_rows")
    problem(service.predict(table_model, [{"a": "x" * 2**22}]), 413, "body_too_large")
    problem(send('{"rows": [' + "[]," * 1_100_000 + "[]]}"), 413, "body_too_large")
    problem(service.predict(table_model, [b"image"]), 422, "model_mismatch")
    problem(service.predict(image_model, [PLAIN]), 422, "model_mismatch")
    cut = b'--b\r\nContent-Disposition: form-data; name="file"\r\n\r\nimage'
    problem(send(cut, "multipart/form-data; boundary=b", image_model), 400, "malformed_form")


def test_a_large_request_keeps_its_order(service, table_model, network):
    rows = [PLAIN | {"exam": index / 2500 - 1, "note": "x" * 200} for index in range(5000)]
    answer = body(service.predict(table_model, rows))["predictions"]
    assert [each["row"] for each in answer] == list(range(5000))
    assert [each["score"] for each in answer] == pytest.approx(
        network.predict(rows).score, abs=1e-6
    )


def test_keys_projects_and_rates_apply(service, table_model):
    def send(secret):
        return service.predict(table_model, [PLAIN], headers={"Authorization": secret})

    reader = create_key(service.database, "default", read_only=True)[1]
    assert body(send(f"Bearer {reader}")) == body(service.predict(table_model, [PLAIN]))
    revoke_key(service.database, reader)
    problem(send(f"Bearer {reader}"), 401, "invalid_key")
    problem(send(""), 401, "missing_key")
    other = create_key(service.database, "small")[1]
    problem(send(f"Bearer {other}"), 404, "model_not_found")
    problem(send(f"Bearer {other}"), 429, "too_many_requests")
    assert log_lines(service.api.program, model_id=table_model.id, project="small", status=404)
    assert "Oslo" not in service.api.program.output()


def test_models_stay_within_the_cap_and_go_when_erased(service, network):
    first, second, third = records = [service.store(network) for _ in range(3)]
    size = memory_needed(*map(service.blobs.fetch, (first.bundle_key, online_graph_key(first))))
    other = service.listen(max_loaded_model_bytes=2 * size)

    def changes():
        messages = (line["message"].replace(",", "").split() for line in log_lines(other.program))
        return [tuple(words[:2]) for words in messages if words[0] in ("Loaded", "Unloaded")]

    expected = body(service.predict(first, [PLAIN]))
    for record in (first, second, first, third):
        assert body(service.predict(record, [PLAIN], other)) == expected
    assert changes()[2:] == [("Unloaded", second.id), ("Loaded", third.id)]

    with ThreadPoolExecutor(6) as pool:
        answers = pool.map(lambda each: service.predict(each, [PLAIN] * 300, other), records * 4)
        assert len({answer.raise_for_status().text for answer in answers}) == 1
    assert max(np.cumsum([1 if change == "Loaded" else -1 for change, _ in changes()])) == 2

    body(service.predict(first, [PLAIN], other))
    assert service.api.delete(f"/v1/models/{first.id}").status_code == 204
    for api in (other, service.api):
        problem(service.predict(first, [PLAIN], api), 404, "model_not_found")
    assert not list(service.blobs.under(paths.prefix_of(first.bundle_key)))
    wait_until(lambda: changes()[-1] == ("Unloaded", first.id))

    large = service.store(network, exported=False)
    service.blobs.write(online_graph_key(large), [bytes(2 * size)])
    problem(service.predict(large, [PLAIN], other), 409, "model_too_large")


def test_a_long_request_lets_others_by_and_ends_with_its_model(service, text_model):
    record = ModelRecord(id=new_id("mdl"), size_bytes=0, summary=text_model.summary)
    record.bundle_key = paths.imported_bundle_key(record.id)
    for key in (lambda each: each.bundle_key, online_graph_key):
        service.blobs.write(key(record), service.blobs.stream(key(text_model)).chunks)
    with Admission().adding(service.database, record) as session:
        session.add(record)
    with ThreadPoolExecutor(1) as pool:
        long = pool.submit(service.predict, record, [{"post": "the awful cats " * 50}] * 5000)
        wait_until(lambda: f"Loaded {record.id}" in service.api.program.output())
        body(service.predict(record, [{"post": "cats"}]))
        assert service.api.delete(f"/v1/models/{record.id}").status_code == 204
        problem(long.result(), 404, "model_not_found")


def test_a_model_without_onnx_is_refused(service, tmp_path):
    record = service.store(transformer("bart", tmp_path), exported=False)
    for _ in range(2):
        found = problem(service.predict(record, [{"text": "cats"}]), 409, "not_servable")
        assert "predict job" in found["hint"]
