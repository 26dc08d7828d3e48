"""Reasons, recounted from exported files and from the training rows."""

import lightgbm
import numpy as np
import pandas as pd
import pytest
import safetensors.numpy
import xgboost
from scipy.special import logit

import fairhead
from fairhead.data.dataset import dataset_from_table
from fairhead.pipeline.check import check_job
from fairhead.pipeline.run import run_job
from fairhead.planning.plan import Sources
from fairhead.spec import parse_spec
from tests import boosters
from tests.core.made_up import TABLE_SPEC, applicants, hiring, warning_codes
from tests.support import ROOT

RELEASED = ROOT / "tests" / "contract" / "format-1"
LINEAR = TABLE_SPEC | {"backbone": {"name": "none"}, "method": "last_ft"}


@pytest.fixture
def predict(tmp_path):
    def run(model, table, on_progress=None, **fields):
        model.save(path := tmp_path / "model.zip")
        sources = Sources({"data": dataset_from_table(table, tmp_path)}, {"model": path})
        spec = parse_spec({"kind": "predict", "dataset": "data", "model": "model", **fields})
        check_job(spec, sources)
        return run_job(spec, sources, cache=tmp_path / "cache", on_progress=on_progress)

    return run


def with_gaps(table):
    table.loc[table.exam < -1, "club"] = np.nan
    table.loc[table.exam > 1.5, "city"] = None
    return table


@pytest.fixture(scope="module")
def network():
    return fairhead.finetune(with_gaps(hiring()), **TABLE_SPEC)


def by_column(names, contributions, columns):
    """A frame like a library's contributions, with 0 for the columns that are not named."""
    named = {each: np.where(names == each, contributions, 0).sum(axis=1) for each in columns}
    return pd.DataFrame(named)


def assert_reasons(result, expected, count):
    """`expected` has each column's push toward the unfavourable outcome."""
    made = result.predictions.to_pandas()
    names = made[[f"reason_{n + 1}" for n in range(count)]].to_numpy()
    pushes = made[[f"reason_{n + 1}_contribution" for n in range(count)]].to_numpy()
    strongest = -np.sort(-expected.to_numpy(), axis=1)[:, :count]
    np.testing.assert_allclose(np.nan_to_num(pushes), strongest.clip(0), atol=1e-4)
    found = by_column(names, pushes, expected.columns)
    np.testing.assert_allclose(found, expected.where(found > 0, 0), atol=1e-4)
    assert (pd.isna(names) == np.isnan(pushes)).all()
    assert np.nanmin(pushes) > 0


def linear_pushes(result, table, tmp_path):
    """[class]: weight times distance from the training mean, for each column."""
    result.model.export(path := tmp_path / "linear.safetensors", "safetensors", outputs="per_class")
    weight = safetensors.numpy.load_file(path)["weight"]
    is_train = (result.predictions.to_pandas().split == "train").to_numpy()
    inputs = {
        "exam": table[["exam"]],
        "club": np.c_[table.club.fillna(table.club[is_train].mean()), table.club.isna()],
        "city": pd.get_dummies(table.city, dummy_na=True),
        "notes": np.stack(table.notes),
    }
    pushes, start = {}, 0
    for name, values in inputs.items():
        values = np.asarray(values, dtype=float)
        columns = weight[:, start : (start := start + values.shape[1])]
        pushes[name] = (values - values[is_train].mean(axis=0)) @ columns.T
    assert start == weight.shape[1]
    return [pd.DataFrame({n: v[:, k] for n, v in pushes.items()}) for k in range(len(weight))]


def with_notes(table):
    noise = np.random.default_rng(0).normal(size=(len(table), 3))
    return with_gaps(table).assign(notes=list(noise + table[["exam"]].to_numpy() + 5))


@pytest.mark.parametrize(("favourable", "sign"), [(None, 1), ("no", -1)])
def test_a_linear_models_reasons_are_weight_times_distance(predict, tmp_path, favourable, sign):
    table = with_notes(hiring())
    trained = fairhead.finetune(table, **LINEAR, favourable=favourable)

    result = predict(trained.model, table, reasons=3)

    no, yes = linear_pushes(trained, table, tmp_path)
    assert_reasons(result, sign * (no - yes), 3)
    assert result.report["provenance"]["spec"]["favourable"] == (favourable or "yes")
    assert result.report["warnings"] == []


