import json
from zipfile import ZipFile

import numpy as np
import pytest

import fairhead
from tests.core.made_up import IMAGE_SPEC, QUICK_FDR, TABLE_SPEC, hiring, write_pictures


@pytest.fixture(scope="module")
def table_job(tmp_path_factory):
    path = tmp_path_factory.mktemp("model") / "model.zip"
    result = fairhead.finetune(hiring(), **TABLE_SPEC, method=QUICK_FDR)
    result.model.save(path)
    return result.predictions.to_pandas(), path


def rewritten(path, target, **members):
    with ZipFile(path) as source, ZipFile(target, "w") as copy:
        for name in source.namelist():
            change = members.get(name.partition(".")[0], lambda content: content)
            copy.writestr(name, change(source.read(name)))
    return target


def test_a_table_model_needs_neither_label_nor_sensitive_column(table_job):
    expected, path = table_job

    found = fairhead.load(path).predict(hiring()[["city", "club", "exam"]])

    assert found.prediction.tolist() == expected["prediction"].tolist()
    np.testing.assert_allclose(found.score, expected["score"], atol=1e-5)
    np.testing.assert_allclose(found.probability, expected["probability"], atol=1e-5)


def test_one_row_scores_as_it_does_among_others(table_job):
    expected, path = table_job
    found = fairhead.load(path).predict(hiring().iloc[[17]].to_dict("records"))
    np.testing.assert_allclose(found.score, expected["score"][[17]], atol=1e-5)


def test_no_rows_give_no_predictions(table_job):
    assert fairhead.load(table_job[1]).predict(hiring().head(0)).score.shape == (0,)


def test_a_bundle_holds_only_text_and_safetensors(table_job):
    with ZipFile(table_job[1]) as bundle:
        names = set(bundle.namelist())
    assert {name.partition(".")[2] for name in names - {"README.md"}} == {"json", "safetensors"}


@pytest.mark.parametrize(
    ("members", "code"),
    [
        ({"weights": lambda content: content[:-10]}, "invalid_bundle"),
        ({"manifest": lambda content: b"[]"}, "invalid_bundle"),
        (
            {"manifest": lambda c: json.dumps(json.loads(c) | {"classes": [1, 2, 3]})},
            "invalid_bundle",
        ),
        ({"manifest": lambda content: b'{"version": 99}'}, "bundle_too_new"),
    ],
)
def test_a_damaged_or_newer_bundle_is_refused(table_job, tmp_path, members, code):
    with pytest.raises(fairhead.InputError) as refusal:
        fairhead.load(rewritten(table_job[1], tmp_path / "other.zip", **members))
    assert refusal.value.code == code


def test_an_image_model_reproduces_its_job(tmp_path):
    images = write_pictures(tmp_path / "pictures.zip")
    spec = {**IMAGE_SPEC, "method": QUICK_FDR}
    result = fairhead.finetune(tmp_path / "pictures.zip", **spec)
    result.model.save(tmp_path / "model.zip")
    model, expected = fairhead.load(tmp_path / "model.zip"), result.predictions["score"].to_numpy()

    np.testing.assert_allclose(model.predict(images).score, expected, atol=1e-5)
    np.testing.assert_allclose(model.predict(images[3]).score, expected[[3]], atol=1e-5)
    assert fairhead.finetune(tmp_path / "pictures.zip", **spec).predictions == result.predictions


def test_real_faces_keep_their_decisions_with_bfloat16(real_data, tmp_path):
    archive = real_data("utkface-200-sample.zip")
    result = fairhead.finetune(
        archive,
        label="over_35",
        sensitive=["gender"],
        backbone={"image_size": 64},
        method={"name": "fdr", "learning_rate": 0.003, "epochs": 500, "alpha": 1},
        precision="bfloat16",
    )
    result.model.save(tmp_path / "model.zip")
    with ZipFile(archive) as files:
        lines = files.read("metadata.csv").decode().splitlines()[1:]
        images = [files.read(line.partition(",")[0]) for line in lines]

    found = fairhead.load(tmp_path / "model.zip").predict(images)

    assert found.prediction.tolist() == result.predictions["prediction"].to_pylist()
