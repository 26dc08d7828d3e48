"""Each library's files, against that library's own predictions."""

import json
import re

import lightgbm
import numpy as np
import onnxruntime
import pandas as pd
import pytest
import xgboost
from scipy.special import expit, softmax

from fairhead.backbones.architecture import TreeColumn
from fairhead.backbones.boosters.lightgbm_model import LightGbmModel, grown_trees
from fairhead.backbones.boosters.trees import Tree, add_trees
from fairhead.backbones.boosters.xgboost_model import XgBoostModel
from fairhead.common.errors import InputError
from fairhead.common.onnx_graph import Graph
from tests.boosters import COLUMNS, JOBS, LIBRARIES, applicants, save, train, trained

MODELS = {"lightgbm": LightGbmModel, "xgboost": XgBoostModel}
FOREST = {"boosting_type": "rf", "subsample": 0.6, "subsample_freq": 1}
KINDS = [
    ("lightgbm", {}),
    ("lightgbm", {"label": "grade"}),
    ("lightgbm", {"sigmoid": 0.6}),
    ("lightgbm", {"objective": "cross_entropy", "boost_from_average": False}),
    ("lightgbm", {"boosting_type": "dart", "n_estimators": 10}),
    ("lightgbm", FOREST),
    ("lightgbm", {"zero_as_missing": True}),
    ("lightgbm", {"use_missing": False}),
    ("xgboost", {}),
    ("xgboost", {"label": "grade"}),
    ("xgboost", {"label": "grade", "objective": "multi:softmax", "num_parallel_tree": 2}),
    ("xgboost", {"booster": "dart", "rate_drop": 0.3, "n_estimators": 10}),
    ("xgboost", {"base_score": 0.2, "max_cat_to_onehot": 10, "num_parallel_tree": 3}),
]


def read(library, model, folder, suffix="json"):
    return MODELS[library].from_bytes(save(model, folder, suffix).read_bytes())


def as_matrix(frame):
    codes = {name: frame[name].cat.codes.replace(-1, np.nan) for name in ("job", "branch")}
    return frame[COLUMNS].assign(**codes).to_numpy(np.float64)


def probabilities(margins):
    return softmax(margins, axis=1) if margins.shape[1] > 1 else expit(margins * [-1, 1])


def by_onnx(model, matrix, folder):
    graph = Graph()
    rows = graph.input("rows", np.float64, ["batch", model.width])
    margins = add_trees(graph, rows, model.trees(), model.width, model.output_count)
    graph.output("margins", margins, np.float64, ["batch", model.output_count])
    graph.save(folder / "trees.onnx", {})
    return onnxruntime.InferenceSession(folder / "trees.onnx").run(None, {"rows": matrix})[0]


def reopened(library, content, folder):
    """The probabilities of a frame, by each way that the library has to open a file."""
    path = folder / f"out.{'txt' if library == 'lightgbm' else 'json'}"
    path.write_bytes(content)
    if library == "lightgbm":
        return [lightgbm.Booster(model_file=path).predict]
    booster, wrapper = xgboost.Booster(model_file=path), xgboost.XGBClassifier()
    wrapper.load_model(path)

    def by_booster(frame):
        rows = xgboost.DMatrix(frame, enable_categorical=True)
        return probabilities(booster.predict(rows, output_margin=True).reshape(len(frame), -1))

    return [wrapper.predict_proba, by_booster]


def refusal(call, *arguments):
    with pytest.raises(InputError) as caught:
        call(*arguments)
    return caught.value


@pytest.fixture(scope="module")
def frame():
    """New rows, with gaps also where training had none."""
    rows = applicants(seed=1)[COLUMNS]
    return rows.mask(np.arange(len(rows))[:, None] % 20 == [0, 1, 2, 3, 4, -1])


@pytest.fixture(scope="module")
def grower(frame):
    target = np.sin(np.nan_to_num(as_matrix(frame)) @ [0.1, 1, 1, 1, 1, 1])
    rows = lightgbm.Dataset(as_matrix(frame), target, categorical_feature=[2, 3])
    settings = {"verbose": -1, "num_leaves": 12, "learning_rate": 0.5, "min_data_per_group": 5}
    return lightgbm.train(settings, rows, 4)


