"""Finding datasets, jobs and models by name and metadata."""

import json
from contextlib import closing
from uuid import uuid4

import pytest
from sqlalchemy import select, text

from fairhead_store.database import Database
from fairhead_store.database.search import matching
from fairhead_store.database.tables import JobRecord, SearchTerm
from tests.services import QUICK, body, problem


@pytest.fixture(params=["datasets", "jobs", "models"])
def collection(request):
    return request.param


@pytest.fixture
def create(api, collection, dataset, stored_bundle):
    def create(**naming):
        if collection == "jobs":
            job = body(api.post("/v1/jobs", json=QUICK | {"dataset": dataset} | naming), 202)
            return body(api.post(f"/v1/jobs/{job['id']}/cancel"))
        file = b"a,b\n1,2\n" if collection == "datasets" else stored_bundle.read_bytes()
        fields = {k: v if k == "name" else json.dumps(v) for k, v in naming.items()}
        sent = api.post(f"/v1/{collection}", data=fields, files={"file": ("a.csv", file)})
        return body(sent, 201)

    return create


def test_lists_filter_by_name_and_metadata_a_page_at_a_time(api, deployment, collection, create):
    name, long = f"crédit & {uuid4()}", uuid4().hex * 200
    metadata = {"run": name, "try": 1, "git": {"dirty": False}, "tags": ["a", "b"], "note": long}
    first = create(name=name, metadata=metadata)
    second = create(name=name, metadata={"run": name, "try": "2"})
    third = create(metadata={"run": name, "try": 2, "name": name})
    assert (first["name"], first["metadata"], third["name"]) == (name, metadata, None)

    def found(**query):
        params = {k.replace("_", "."): value for k, value in query.items()}
        page = body(api.get(f"/v1/{collection}", params=params))
        return page["data"] + ["more"] * page["has_more"]

    assert found(name=name) == [second, first]
    assert found(name=name[:-1]) == found(name="") == found(metadata_run="\0") == []
    assert found(metadata_run=name, metadata_try=2) == [third, second]
    assert found(name=name, metadata_try=2) == [second]
    assert found(name=name, metadata_git_dirty=False, metadata_tags=["a", "b"]) == [first]
    assert found(name=name, metadata_tags=["a", "c"]) == []
    assert found(search=name[-36:].upper()) == [second, first]
    assert found(search=f"{name[-36:-1]}_") == []
    assert found(metadata_note=long) == [first]
    assert found(metadata_run=name, limit=2) == [third, second, "more"]
    assert found(metadata_run=name, limit=2, after=second["id"]) == [first]

    assert api.delete(f"/v1/{collection}/{first['id']}").status_code == 204
    assert found(name=name) == [second]
    with closing(Database(deployment.settings["database_url"])) as database, database.read() as s:
        assert s.scalars(select(SearchTerm).filter_by(record_id=first["id"])).all() == []


def test_a_number_is_found_in_each_spelling_and_a_text_only_in_its_own(api):
    name, metadata = str(uuid4()), '{"rate": 1e-5, "epochs": 2.0, "version": "1.1"}'
    query = {"filename": "a.csv", "name": name, "metadata": metadata}
    body(api.post("/v1/datasets", params=query, content=b"a\n1\n"), 201)

    def count(each):
        return len(body(api.get(f"/v1/datasets?name={name}&metadata.{each}"))["data"])

    same = ("rate=0.00001", "rate=1e-5", "rate=1e-05", "epochs=2", "epochs=2.0", "version=1.1")
    assert [count(each) for each in (*same, "version=1.10", "epochs=20")] == [1] * 6 + [0] * 2


def test_search_ignores_the_case_of_any_letter_and_takes_signs_as_they_are(api):
    mark = uuid4().hex
    query = {"filename": "a.csv", "name": f"École [a-z]^\\ 5% Straße {mark}"}
    body(api.post("/v1/datasets", params=query, content=b"a\n1\n"), 201)

    def count(text):
        return len(body(api.get("/v1/datasets", params={"search": f"{text} {mark}"}))["data"])

    assert count("éCOLE [A-Z]^\\ 5% straße") == 1
    assert [count(each) for each in ("é%", "é.*", "5_ straße", "5. straße")] == [0] * 4


@pytest.mark.parametrize("new_database", ["sqlite"], indirect=True)
def test_a_filter_reads_only_the_matching_records_in_order(deployment, new_database):
    own = select(JobRecord).filter_by(project="default", status="queued")
    query, id_column = matching(own, JobRecord, "default", [("name", "a"), ("metadata.b", "c")])
    with closing(Database(deployment.settings["database_url"])) as database, database.read() as s:
        sql = query.order_by(id_column.desc()).compile(compile_kwargs={"literal_binds": True})
        steps = [step.detail for step in s.execute(text(f"EXPLAIN QUERY PLAN {sql}"))]
    assert steps[0].endswith("(term=?)"), steps
    assert not any("SCAN" in step or "TEMP" in step for step in steps), steps


def test_a_filter_that_cannot_be_meant_is_refused(api):
    problem(api.get("/v1/jobs?metadata=team"), 422, "invalid_value")
    problem(api.get("/v1/jobs?metadata[team]=credit"), 422, "invalid_value")
    problem(api.get("/v1/jobs", params={"metadata.a": list(range(17))}), 422, "invalid_value")


def test_a_bare_upload_is_named_in_the_query_and_a_retry_must_match(api, stored_bundle):
    def upload(name):
        query, key = {"name": name, "metadata": '{"a": 1}'}, {"Idempotency-Key": "named"}
        return api.post("/v1/models", params=query, content=stored_bundle.read_bytes(), headers=key)

    model = body(upload("champion"), 201)
    assert (model["name"], model["metadata"]) == ("champion", {"a": 1})
    assert (model["job"], model["dataset"], model["parent"]) == (None, None, None)
    assert body(upload("champion"), 201) == model
    problem(upload("challenger"), 422, "idempotency_key_reused")


@pytest.mark.parametrize(
    ("field", "value"),
    [
        ("name", "x" * 201),
        ("name", "a\0"),
        ("metadata", "team=credit"),
        ("metadata", "[1]"),
        ("metadata", '{"a": NaN}'),
        ("metadata", '{"a": "\\u0000"}'),
        ("metadata", '{"a":' * 500 + "1" + "}" * 500),
    ],
    ids=range(7),
)
def test_a_bad_name_or_metadata_is_refused(api, field, value):
    sent = api.post("/v1/datasets", params={"filename": "a.csv", field: value}, content=b"a\n1\n")
    assert body(sent, 422)["field"].partition(".")[0] == field
