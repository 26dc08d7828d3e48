"""A team's own booster, from its file to predictions, audits and exports."""

import json
import pickle
from dataclasses import replace
from zipfile import ZipFile

import numpy as np
import onnxruntime
import pyarrow as pa
import pytest
from scipy.special import expit, logit

import fairhead
from fairhead.backbones.boosters.trees import Tree
from fairhead.bundle.importing.conversion import convert
from fairhead.modalities.base import Feature
from fairhead.modalities.table.tree_encoding import TreeEncoder
from tests.boosters import COLUMNS, LIBRARIES, applicants, save, scores_at_home, train, trained
from tests.core.pipeline.test_later_files import run

BINARY = {"classes": [0, 1], "positive": 1}


def imported(library, home, folder, **description):
    """As an upload does it, but in this process."""
    description = {"library": library, **BINARY, **description}
    convert(str(save(home, folder)), description, str(folder / "model.zip"))
    return fairhead.load(folder / "model.zip")


def onnx_scores(model, frame, folder):
    model.export(folder / "model.onnx", "onnx")
    session = onnxruntime.InferenceSession(folder / "model.onnx")
    feed = {}
    for wanted, name in zip(session.get_inputs(), COLUMNS, strict=True):
        if wanted.type == "tensor(string)":
            feed[wanted.name] = np.array([str(cell) for cell in frame[name]], object)
        else:
            feed[wanted.name] = frame[name].to_numpy(np.float64)
    return session.run(["class_scores"], feed)[0]


@pytest.fixture(scope="module")
def frame():
    return applicants(seed=1)


@pytest.mark.parametrize("library", LIBRARIES)
@pytest.mark.parametrize("label", ["repaid", "grade"])
def test_it_scores_as_at_home_from_a_frame_a_file_and_onnx(library, label, frame, tmp_path):
    home = trained(library, label)
    expected = home.predict_proba(frame[COLUMNS])
    model = imported(library, home, tmp_path, classes=home.classes_.tolist())
    frame.to_csv(tmp_path / "rows.csv", index=False)
    for rows in (frame, frame[frame.columns[::-1]], tmp_path / "rows.csv"):
        np.testing.assert_allclose(model.predict(rows).class_scores, expected, atol=1e-6)
    np.testing.assert_allclose(onnx_scores(model, frame, tmp_path), expected, atol=1e-5)


@pytest.mark.parametrize("library", LIBRARIES)
def test_an_audit_counts_the_decisions_made_at_home(library, frame, tmp_path):
    imported(library, trained(library), tmp_path, classes=["yes", "no"], positive="yes")
    rows = frame.assign(repaid=np.where(frame["repaid"], "yes", "no"))
    report = fairhead.audit(rows, model=tmp_path / "model.zip", label="repaid", sensitive=["sex"])
    right = trained(library).predict(frame[COLUMNS]) == frame["repaid"]
    assert report["test"]["model"]["metrics"]["accuracy"]["value"] == pytest.approx(right.mean())


def test_other_spellings_are_matched_and_new_categories_are_missing(frame, tmp_path):
    home = trained("lightgbm")
    model = imported("lightgbm", home, tmp_path)
    renamed = frame["job"].cat.rename_categories({"clerk": "pilot"})
    rows = frame.assign(job=renamed.cat.rename_categories({"nurse": " NURSE"}))
    with pytest.warns(fairhead.InputWarning):
        found = model.predict(rows)
    assert [notice.code for notice in found.warnings] == ["unseen_categories", "respelled_values"]
    expected = home.predict_proba(frame[COLUMNS].assign(job=renamed))
    np.testing.assert_allclose(found.class_scores, expected, atol=1e-12)


@pytest.mark.parametrize("library", LIBRARIES)
def test_categories_that_look_like_numbers_stay_text_in_a_file(library, frame, tmp_path):
    def with_rates(rows):
        rates = rows["job"].cat.rename_categories(["5%", "10%", "12.5%", "15%", "20%"])
        return rows.assign(**{"job": rows["branch"], "interest rate": rates})

    home, rows = train(library, with_rates(applicants())), with_rates(frame)
    expected = home.predict_proba(rows.drop(columns=["sex", "repaid", "grade"]))[:, 1]
    model = imported(library, home, tmp_path)
    rows.to_csv(path := tmp_path / "rows.csv", index=False)
    job = run({"kind": "predict", "model": "model"}, tmp_path, model, data=path)
    for scores in (job.predictions["score"], model.predict(path).score):
        np.testing.assert_allclose(scores, expected, atol=1e-6)


