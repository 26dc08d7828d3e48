import io
import socket
import zipfile

import pytest

from tests.processes import wait_until
from tests.services import body, problem

CSV = b"sex,score\nf,1\nm,\nf,3\n"


def post(api, content=CSV, filename="rows.csv"):
    return api.post("/v1/datasets", content=content, params={"filename": filename})


def test_a_form_and_a_streamed_body_give_the_same_dataset(api):
    response = api.post("/v1/datasets", files={"file": ("rows.csv", CSV)})
    form, streamed = body(response, 201), body(post(api, iter([CSV[:5], CSV[5:]])), 201)

    assert (form["status"], form["kind"], form["rows"]) == ("ready", "table", 3)
    sex, score = form["columns"]
    assert (sex["name"], sex["type"], sex["frequent"][0]) == (
        "sex",
        "text",
        {"value": "f", "count": 2},
    )
    assert score["missing"] == 1
    assert (streamed["digest"], streamed["columns"]) == (form["digest"], form["columns"])
    assert body(api.get(response.headers["location"])) == form


def test_a_file_name_is_only_text(api, deployment):
    name = '../../résumé "1"; $(x).csv'
    assert body(post(api, filename=name), 201)["filename"] == name
    assert not list(deployment.folder.rglob("résumé*"))


@pytest.mark.parametrize(
    ("request_parts", "code", "field"),
    [
        ({"content": CSV}, "missing_field", "filename"),
        ({"files": {"data": ("rows.csv", CSV)}}, "missing_field", "file"),
        ({"params": {"url": "file:///data/rows.csv"}}, "source_not_allowed", "url"),
        ({"content": CSV, "params": {"filename": "a\0.csv"}}, "invalid_text", "filename"),
        ({"content": CSV, "params": {"filename": "a" * 256}}, "invalid_value", "filename"),
    ],
)
def test_a_malformed_upload_names_its_fault(api, request_parts, code, field):
    assert problem(api.post("/v1/datasets", **request_parts), 422, code)["field"] == field


@pytest.mark.parametrize("content", [b"", b"a,b\n", b"PK\x03\x04 not a zip", b"\x1f\x8b not gzip"])
def test_an_unreadable_file_is_refused_and_leaves_nothing(api, deployment, content):
    before = set(deployment.storage.rglob("*/*"))
    refusal = body(post(api, content), 422)
    assert "rows.csv" in refusal["detail"]
    assert set(deployment.storage.rglob("*/*")) == before


@pytest.mark.parametrize("declares_length", [True, False])
def test_an_upload_over_the_limit_is_refused(api, declares_length):
    content = CSV + b"f,1\n" * 2**18
    response = post(api, content if declares_length else iter([content]))
    assert "1,048,576" in problem(response, 413, "body_too_large")["detail"]


def test_an_upload_that_is_cut_off_leaves_nothing(api, deployment):
    before = body(api.get("/v1/datasets"))
    head = b"POST /v1/datasets?filename=a.csv HTTP/1.1\r\n"
    head += b"Host: localhost\r\nContent-Length: 999\r\n\r\n"
    with socket.create_connection((api.base_url.host, api.base_url.port)) as connection:
        connection.sendall(head + CSV)
        wait_until(lambda: list(deployment.storage.glob("scratch/*")))
    wait_until(lambda: not list(deployment.storage.glob("scratch/*")))
    assert body(api.get("/v1/datasets")) == before


def test_pages_run_from_the_newest_and_survive_a_deleted_cursor(api):
    oldest, middle, newest = (body(post(api), 201)["id"] for _ in range(3))
    page = body(api.get("/v1/datasets", params={"limit": 2}))
    assert ([item["id"] for item in page["data"]], page["has_more"]) == ([newest, middle], True)

    assert api.delete(f"/v1/datasets/{middle}").status_code == 204
    page = body(api.get("/v1/datasets", params={"after": middle}))
    assert (page["data"][0]["id"], page["has_more"]) == (oldest, False)
    problem(api.get(f"/v1/datasets/{middle}"), 404, "dataset_not_found")


def test_options_come_in_the_query_or_the_form(api):
    content = "Zürich;1,10\nKöln;2,5\n".encode("cp1252")
    options = {"columns": 'city, "pay, net"', "encoding": "cp1252", "types": '"pay, net:text"'}

    in_form = api.post("/v1/datasets", files={"file": ("rows.csv", content)}, data=options)
    in_query = api.post("/v1/datasets", content=content, params={"filename": "rows.csv", **options})

    columns = body(in_form, 201)["columns"]
    assert [(c["name"], c["type"]) for c in columns] == [("city", "text"), ("pay, net", "text")]
    assert {entry["value"] for entry in columns[0]["frequent"]} == {"Zürich", "Köln"}
    assert body(in_query, 201)["columns"] == columns


@pytest.mark.parametrize(
    "option",
    [
        {"encoding": "klingon"},
        {"types": "sex"},
        {"columns": "a\nb"},
        {"columns": ""},
        {"header": "2"},
        {"skip_rows": "-1"},
        {"skip_footer": "one"},
        {"missing": "-999,0", "decimal": ","},
    ],
)
def test_a_bad_option_is_named(api, option):
    response = api.post("/v1/datasets", content=CSV, params={"filename": "rows.csv", **option})
    assert body(response, 422)["field"] == next(iter(option))


PUBLISHED = (
    b'Pay by sex\nIn dollars\nsex,pay\nf,10\nm,-999\nf,Exempt\nm,"n/a, see notes"\nm,0\nAll,10\n'
)


@pytest.mark.parametrize("place", ["params", "data"])
@pytest.mark.parametrize(
    "missing", ['-999,Exempt,"n/a, see notes"', ["-999", 'Exempt, "n/a, see notes"']]
)
def test_rows_are_skipped_and_every_missing_marker_counts(api, place, missing):
    options = {"skip_rows": "2", "skip_footer": "1", "missing": missing}
    response = api.post("/v1/datasets", files={"file": ("pay.csv", PUBLISHED)}, **{place: options})
    dataset = body(response, 201)
    pay = dataset["columns"][1]
    assert (dataset["rows"], pay["name"], pay["type"], pay["missing"]) == (5, "pay", "integer", 3)
    assert {entry["value"] for entry in pay["frequent"]} == {0, 10}


def test_a_zip_of_one_table_is_a_table_and_keeps_no_archive(api, deployment):
    with zipfile.ZipFile(file := io.BytesIO(), "w") as archive:
        archive.writestr("export/rows.csv", CSV)
    zipped, plain = body(post(api, file.getvalue(), "rows.zip"), 201), body(post(api), 201)

    assert (zipped["kind"], zipped["columns"]) == ("table", plain["columns"])
    stored = deployment.storage / "datasets" / zipped["id"]
    assert [path.name for path in stored.iterdir()] == ["table.parquet"]
    query = {"filename": "more.csv", "images": zipped["id"]}
    problem(api.post("/v1/datasets", content=CSV, params=query), 422, "not_images")
