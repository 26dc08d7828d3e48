"""MLflow models. Their loader repeats Fairhead's rules for inputs, so both must give one answer."""

import io
import warnings
from dataclasses import replace
from zipfile import ZipFile

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import fairhead
from fairhead.bundle.importing.conversion import convert
from tests import boosters, checkpoints
from tests.core.made_up import QUICK_FDR, TABLE_SPEC, applicants, hiring, picture
from tests.core.modalities.test_deep_images import RAMP, SIDEWAYS, colour_png, tiff, unsigned_tiff
from tests.support import ROOT
from tests.tracking import load_export


def exported(model, folder):
    model.export(folder / "mlflow.zip", "mlflow")
    return load_export(folder / "mlflow.zip")


def assert_agrees(served, model, frame, own_input=None):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        found, expected = served.predict(frame), model.predict(own_input or frame)
    assert list(found.columns) == served.metadata.get_output_schema().input_names()
    assert list(found.index) == list(frame.index)
    assert list(found.prediction) == list(expected.prediction)
    np.testing.assert_allclose(found.score, expected.score, rtol=0, atol=1e-5)
    if expected.probability is not None:
        np.testing.assert_allclose(found.probability, expected.probability, rtol=0, atol=1e-5)
    return found, expected


@pytest.fixture(scope="module")
def table():
    frame, random = hiring(1500).rename(columns={"exam": "score"}), np.random.default_rng(0)
    frame["zip"] = random.choice([101, 202, 303, -999], len(frame))
    frame["years"] = random.choice([1, 2, 3, 40, -999], len(frame))
    frame["code"] = random.choice(["410.1", "410.10", "007"], len(frame))
    frame["rate"] = random.choice([0.1, 0.7], len(frame)).astype(np.float32)
    frame["term"] = pd.to_timedelta(random.choice([30, 60], len(frame)), "D")
    frame["dose"] = random.choice([0.1, 0.2, 0.4, -9.9], len(frame)).astype(np.float32)
    frame["branch"] = random.choice([2**53, 2**53 + 1], len(frame))
    frame["member"] = random.random(len(frame)) < 0.5
    frame["vector"] = list(random.normal(size=(len(frame), 3)))
    frame.loc[::7, "score"], frame.loc[::11, "city"] = np.nan, None
    return frame


@pytest.fixture(scope="module")
def network(table, tmp_path_factory):
    spec = TABLE_SPEC | {"method": QUICK_FDR, "categorical": ["zip", "rate", "term", "branch"]}
    model = fairhead.finetune(table, read={"missing": ["-999", "-9.9", "Exempt"]}, **spec).model
    return model, exported(model, tmp_path_factory.mktemp("network"))


def test_a_network_takes_the_frame_that_it_was_trained_on(network, table):
    model, served = network
    assert served.metadata.get_input_schema().input_names() == model.preprocessor.encoder.columns
    assert_agrees(served, model, table.sample(frac=1, random_state=0))
    assert_agrees(served, model, table.astype({"city": "category", "years": "Int64"}))
    assert_agrees(served, model, table[:50].astype({"rate": "category", "dose": "Float32"}))
    assert list(served.predict(table[:0]).columns) == ["prediction", "score", "probability"]


@pytest.mark.parametrize(
    ("column", "cells"),
    [
        ("city", ["  oSLO. ", "Ｌｉｍａ", "Pu ne", "Atlantis", "", "?", "n/A", "Exempt", None]),  # noqa: RUF001
        ("city", [None, None]),
        ("zip", [101.0, np.nan, 303.0, -999.0, 7.5]),
        ("zip", ["101", "0101", "202.000", "+303", "-999", "-999.0", "none", "1.01e2"]),
        ("code", ["410.1", "410.10", "410.100", "7", " 007"]),
        ("code", [7, 8]),
        ("member", [True, None, False]),
        ("member", [1, 0]),
        ("member", ["TRUE", "false"]),
        ("years", ["3", " 2.5 ", "1e1", "\N{MINUS SIGN}1", "NA", "?", "Exempt", "-999"]),
        ("score", [None, None]),
    ],
)
def test_odd_cells_are_read_as_fairhead_reads_them(network, table, column, cells):
    model, served = network
    assert_agrees(served, model, table[: len(cells)].assign(**{column: cells}))


@pytest.mark.parametrize(
    ("column", "cells"),
    [
        ("years", [1, "many"]),
        ("years", [1, np.inf]),
        ("code", [7.0, 410.1]),
        ("zip", ["101", "202,0"]),
        ("zip", ["101", "$202"]),
        ("branch", [None, 2**53 + 1]),
        ("city", ["Oslo", ["Lima"]]),
        ("vector", [[1, 2, 3], [1, 2]]),
        ("vector", [[1, 2, 3], None]),
    ],
)
def test_a_wrong_cell_is_named(network, table, column, cells):
    with pytest.raises(Exception, match=f"Row 1 of column '{column}'") as refusal:
        network[1].predict(table[:2].assign(**{column: cells}))
    assert refusal.value.get_http_status_code() == 400


