"""What each release stored opens whole in this version."""

import copy
import io
import json
import shutil
from contextlib import closing
from datetime import UTC, datetime
from pathlib import Path

import pandas as pd
import pytest
from alembic import command
from sqlalchemy import DateTime, MetaData, text

import fairhead
from fairhead_migrations import alembic_config
from fairhead_store.database import Database
from fairhead_store.database.records import new_id
from tests.contract.record_state import bundle_scores
from tests.core.made_up import hiring
from tests.services import Deployment, body

FIRST = Path(__file__).parent / "format-1"
every_format = pytest.mark.parametrize(
    "folder", sorted(Path(__file__).parent.glob("format-*")), ids=lambda folder: folder.name
)


def restore(url, rows):
    with closing(Database(url)) as database:
        command.upgrade(alembic_config(database), rows["alembic_version"][0]["version_num"])
        with database.write() as session:
            (tables := MetaData()).reflect(session.connection())
            for table in tables.sorted_tables:
                session.execute(table.delete())
                moments = {c.name for c in table.columns if isinstance(c.type, DateTime)}
                for row in rows[table.name]:
                    times = {
                        name: datetime.fromisoformat(row[name]).replace(tzinfo=UTC)
                        for name in moments
                        if row[name]
                    }
                    filled = {name: value for name, value in row.items() if value is not None}
                    session.execute(table.insert().values(filled | times))
            if url.startswith("postgresql"):
                session.execute(text("SELECT setval('events_id_seq', 1000)"))


def holds(now, then):
    """Whether all that was there still is. Fields may have been added."""
    if isinstance(then, dict):
        return all(key in now and holds(now[key], value) for key, value in then.items())
    if isinstance(then, list):
        return len(now) == len(then) and all(map(holds, now, then))
    return now == then


@every_format
def test_the_service_answers_as_it_did_and_runs_the_queued_job(folder, new_database, tmp_path):
    state, url = json.loads((folder / "state.json").read_text()), new_database()
    restore(url, state["rows"])
    with Deployment(tmp_path, database_url=url) as deployment:
        shutil.copytree(folder / "storage", deployment.storage)
        api = deployment.listen("serve")
        api.headers["Authorization"] = f"Bearer fairhead_{state['key']}"
        for path, answer in state["answers"].items():
            assert holds(body(api.get(path)), answer), path

        for job in state["rows"]["jobs"]:
            links = api.succeeded(job["id"])["links"]
            (tmp_path / "model.zip").write_bytes(api.get(links["download"]).content)
            scores = pd.read_csv(io.BytesIO(api.get(links["predictions"]).content)).score
            again = fairhead.load(tmp_path / "model.zip").predict(hiring(400)).score
            assert again == pytest.approx(list(scores), abs=1e-5)
            assert api.get(f"{links['report']}.html").status_code == 200
            if job["model_id"] and any(folder.glob("storage/models/*/online-*")):
                rows = hiring(400).to_dict("records")
                online = body(api.post(f"{links['model']}/predict", json={"rows": rows}))
                assert [each["score"] for each in online["predictions"]] == pytest.approx(
                    again, abs=1e-5
                )


def test_the_first_formats_models_gain_links_and_its_metadata_is_found(new_database, tmp_path):
    state, url = json.loads((FIRST / "state.json").read_text()), new_database()
    rows, metadata = state["rows"], {"team": "crédit", "git": {"dirty": False}, "tags": [1, 2]}
    [made], job = rows["models"], rows["jobs"][0]
    spec = made["summary"]["provenance"]["spec"]
    job["resolved_spec"]["metadata"] = spec["metadata"] = metadata
    child = copy.deepcopy(made) | {"id": new_id("mdl"), "job_id": new_id("job")}
    child["summary"]["provenance"]["spec"]["backbone"]["model"] = made["id"]
    uploaded = made | {"id": new_id("mdl"), "job_id": None}
    rows["models"] += [child, uploaded]
    restore(url, rows)
    with Deployment(tmp_path, database_url=url) as deployment:
        shutil.copytree(FIRST / "storage", deployment.storage)
        deployment.migrate()
        api = deployment.listen("api")
        api.headers["Authorization"] = f"Bearer fairhead_{state['key']}"
        query = {"metadata.team": "crédit", "metadata.git.dirty": False, "metadata.tags": 2}
        jobs, models = (body(api.get(f"/v1/{c}", params=query))["data"] for c in ("jobs", "models"))
        assert [each["id"] for each in jobs] == [job["id"]]
        assert [(m["id"], m["dataset"], m["parent"], m["metadata"]) for m in models] == [
            (child["id"], spec["dataset"], made["id"], metadata),
            (made["id"], spec["dataset"], None, metadata),
        ]
        assert body(api.get(models[0]["links"]["parent"])) == models[1]
        assert body(api.get(f"/v1/models/{uploaded['id']}"))["dataset"] is None


@every_format
def test_the_bundles_give_the_scores_that_they_gave(folder):
    for name, scores in json.loads((folder / "scores.json").read_text()).items():
        assert bundle_scores(folder)[name] == pytest.approx(scores, abs=1e-5)