@pytest.mark.parametrize(("library", "settings"), KINDS, ids=str)
def test_a_model_scores_as_at_home_and_takes_more_trees(library, settings, frame, grower, tmp_path):
    home, matrix = train(library, **settings), as_matrix(frame)
    model = read(library, home, tmp_path)
    model.check_trees()
    before = model.margins(matrix)
    np.testing.assert_allclose(probabilities(before), home.predict_proba(frame), atol=1e-6)

    last = model.output_count - 1
    added = [Tree(t.splits, t.leaf_values, t.leaf_counts, last) for t in grown_trees(grower)]
    longer = model.with_trees([*(tree.scaled(2, 0.25) for tree in added), Tree.constant(-0.3)])
    expected = before.copy()
    expected[:, last] += 2 * grower.predict(matrix) + 0.25 * len(added)
    expected[:, 0] -= 0.3
    np.testing.assert_allclose(longer.margins(matrix), expected, atol=1e-5)
    np.testing.assert_allclose(by_onnx(longer, matrix, tmp_path), expected, atol=1e-5)
    np.testing.assert_allclose(longer.contributions(matrix[:50]).sum(2), expected[:50], atol=1e-4)
    for predict in reopened(library, longer.to_bytes({"note": "a=b"}), tmp_path):
        found = predict(frame).reshape(len(frame), -1)
        np.testing.assert_allclose(found, probabilities(expected)[:, -found.shape[1] :], atol=1e-5)


@pytest.mark.parametrize("library", LIBRARIES)
def test_onnx_agrees_with_the_library_on_either_side_of_each_threshold(library, frame, tmp_path):
    model = read(library, trained(library), tmp_path)
    splits = [s for tree in model.trees() for s in tree.splits if s.feature == 0]
    edges = np.array([split.threshold for split in splits])
    values = np.concatenate([edges, np.nextafter(edges, np.inf), np.nextafter(edges, -np.inf)])
    matrix = np.tile(as_matrix(frame)[:10], (len(values), 1))
    matrix[:, 0] = values.repeat(10)
    np.testing.assert_allclose(by_onnx(model, matrix, tmp_path), model.margins(matrix), atol=1e-5)


@pytest.mark.parametrize("library", LIBRARIES)
def test_added_trees_get_the_contributions_that_lightgbm_gave_them(
    library, frame, grower, tmp_path
):
    model, matrix = read(library, trained(library), tmp_path), as_matrix(frame)[:100]
    added = model.with_trees(grown_trees(grower)).contributions(matrix) - model.contributions(
        matrix
    )
    np.testing.assert_allclose(added[:, 0], grower.predict(matrix, pred_contrib=True), atol=1e-5)


def test_the_users_trees_come_back_unchanged(grower, tmp_path):
    text = save(trained("lightgbm"), tmp_path).read_text()
    longer = LightGbmModel(text).with_trees(grown_trees(grower)).to_bytes().decode()
    assert text[text.index("Tree=0") : text.index("end of trees")] in longer

    home = trained("xgboost")
    kept = home.best_iteration + 1
    assert kept < home.get_booster().num_boosted_rounds()
    longer = read("xgboost", home, tmp_path, "ubj").with_trees(grown_trees(grower))
    booster = xgboost.Booster(model_file=bytearray(longer.to_bytes()))
    assert booster.get_dump(with_stats=True)[:-4] == home.get_booster().get_dump("", True)[:kept]
    assert booster.best_iteration == kept + 3


def test_an_xgboost_model_that_was_pruned_is_read(tmp_path):
    frame = applicants().drop(columns=["job", "branch"])
    model = read("xgboost", train("xgboost", frame, tree_method="exact", gamma=2), tmp_path)
    assert re.search(rb'"num_deleted":"[1-9]', model.to_bytes())
    matrix = frame.iloc[:, :4].to_numpy(np.float64)
    np.testing.assert_allclose(by_onnx(model, matrix, tmp_path), model.margins(matrix), atol=1e-5)


@pytest.mark.parametrize("library", LIBRARIES)
def test_columns_and_constraints_are_read(library, tmp_path):
    signs = (1, -1, 0, 0, 0, 0, 0)
    home = train(library, applicants().assign(constant=1.0), monotone_constraints=signs)
    model = read(library, home, tmp_path)
    categories = {column.name: column.categories for column in model.columns()}
    assert (categories["job"], categories["branch"]) == (JOBS, list(range(-50, 650, 10)))
    assert (model.categorical, categories["debt"]) == ([2, 3], None)
    assert model.monotone[:5] == list(signs[:5])
    assert list(model.closed_columns) == ([6] if library == "xgboost" else [])


def test_lightgbms_unnamed_lists_of_categories_find_their_columns(tmp_path):
    frame = applicants()
    frame["children"] = pd.Categorical(frame["children"] * 2, ordered=True)
    frame["owns_home"] = frame["owns_home"].astype("category")
    frame.insert(0, "useless", pd.Categorical(["same"] * len(frame)))
    model = read("lightgbm", train("lightgbm", frame), tmp_path)
    expected = [
        list(frame[c].cat.categories) if frame[c].dtype == "category" else None for c in frame
    ]
    assert [column.categories for column in model.columns()] == expected[:7]

    frame.insert(5, "rooms", applicants(seed=2)["children"])
    model = read("lightgbm", train("lightgbm", frame), tmp_path)
    assert refusal(model.columns).code == "categories_required"
    found = model.columns(None, {"children": [0, 2, 4, 6, 8]})
    assert [column.categories for column in found] == [*expected[:5], None, *expected[5:7]]