def test_a_question_mark_that_was_a_category_stays_one(frame, tmp_path):
    def marked(rows):
        jobs = rows["job"].fillna("None").cat.rename_categories({"None": " ?", "clerk": " clerk"})
        return rows.assign(job=jobs, owns_home=rows["owns_home"].astype("category"))

    home, rows = train("lightgbm", marked(applicants())), marked(frame)
    model, expected = imported("lightgbm", home, tmp_path), home.predict_proba(rows[COLUMNS])
    np.testing.assert_allclose(model.predict(rows).class_scores, expected, atol=1e-12)
    np.testing.assert_allclose(onnx_scores(model, rows, tmp_path), expected, atol=1e-6)
    report = fairhead.audit(rows, model=tmp_path / "model.zip", label="repaid", sensitive=["sex"])
    assert "blank_category" in [warning["code"] for warning in report["warnings"]]


def test_categories_that_would_be_read_as_one_are_refused(tmp_path):
    rows = applicants()
    rows["job"] = rows["job"].cat.rename_categories({"nurse": "clerk "})
    with pytest.raises(fairhead.InputError, match="'clerk ', 'clerk', which Fairhead reads as one"):
        imported("lightgbm", train("lightgbm", rows), tmp_path)


def test_xgboost_scores_as_at_home_once_it_is_given_the_categories_that_it_lost(frame, tmp_path):
    def french(rows):
        return rows.assign(job=rows["job"].cat.rename_categories({"nurse": "infirmière"}))

    home, rows = train("xgboost", french(applicants())), french(frame)
    categories = json.dumps({"job": list(rows["job"].cat.categories)})
    model = imported("xgboost", home, tmp_path, categories=categories)
    expected = home.predict_proba(rows[COLUMNS])[:, 1]
    np.testing.assert_allclose(model.predict(rows).score, expected, atol=1e-6)


@pytest.mark.parametrize("library", LIBRARIES)
def test_the_native_file_runs_without_fairhead(library, frame, tmp_path):
    model = imported(library, trained(library), tmp_path)
    booster = model.backbone.with_trees([Tree.constant(0.5, output=0)])
    longer = replace(model, backbone=booster, head=replace(model.head, bias=[0.1, 0.2]))
    path = tmp_path / f"fair.{model.manifest.family.formats['native']}"
    longer.export(path, "native")
    scores, _, notes = scores_at_home(path, frame[COLUMNS])
    before = trained(library).predict_proba(frame[COLUMNS])[:, 1]
    np.testing.assert_allclose(scores, expit(logit(before) - 0.4), atol=1e-6)
    np.testing.assert_allclose(scores, longer.predict(frame).score, atol=1e-6)
    assert notes["outputs"] == [1]
    with pytest.raises(fairhead.InputError, match="Export it as onnx or native"):
        model.export(path, "safetensors")


@pytest.mark.parametrize(
    ("library", "label", "names", "positive"),
    [
        (None, "repaid", ["no", "yes"], "no"),
        (None, "grade", ["c", "a", "b"], None),
        ("xgboost", "grade", ["c", "a", "b"], None),
        ("lightgbm", "repaid", ["no", "yes"], "no"),
    ],
)
def test_every_format_gives_a_jobs_scores(library, label, names, positive, frame, tmp_path):
    """For a new booster and an uploaded one, also where the job orders the classes otherwise."""
    rows, backbone = frame[[*COLUMNS, "sex"]], {"name": "lightgbm"}
    rows = rows.assign(outcome=np.array(names)[frame[label]])
    rows.to_csv(tmp_path / "rows.csv", index=False)
    if library:
        imported(library, trained(library, label), tmp_path, classes=names, positive=names[1])
        backbone = {"model": str(tmp_path / "model.zip")}
    spec = {"label": "outcome", "positive": positive, "backbone": backbone}
    categorical = [] if library else ["branch"]
    result = fairhead.finetune(
        tmp_path / "rows.csv", sensitive=["sex"], categorical=categorical, **spec
    )
    result.model.save(tmp_path / "fair.zip")
    model = fairhead.load(tmp_path / "fair.zip")
    found = model.predict(rows)
    np.testing.assert_allclose(found.score, result.predictions["score"], atol=1e-6)
    assert (found.prediction == rows["outcome"]).mean() > 0.55
    np.testing.assert_allclose(onnx_scores(model, rows, tmp_path), found.class_scores, atol=1e-5)

    path = tmp_path / f"fair.{model.manifest.family.formats['native']}"
    model.export(path, "native")
    scores, _, notes = scores_at_home(path, rows[COLUMNS])
    expected = found.class_scores[:, [model.classes.index(name) for name in notes["outputs"]]]
    np.testing.assert_allclose(scores.reshape(expected.shape), expected, atol=1e-5)
    if library:
        assert notes["outputs"] == (names if len(names) > 2 else names[1:])


