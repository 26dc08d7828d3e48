"""Records what this version stores: `python -m tests.contract.record_state FOLDER`.

Run it for a release that changes a stored format, into a new folder. Old ones are never rewritten.
"""

import json
import shutil
import sys
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory
from zipfile import ZIP_DEFLATED, ZipFile

import numpy as np
import safetensors.torch
import timm
from sqlalchemy import MetaData

import fairhead
from fairhead.bundle.importing.conversion import convert
from fairhead_store.api_keys import create_key
from fairhead_store.database import Database
from fairhead_store.settings import sqlite_url
from tests.core.bundle.test_uploaded_networks import DESCRIPTION
from tests.core.made_up import hiring
from tests.services import QUICK, QUICK_METHOD, Deployment, body

SPEC = {"label": "hired", "sensitive": ["sex"], "method": QUICK_METHOD}
IMAGES = np.random.default_rng(0).integers(0, 256, (3, 40, 50, 3), dtype=np.uint8)
ADULT = Path(__file__).parents[2] / "examples" / "adult.csv.gz"


def record_service(folder, scratch):
    hiring(400).to_csv(scratch / "rows.csv", index=False)
    url = sqlite_url(scratch / "fairhead-data" / "fairhead.db")
    with Deployment(scratch) as deployment:
        api = deployment.listen("serve")
        dataset = api.upload(scratch / "rows.csv")
        spec = SPEC | {"backbone": {"hidden": [4], "epochs": 2}, "fairness": {"max_gap": 0.3}}
        spec |= {"name": "hiring", "metadata": {"team": "crédit", "git": {"dirty": False}}}
        job = api.succeeded(api.submit(dataset, spec))
        body(api.post(f"{job['links']['model']}/predict", json={"rows": []}))
        api.submit(dataset, spec | {"queue": "gpu", "name": "later"})
        paths = [f"/v1/datasets/{dataset}", "/v1/project/webhook-secret"]
        paths += [job["links"][name] for name in ("self", "events", "report", "model")]
        paths.append("/v1/models?name=hiring&metadata.team=crédit&metadata.git.dirty=false")
        answers = {path: body(api.get(path)) for path in paths}
    with closing(Database(url)) as database:
        _, key = create_key(database, "default")
        with database.read() as session:
            (tables := MetaData()).reflect(session.connection())
            rows = {
                table.name: [dict(row) for row in session.execute(table.select()).mappings()]
                for table in tables.sorted_tables
            }
    for job_row in rows["jobs"]:
        job_row.update(queue="any", worker=None)
    state = {"key": key.removeprefix("fairhead_"), "answers": answers, "rows": rows}
    (folder / "state.json").write_text(json.dumps(state, default=str) + "\n")
    ignored = shutil.ignore_patterns("cache", "scratch")
    shutil.copytree(deployment.storage, folder / "storage", ignore=ignored)


def record_bundles(folder, scratch):
    small = {"backbone": {"hidden": [8], "epochs": 1}, "split": {"test": 0.96}}
    fairhead.finetune(ADULT, **QUICK | small).model.save(folder / "table.zip")
    # Two values for each weight, so that the bundle packs small.
    weights = timm.create_model("test_resnet", num_classes=2, zero_init_last=False).state_dict()
    signs = {k: v.sign() * v.abs().mean() if v.ndim > 1 else v for k, v in weights.items()}
    safetensors.torch.save_file(signs, scratch / "weights")
    convert(str(scratch / "weights"), DESCRIPTION, str(scratch / "images.zip"))
    with (
        ZipFile(scratch / "images.zip") as plain,
        ZipFile(folder / "images.zip", "w", ZIP_DEFLATED) as packed,
    ):
        for name in plain.namelist():
            packed.writestr(name, plain.read(name))
    (folder / "scores.json").write_text(json.dumps(bundle_scores(folder)) + "\n")


def bundle_scores(folder):
    return {
        name: fairhead.load(folder / name).predict(rows).score[:20].tolist()
        for name, rows in {"table.zip": ADULT, "images.zip": IMAGES}.items()
    }


if __name__ == "__main__":
    (target := Path(sys.argv[1])).mkdir()
    with TemporaryDirectory() as temporary:
        record_service(target, Path(temporary))
        record_bundles(target, Path(temporary))