def test_xgboost_asks_for_the_categories_that_its_file_lacks(tmp_path):
    frame, jobs = applicants(), [*JOBS[:4], "fermière"]
    frame["job"] = frame["job"].cat.rename_categories(jobs)
    model = read("xgboost", train("xgboost", frame), tmp_path)
    assert "beyond ASCII" in refusal(model.columns).message
    assert model.columns(None, {"job": jobs})[2].categories == jobs
    assert refusal(model.columns, None, {"jobs": jobs}).code == "unknown_column"
    assert "more categories" in refusal(model.columns, None, {"job": jobs[:2]}).message

    old = json.loads(save(trained("xgboost"), tmp_path).read_text())
    del old["learner"]["gradient_booster"]["model"]["cats"]
    old["version"] = [2, 1, 0]
    old["learner"]["learner_model_param"]["base_score"] = "4E-1"
    assert "3.1" in refusal(XgBoostModel.from_bytes(json.dumps(old).encode()).columns).message


def test_a_model_that_was_trained_on_an_array_needs_names(frame, grower, tmp_path):
    matrix, labels = as_matrix(frame), applicants(seed=1)["repaid"]
    rows = lightgbm.Dataset(matrix, labels, categorical_feature=[2, 3])
    booster = lightgbm.train({"objective": "binary", "verbose": -1}, rows, 5)
    model = LightGbmModel(booster.model_to_string())
    other = read("xgboost", xgboost.XGBClassifier(n_estimators=2).fit(matrix, labels), tmp_path)
    for each in (model, other):
        assert refusal(each.columns).code == refusal(each.columns, ["a"]).code == "columns_required"
        assert each.columns(COLUMNS) == [TreeColumn(name) for name in COLUMNS]

    columns = read("xgboost", trained("xgboost"), tmp_path).columns()
    (predict,) = reopened("lightgbm", model.with_columns(columns).to_bytes(), tmp_path)
    resorted = frame.assign(job=frame["job"].astype(object).astype("category"))
    np.testing.assert_array_equal(predict(resorted), booster.predict(matrix))


@pytest.mark.parametrize(
    ("library", "settings", "cause"),
    [
        ("lightgbm", {"objective": "regression"}, "regressor"),
        ("lightgbm", {"objective": "lambdarank"}, "ranker"),
        ("lightgbm", {"objective": "multiclassova", "num_class": 3}, "sum to 1"),
        (
            "lightgbm",
            {"objective": lambda raw, _: (raw - np.arange(100) % 2, raw * 0 + 1)},
            "custom",
        ),
        ("lightgbm", {"objective": "binary", "linear_tree": True}, "linear trees"),
        ("lightgbm", {"objective": "multiclass", "num_class": 3, **FOREST}, "random forest"),
        ("xgboost", {"objective": "reg:squarederror"}, "regressor"),
        ("xgboost", {"objective": "rank:pairwise"}, "ranker"),
        ("xgboost", {"objective": "binary:hinge"}, "sum to 1"),
        ("xgboost", {"objective": "binary:logistic", "booster": "gblinear"}, "no trees"),
        (
            "xgboost",
            {"objective": "multi:softprob", "num_class": 3, "multi_strategy": "multi_output_tree"},
            "vectors",
        ),
    ],
)
def test_an_unsupported_model_is_refused_with_the_cause(library, settings, cause, tmp_path):
    rows = np.random.default_rng(0).normal(size=(100, 2))
    labels, groups = rows[:, 0] > 0, [100] if cause == "ranker" else None
    if library == "lightgbm":
        data = lightgbm.Dataset(rows, labels, group=groups)
        booster = lightgbm.train(settings | {"verbose": -1}, data, 2)
    else:
        booster = xgboost.train(settings, xgboost.DMatrix(rows, labels, group=groups), 2)
    error = refusal(lambda: read(library, booster, tmp_path).check_trees())
    assert error.code == "unsupported_model"
    assert cause in error.message


@pytest.mark.parametrize("library", LIBRARIES)
def test_a_damaged_file_is_refused(library, tmp_path):
    content = save(trained(library), tmp_path).read_bytes()
    loop = (b"left_child=", b"left_child=0 ") if library == "lightgbm" else (b'n":[1,', b'n":[0,')
    other = save(trained(LIBRARIES[library == "lightgbm"]), tmp_path).read_bytes()
    for damaged in (b"", other, content[: len(content) // 2], content.replace(*loop, 1)):
        error = refusal(lambda c: MODELS[library].from_bytes(c).check_trees(), damaged)
        assert error.code == "invalid_model"


def test_a_lightgbm_file_that_has_lost_its_last_line_asks_for_the_categories(tmp_path):
    text = save(trained("lightgbm"), tmp_path).read_text().partition("pandas_categorical")[0]
    assert refusal(LightGbmModel(text).columns).code == "categories_required"