def test_a_new_boosters_encoder_keeps_numbers_and_the_frames_categories():
    table = pa.table(
        {"n": [1.5, None, 1e12], "c": ["b", "NA", "a"], "k": [30, 4, 4], "e": [[1.0, 2.0]] * 3}
    )
    kinds = ["numeric", "categorical", "categorical", "embedding"]
    encoder = TreeEncoder.fit(table, list(map(Feature, table.column_names, kinds)))
    encoder = TreeEncoder.from_json(json.loads(json.dumps(encoder.to_json())))
    expected = [[1.5, 1, 0, 1, 2], [np.nan, np.nan, 1, 1, 2], [1e12, 0, 1, 1, 2]]
    np.testing.assert_array_equal(encoder.encode(table), expected)
    columns = {column.name: column.categories for column in encoder.tree_columns}
    assert columns == {"n": None, "c": ["a", "b"], "k": [30, 4], "e_0": None, "e_1": None}


@pytest.mark.parametrize(
    ("description", "changes", "message"),
    [
        ({}, {"exclude": ["yearly income"]}, "reads 'yearly income'"),
        ({"positive": 0}, {}, "score for 0 is lower"),
        ({"label": "approved"}, {}, "no use for a new task"),
        ({}, {"backbone": {"name": "xgboost"}}, "does not train new ones"),
    ],
)
def test_a_job_that_does_not_fit_it_is_refused(description, changes, message, frame, tmp_path):
    imported("lightgbm", trained("lightgbm"), tmp_path, **description)
    spec = {
        "label": "repaid",
        "sensitive": ["sex"],
        "backbone": {"model": str(tmp_path / "model.zip")},
    }
    with pytest.raises(fairhead.InputError, match=message):
        fairhead.finetune(frame, **spec | changes)


def test_files_that_do_not_describe_a_classifier_are_refused(tmp_path):
    path = save(trained("lightgbm"), tmp_path)
    with pytest.raises(fairhead.InputError, match="Give library"):
        fairhead.import_model(path)
    with pytest.raises(fairhead.InputError, match="1 outputs, but 3 classes"):
        imported("lightgbm", trained("lightgbm"), tmp_path, classes=[0, 1, 2])
    with pytest.raises(fairhead.InputError, match="does not say for which class"):
        imported("lightgbm", trained("lightgbm"), tmp_path, classes=["a", "b"], positive=None)
    path.write_bytes(pickle.dumps(trained("lightgbm")))
    with pytest.raises(fairhead.InputError, match=r"is a pickle.*save_model"):
        fairhead.import_model(path, library="lightgbm", **BINARY)


@pytest.mark.parametrize(
    ("old", "new"), [(b"split_feature=0", b"split_feature=9"), (b" debt ", b" de t ")]
)
def test_an_uploaded_bundle_has_its_trees_checked(old, new, tmp_path):
    imported("lightgbm", trained("lightgbm"), tmp_path)
    with ZipFile(tmp_path / "model.zip") as whole, ZipFile(tmp_path / "bad.zip", "w") as bad:
        for name in whole.namelist():
            bad.writestr(name, whole.read(name).replace(old, new))
    with pytest.raises(fairhead.InputError, match=r"broken branch|do not fit"):
        convert(str(tmp_path / "bad.zip"), None, str(tmp_path / "out.zip"))


def test_the_library_imports_a_booster_and_its_bundle(frame, tmp_path):
    path = save(trained("xgboost"), tmp_path, "ubj")
    fairhead.import_model(path, library="xgboost", **BINARY).save(tmp_path / "model.zip")
    found = fairhead.import_model(tmp_path / "model.zip").predict(frame).prediction
    np.testing.assert_array_equal(found, trained("xgboost").predict(frame[COLUMNS]))
