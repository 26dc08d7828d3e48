"""Keys and projects, on every route that the OpenAPI document lists."""

import json
import re
from contextlib import closing

import pytest

from fairhead_store.api_keys import create_key
from fairhead_store.database import Database
from tests.services import QUICK, Api, Deployment, body, problem

WITHHELD = ("secret", "/rows", "/values")
OPEN = {"/healthz", "/readyz"}
TOKEN = "a-token-for-the-metrics"


@pytest.fixture(scope="module")
def deployment(tmp_path_factory, postgres):
    folder = tmp_path_factory.mktemp("access")
    (folder / "open").mkdir()
    projects = {
        "small": {"max_stored_bytes": 200_000, "max_queued_jobs": 2},
        "hasty": {"max_requests_per_minute": 3},
        "trusted": {"source_prefixes": [folder.as_uri()]},
    }
    settings = {"projects": json.dumps(projects), "metrics_token": TOKEN}
    with Deployment(folder, database_url=postgres.new_database(), **settings) as deployment:
        deployment.migrate()
        yield deployment


@pytest.fixture(scope="module")
def stranger(deployment):
    return deployment.listen("api")


@pytest.fixture(scope="module")
def member(deployment, stranger):
    def member(project, read_only=False):
        with closing(Database(deployment.settings["database_url"])) as database:
            _, secret = create_key(database, project, read_only=read_only)
        api = Api(stranger.program, secret)
        deployment.callback(api.close)
        return api

    return member


@pytest.fixture(scope="module")
def owner(member):
    return member("owner")


@pytest.fixture(scope="module")
def ids(owner, small_adult_path, stored_bundle):
    dataset = owner.upload(small_adult_path)
    model = body(owner.post("/v1/models", content=stored_bundle.read_bytes()), 201)["id"]
    return {"dataset_id": dataset, "job_id": owner.submit(dataset), "model_id": model}


@pytest.fixture(scope="module")
def routes(stranger, ids):
    paths = body(stranger.get("/openapi.json"))["paths"]
    found = [(method.upper(), path) for path in paths.keys() - OPEN for method in paths[path]]
    assert len(found) > 20
    return [(method, path.format(**ids)) for method, path in sorted(found)]


@pytest.mark.parametrize("headers", [{}, {"Authorization": "Bearer fairhead_wrong"}])
def test_no_route_answers_without_a_key(stranger, routes, headers):
    for method, path in routes:
        response = stranger.request(method, path, headers=headers)
        assert (response.status_code, response.headers["www-authenticate"]) == (401, "Bearer"), path


def test_a_read_only_key_reads_what_its_project_reads_and_changes_nothing(member, owner, routes):
    reader = member("owner", read_only=True)
    for method, path in routes:
        response = reader.request(method, path)
        if path == "/v1/sign-in":
            assert response.status_code == 204
        elif path.endswith("/predict"):
            problem(response, 415, "not_json")
        elif path.startswith("/v1") and (method != "GET" or path.endswith(WITHHELD)):
            problem(response, 403, "read_only_key")
        elif method == "GET":
            assert response.status_code == owner.get(path).status_code, path


def test_another_project_sees_nothing(member, owner, routes, ids):
    other = member("other")
    for method, path in routes:
        response = other.request(method, path)
        if named := [name for name, value in ids.items() if value in path]:
            problem(response, 404, named[0].replace("_id", "_not_found"))
        else:
            assert not any(value in response.text for value in ids.values()), path
    assert owner.job(ids["job_id"])["status"] == "queued"
    secrets = (body(api.get("/v1/project/webhook-secret")) for api in (owner, other))
    assert next(secrets) != next(secrets)


def test_another_projects_ids_do_not_work_in_a_body(member, ids, small_adult_path):
    other = member("other")
    own, theirs = other.upload(small_adult_path), ids["dataset_id"]
    specs = {
        "dataset": QUICK | {"dataset": theirs},
        "split.test": QUICK | {"dataset": own, "split": {"test": theirs}},
        "backbone.model": QUICK | {"dataset": own, "backbone": {"model": ids["model_id"]}},
        "model": {"kind": "predict", "dataset": own, "model": ids["model_id"]},
    }
    for field, spec in specs.items():
        refusal = body(other.post("/v1/jobs", json=spec), 422)
        assert (refusal["field"], refusal["code"][-10:]) == (field, "_not_found")
    lent = other.post(f"/v1/datasets?filename=a&images={theirs}", content=b"file_name\na\n")
    problem(lent, 422, "dataset_not_found")