def test_with_several_classes_the_likeliest_unfavourable_one_is_explained(predict, tmp_path):
    table = with_notes(applicants().drop(columns=["age", "hired"]))
    trained = fairhead.finetune(table, **LINEAR | {"label": "grade"})
    with pytest.raises(fairhead.InputError, match="which outcome is favourable"):
        predict(trained.model, table, reasons=2)
    with pytest.raises(fairhead.InputError, match="no class 'd'"):
        predict(trained.model, table, reasons=2, favourable="d")

    result = predict(trained.model, table, reasons=2, favourable="b")

    a, b, c = linear_pushes(trained, table, tmp_path)
    made = result.predictions.to_pandas()
    assert 0.2 < (made.score_a > made.score_c).mean() < 0.8
    assert_reasons(result, a.where(made.score_a > made.score_c, c, axis=0) - b, 2)


def test_a_networks_contributions_add_up_to_its_log_odds(network, tmp_path):
    table, columns = with_gaps(hiring()), ["exam", "club", "city"]
    against, toward = (
        network.model.predict(table, reasons=3, favourable=each) for each in ("yes", "no")
    )

    total = sum(
        sign * by_column(made.reasons, made.contributions, columns).sum(axis=1)
        for sign, made in [(1, toward), (-1, against)]
    )

    network.model.export(path := tmp_path / "mlp.safetensors", "safetensors", outputs="one_logit")
    weights = safetensors.numpy.load_file(path)
    train = table[network.predictions.to_pandas().split == "train"]
    cities = pd.get_dummies(train.city, dummy_na=True).mean()
    row = np.array([train.exam.mean(), train.club.mean(), train.club.isna().mean(), *cities])
    for layer in (0, 2, 4):
        row = (
            weights[f"{layer}.weight"] @ (row.clip(0) if layer else row) + weights[f"{layer}.bias"]
        )
    np.testing.assert_allclose(total + row, logit(against.score), atol=1e-4)


def test_a_rows_reasons_are_the_same_alone_and_in_a_job_of_many_batches(network, predict):
    table, fractions = with_gaps(hiring(9000, seed=1)), []

    result = predict(network.model, table, lambda at: fractions.append(at.fraction), reasons=5)

    made = result.predictions.to_pandas()
    for row in (0, 600, 8999):
        alone = network.model.predict(table[row : row + 1], reasons=5)
        names = made.loc[row, [f"reason_{n + 1}" for n in range(5)]]
        assert list(alone.reasons[0]) == [None if pd.isna(name) else name for name in names]
        pushes = made.filter(like="contribution").loc[row]
        np.testing.assert_allclose(alone.contributions[0], pushes, atol=1e-9)
    assert made.reason_3.notna().any()
    assert made[["reason_4", "reason_5_contribution"]].isna().all(axis=None)
    # A job is cancelled from within a report of progress.
    assert np.diff(fractions).max() <= 0.1
    assert network.model.predict(table[:0], reasons=2).reasons.shape == (0, 2)
    assert network.model.predict(table[:1]).reasons is None


@pytest.mark.parametrize("count", [0, -1, 101, 2.5, "4"])
def test_the_library_refuses_a_count_that_a_job_would(network, count):
    with pytest.raises(fairhead.InputError, match="from 1 to 100"):
        network.model.predict(hiring(5), reasons=count)


def test_names_stay_text_and_an_id_keeps_clear_of_them(predict, tmp_path):
    table = hiring().rename(columns={"exam": "=cmd()"})
    model = fairhead.finetune(table, **LINEAR).model

    result = predict(model, table.assign(reason_1=range(3000)), reasons=1, id_column="reason_1")

    result.save_predictions(tmp_path / "predictions.csv")
    saved = pd.read_csv(tmp_path / "predictions.csv")
    assert set(saved.reason_1.dropna()) == {"'=cmd()", "club", "city"}
    assert list(saved.id_reason_1) == list(range(3000))