def test_an_unseen_category_gives_a_warning(network, table):
    with pytest.warns(UserWarning, match="'city': 'Atlantis'"):
        network[1].predict(table[:2].assign(city=["OSLO", "Atlantis"]))


def test_it_holds_no_pickle_and_needs_no_fairhead(network, tmp_path):
    network[0].export(tmp_path / "mlflow.zip", "mlflow")
    with ZipFile(tmp_path / "mlflow.zip") as archive:
        endings = {name.rpartition(".")[2] for name in archive.namelist()}
        (code,) = (archive.read(name) for name in archive.namelist() if name.endswith(".py"))
        assert b"fairhead" not in archive.read("requirements.txt")
    assert endings == {"MLmodel", "txt", "yaml", "py", "json", "onnx"}
    assert b"import fairhead" not in code
    assert b"from fairhead" not in code


def test_a_booster_of_three_classes_gives_each_ones_score(tmp_path):
    frame = applicants(1500).drop(columns="hired")
    frame.loc[::7, "exam"], frame.loc[::11, "city"] = np.nan, None
    spec = TABLE_SPEC | {"label": "grade", "backbone": {"name": "lightgbm"}}
    model = fairhead.finetune(frame, **spec).model
    found, expected = assert_agrees(exported(model, tmp_path), model, frame)
    by_class = found[["score_a", "score_b", "score_c"]]
    np.testing.assert_allclose(by_class, expected.class_scores, rtol=0, atol=1e-5)


def test_an_uploaded_booster_scores_its_own_frame(tmp_path):
    own, frame = boosters.trained("xgboost"), boosters.applicants()
    description = {"library": "xgboost", "classes": [0, 1], "positive": 1}
    convert(str(boosters.save(own, tmp_path)), description, str(tmp_path / "bundle.zip"))
    model = fairhead.load(tmp_path / "bundle.zip")
    found, _ = assert_agrees(exported(model, tmp_path), model, frame)
    at_home = own.predict_proba(frame[own.feature_names_in_])[:, 1]
    np.testing.assert_allclose(found.score, at_home, rtol=0, atol=1e-5)


def test_a_text_model_reads_pairs_of_odd_texts(tmp_path):
    checkpoints.save(tmp_path / "own", *checkpoints.classifier("bert", num_hidden_layers=1))
    checkpoints.zipped(tmp_path / "own")
    description = {"library": "transformers", "text_column": ["post", "reply"]}
    convert(str(tmp_path / "own.zip"), description, str(tmp_path / "bundle.zip"))
    model = fairhead.load(tmp_path / "bundle.zip")
    texts = [*checkpoints.ODD_TEXTS, None, *checkpoints.posts(20).post]
    frame = pd.DataFrame({"reply": texts[::-1], "post": texts})
    long = " ".join(checkpoints.posts(300).post)
    frame.loc[len(frame)], frame.loc[len(frame)] = (
        (long[:1700], long[500:4000]),
        (long[500:4000], long[:1700]),
    )
    found, _ = assert_agrees(exported(model, tmp_path), model, frame)
    assert found.score.std() > 1e-3


def test_an_image_model_reads_files_of_any_size_and_depth(tmp_path):
    def saved(image, **options):
        image.save(file := io.BytesIO(), "PNG", **options)
        return file.getvalue()

    random = np.random.default_rng(0)
    noise = Image.fromarray(random.integers(256, size=(50, 70, 4), dtype=np.uint8))
    files = [picture(random, 1, 0), saved(noise), saved(noise.convert("P"), exif=SIDEWAYS)]
    files += [tiff((RAMP * 16).astype(kind)) for kind in (np.uint16, np.float32)]
    files += [colour_png(RAMP * 16), unsigned_tiff(RAMP << 24)]
    model = fairhead.load(ROOT / "tests" / "contract" / "format-1" / "images.zip")
    backbone = replace(model.manifest.backbone, grey_range=(0.0, 4096.0))
    model = replace(model, manifest=model.manifest.model_copy(update={"backbone": backbone}))

    served = exported(model, tmp_path)
    found, _ = assert_agrees(served, model, pd.DataFrame({"image": files}), files)
    assert found.score.std() > 1e-4
    with pytest.raises(Exception, match="Row 1 of column 'image'"):
        served.predict(pd.DataFrame({"image": [files[0], b"not an image"]}))