def test_a_cookie_reads_but_writes_only_with_the_consoles_header(member, stranger, ids):
    browser, from_console = member("owner"), {"X-Requested-With": "fairhead"}
    cookie = browser.post("/v1/sign-in").headers["set-cookie"]
    key = browser.headers.pop("authorization").removeprefix("Bearer ")
    assert ("HttpOnly" in cookie, "SameSite=strict" in cookie, key in cookie) == (True, True, False)

    assert browser.job(ids["job_id"])["status"] == "queued"
    problem(browser.post(f"/v1/jobs/{ids['job_id']}/cancel"), 403, "cross_site_request")
    asking = {"Origin": "https://other.example", "Access-Control-Request-Method": "POST"}
    assert "access-control-allow-origin" not in stranger.options("/v1/jobs", headers=asking).headers
    problem(browser.post("/v1/sign-in", headers=from_console), 401, "missing_key")

    assert browser.delete("/v1/sign-in", headers=from_console).status_code == 204
    kept = {"Cookie": cookie.partition(";")[0]}
    problem(stranger.get("/v1/jobs", headers=kept), 401, "invalid_key")


def test_metrics_take_the_operators_token_and_no_key(stranger, owner):
    problem(owner.get("/metrics"), 401, "metrics_token_needed")
    assert stranger.get("/metrics", headers={"Authorization": f"Bearer {TOKEN}"}).status_code == 200


def test_a_key_is_shown_once_stored_as_a_hash_and_revoked_at_once(deployment, stranger):
    created = deployment.run("keys", "create", "--project", "new", "--read-only")
    secret = re.search(r"fairhead_\w+", created)[0]
    bearer = {"Authorization": f"Bearer {secret}"}
    project = body(stranger.get(f"/v1/project?key={secret}", headers=bearer))
    key = json.loads(deployment.run("keys", "list", "--json"))[-1]
    with closing(Database(deployment.settings["database_url"])) as database, database.read() as db:
        stored = db.connection().exec_driver_sql("SELECT * FROM api_keys").all()

    assert (project["name"], project["read_only"], key["project"]) == ("new", True, "new")
    assert secret[9:] not in f"{stored} {key} {stranger.program.output()}"
    deployment.run("keys", "revoke", key["id"])
    problem(stranger.get("/v1/project", headers=bearer), 401, "invalid_key")


def test_a_project_keeps_to_its_bytes_and_its_queue(member, small_adult_path, adult_path):
    small = member("small")
    too_much = small.post("/v1/datasets?filename=a.gz", content=adult_path.read_bytes())
    problem(too_much, 413, "over_storage_limit")
    lines = small_adult_path.read_bytes().splitlines(keepends=True)[:1500]
    dataset = body(small.post("/v1/datasets?filename=a", content=b"".join(lines)), 201)["id"]
    first, _ = small.submit(dataset), small.submit(dataset)

    refused = small.post("/v1/jobs", json=QUICK | {"dataset": dataset})
    problem(refused, 429, "too_many_queued_jobs")
    small.post(f"/v1/jobs/{first}/cancel")
    small.submit(dataset)
    assert body(small.get("/v1/project"))["usage"]["queued_jobs"] == 2


def test_one_projects_haste_slows_no_other(member, owner):
    hasty = member("hasty")
    responses = [hasty.get("/v1/jobs") for _ in range(4)]
    assert [response.status_code for response in responses] == [200, 200, 200, 429]
    assert 0 < int(responses[-1].headers["retry-after"]) <= 20
    assert owner.get("/v1/jobs").status_code == 200


def test_a_dataset_comes_from_an_allowed_prefix_but_not_from_the_services_own(
    member, owner, deployment, ids
):
    (source := deployment.folder / "open" / "rows.csv").write_text("a,b\n1,2\n")
    stored = deployment.storage / "datasets" / ids["dataset_id"] / "table.parquet"
    assert stored.exists()

    def register(api, path):
        return api.post("/v1/datasets", params={"url": path.as_uri()})

    trusted = member("trusted")
    assert body(register(trusted, source), 201)["filename"] == "rows.csv"
    source.write_text("Title\na,b\n1,-999\n2,5\n3,5\n")
    options = {"url": source.as_uri(), "skip_rows": 1, "skip_footer": 1, "missing": -999}
    read = body(trusted.post("/v1/datasets", params=options), 201)
    assert (read["rows"], read["columns"][1]["missing"]) == (2, 1)
    problem(register(trusted, stored), 422, "source_not_allowed")
    problem(register(owner, source), 422, "source_not_allowed")