def test_a_released_bundle_gives_reasons_and_says_what_it_guessed(predict):
    model, table = (
        fairhead.load(RELEASED / "table.zip"),
        pd.read_csv(ROOT / "examples/adult.csv.gz"),
    )

    result = predict(model, table[:200], reasons=2)

    assert "reference_guessed" in warning_codes(result.report)
    assert set(result.predictions["reason_1"].to_pylist()) <= set(table.columns)


def test_an_image_model_gives_no_reasons():
    with pytest.raises(fairhead.InputError, match="this model takes") as refusal:
        fairhead.load(RELEASED / "images.zip").predict([], reasons=2)
    assert (refusal.value.code, refusal.value.field) == ("reasons_unsupported", "reasons")


def own_contributions(library, path, frame):
    """[row, output, column], from a file that the library opens itself."""
    rows = frame[boosters.COLUMNS]
    if library == "lightgbm":
        found = lightgbm.Booster(model_file=path).predict(rows, pred_contrib=True)
    else:
        matrix = xgboost.DMatrix(rows, enable_categorical=True)
        found = xgboost.Booster(model_file=path).predict(matrix, pred_contribs=True)
    found = found.reshape(len(rows), -1, len(boosters.COLUMNS) + 1)[..., :-1]
    return [pd.DataFrame(each, columns=boosters.COLUMNS) for each in found.swapaxes(0, 1)]


def uploaded(library, tmp_path, label="repaid", **fields):
    frame = boosters.applicants()
    if library == "xgboost":
        fields["categories"] = {n: list(frame[n].cat.categories) for n in ("job", "branch")}
    path = boosters.save(boosters.trained(library, label), tmp_path)
    return fairhead.import_model(path, library=library, label=label, **fields)


def exported(model, library, tmp_path):
    model.export(path := tmp_path / ("out.txt" if library == "lightgbm" else "out.json"), "native")
    return path


@pytest.mark.parametrize("library", boosters.LIBRARIES)
def test_an_uploaded_boosters_reasons_are_its_librarys(library, predict, tmp_path):
    model, frame = uploaded(library, tmp_path, classes=[0, 1], positive=1), boosters.applicants(600)
    (pushes,) = own_contributions(library, exported(model, library, tmp_path), frame)

    assumed, told = (predict(model, frame, reasons=4, favourable=each) for each in (None, 0))

    assert_reasons(assumed, -pushes, 4)
    assert_reasons(told, pushes, 4)
    assert warning_codes(assumed.report) - warning_codes(told.report) == {"favourable_assumed"}


@pytest.mark.parametrize("library", boosters.LIBRARIES)
def test_a_booster_of_several_classes(library, predict, tmp_path):
    model, frame = uploaded(library, tmp_path, "grade", classes=[0, 1, 2]), boosters.applicants(600)

    result = predict(model, frame, reasons=4, favourable=2)

    low, middle, high = own_contributions(library, exported(model, library, tmp_path), frame)
    made = result.predictions.to_pandas()
    assert_reasons(result, low.where(made.score_0 >= made.score_1, middle, axis=0) - high, 4)


@pytest.mark.parametrize("source", [*boosters.LIBRARIES, "trained here"])
def test_a_fairer_boosters_reasons_cover_its_added_trees(source, predict, tmp_path):
    frame, library, backbone = boosters.applicants(2000, seed=1), "lightgbm", {"name": "lightgbm"}
    if source in boosters.LIBRARIES:
        library, backbone = source, {"model": str(tmp_path / "own.zip")}
        uploaded(library, tmp_path, classes=[0, 1], positive=1).save(backbone["model"])
    spec = {"label": "repaid", "positive": 0, "favourable": 1, "sensitive": ["sex"]}
    spec |= {"backbone": backbone, "categorical": ["branch"] * (source == "trained here")}
    model = fairhead.finetune(frame.drop(columns="grade"), **spec).model

    result = predict(model, frame := frame[:600], reasons=6)

    (pushes,) = own_contributions(library, exported(model, library, tmp_path), frame)
    # An uploaded booster's margin stays that of its own class, whatever the job's `positive`.
    against = pushes if source == "trained here" else -pushes
    assert_reasons(result, against, 6)
    unexplained = logit(result.predictions["score"].to_numpy()) - against.sum(axis=1)
    assert np.ptp(unexplained) < 1e-4
