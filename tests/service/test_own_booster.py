"""Boosters that were trained elsewhere make the round trip over HTTP."""

import pickle

import lightgbm
import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from typer.testing import CliRunner

from fairhead_cli.main import app
from fairhead_client import Client, FairheadError
from tests.boosters import COLUMNS, LIBRARIES, applicants, save, scores_at_home, train
from tests.services import problem

ROWS = applicants(6000, seed=1)
BUDGET = 0.1


@pytest.fixture(scope="module")
def client(api):
    with Client(api.url) as client:
        yield client


@pytest.fixture(scope="module")
def dataset(client, tmp_path_factory):
    path = tmp_path_factory.mktemp("applicants") / "applicants.csv"
    ROWS.to_csv(path, index=False)
    return client.upload(path)


@pytest.fixture(scope="module", params=LIBRARIES)
def uploaded(request, client, tmp_path_factory):
    home = train(request.param, monotone_constraints=(1, -1, 0, 0, 0, 0))
    path = save(home, tmp_path_factory.mktemp("booster"))
    return home, client.import_model(path, library=request.param, classes=[0, 1], positive=1)


@pytest.fixture(scope="module")
def job(client, dataset, uploaded):
    job = client.create_job(
        dataset,
        label="repaid",
        sensitive=["sex"],
        backbone={"model": uploaded[1], "unseen": ["train", "validation", "test"]},
        fairness={"notion": "demographic_parity", "max_gap": BUDGET},
    )
    return client.wait(job)


def recount(decisions, rows):
    rates = decisions.groupby(rows["sex"]).mean()
    return {
        "accuracy": (decisions == rows["repaid"]).mean(),
        "demographic_parity_gap": rates.max() - rates.min(),
    }


def test_a_predict_job_scores_as_at_home(client, dataset, uploaded):
    home, model = uploaded
    job = client.wait(client.create_job(dataset, kind="predict", model=model))
    expected = home.predict_proba(ROWS[COLUMNS])[:, 1]
    np.testing.assert_allclose(client.predictions(job)["score"], expected, atol=1e-6)


def test_the_native_file_gives_the_reports_figures(
    api, client, uploaded, job, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    words = ["models", "download", job.id, "--format", "native", "--url", api.url]
    assert CliRunner().invoke(app, words).exit_code == 0
    (path,) = tmp_path.iterdir()
    # Some rows come again with a higher income, or with more debt.
    richer = ROWS.assign(**{"yearly income": ROWS["yearly income"] + 3})
    frame = pd.concat([ROWS, richer, ROWS.assign(debt=ROWS["debt"] + 0.3)], ignore_index=True)
    scores, margins, notes = scores_at_home(path, frame[COLUMNS])
    scores, when_richer, when_indebted = np.split(scores, 3)
    assert (when_richer >= scores).all()
    assert (when_indebted <= scores).all()

    found, line = client.predictions(job).to_pandas(), client.model(job).calibration
    assert notes["calibration"] == line
    np.testing.assert_allclose(found["score"], scores, atol=1e-6)
    probability = expit(line["slope"] * margins[: len(ROWS)] + line["intercept"])
    np.testing.assert_allclose(found["probability"], probability, atol=1e-4)

    test, report = ROWS[found["split"] == "test"], client.report(job)
    before = recount(pd.Series(uploaded[0].predict(test[COLUMNS]), test.index), test)
    after = recount(pd.Series(scores > 0.5)[test.index], test)
    for figures, section in ((before, report.test.original), (after, report.test.model)):
        assert {name: section.metrics[name].value for name in figures} == pytest.approx(figures)
    assert after["demographic_parity_gap"] <= BUDGET < before["demographic_parity_gap"]


def test_a_dataset_that_lacks_a_column_is_refused(client, uploaded):
    dataset = client.upload(ROWS[:100].drop(columns="debt"))
    with pytest.raises(FairheadError, match="lacks: 'debt'") as caught:
        client.create_job(dataset, kind="predict", model=uploaded[1])
    assert caught.value.status == 422


def test_a_file_that_cannot_be_used_gets_its_cause(api, tmp_path):
    home = train("lightgbm", n_estimators=2)
    regressor = lightgbm.LGBMRegressor(n_estimators=2, verbose=-1).fit(
        ROWS[["debt"]], ROWS["grade"]
    )
    # LightGBM's own parser aborts the process on this.
    crashing = save(home, tmp_path).read_bytes().replace(b"split_gain=", b"split_gain=x")
    for content, code, cause in [
        (pickle.dumps(home), "pickle_refused", "pickle"),
        (save(regressor, tmp_path).read_bytes(), "unsupported_model", "regressor"),
        (crashing, "invalid_model", "crashed"),
    ]:
        fields = {"library": "lightgbm", "classes": "0,1", "positive": "1"}
        response = api.post("/v1/models", data=fields, files={"file": content})
        assert cause in problem(response, 422, code)["detail"]
