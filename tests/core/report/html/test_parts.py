"""The selection table, the score histograms and the model card, against the predictions."""

import io
import re
from zipfile import ZipFile

import numpy as np
import pandas as pd
import pytest
from huggingface_hub import ModelCard

import fairhead
from fairhead.report.html import report_html
from fairhead.report.html.selection import selection_csv
from tests.core.made_up import QUICK_FDR, TABLE_SPEC, applicants, hiring, metric


@pytest.fixture(scope="module")
def job():
    """`positive` is the outcome that people do not want."""
    frame = applicants().drop(columns="grade").rename(columns={"exam": "<img src=x> $a$"})
    frame.loc[::10, "sex"] = None
    spec = TABLE_SPEC | {"sensitive": ["sex", "age"], "positive": "no", "favourable": "yes"}
    result = fairhead.finetune(frame, **spec, method=QUICK_FDR)
    rows = frame.join(result.predictions.to_pandas())
    return result, rows[rows.split == "test"]


def test_the_selection_table_counts_the_favourable_outcome_and_the_unknown(job):
    result, rows = job
    table = pd.read_csv(io.BytesIO(selection_csv(result.report)))
    assert list(table.attributes.unique()) == ["sex", "age", "sex, age"]

    for name, groups in {"sex": rows.sex, "sex, age": rows.sex + ", " + rows.age}.items():
        expected = rows.prediction.eq("yes").groupby(groups.fillna("Unknown"))
        shown = table[table.attributes == name].set_index("group").sort_index()
        rates = expected.mean()
        assert list(shown.rows) == list(expected.size())
        assert list(shown.selected) == list(expected.sum())
        assert list(shown.impact_ratio) == pytest.approx(list(rates / rates.drop("Unknown").max()))


def test_the_histograms_are_those_of_the_scores(job):
    result, rows = job
    scores = result.report["scores"]
    assert len(scores["groups"]) == 4
    for group in scores["groups"]:
        own = rows.score[(rows.sex == group["key"]["sex"]) & (rows.age == group["key"]["age"])]
        expected = np.histogram(own, scores["edges"])[0] / len(own)
        assert group["model"] == pytest.approx(expected, abs=1e-5)


def test_the_bundle_has_a_card_that_the_hubs_library_reads(job, tmp_path):
    result, _ = job
    result.model.save(tmp_path / "model.zip")
    card = ModelCard(ZipFile(tmp_path / "model.zip").read("README.md").decode())

    figures = {each.metric_type: each.metric_value for each in card.data.eval_results}
    assert figures["equalized_odds_gap"] == metric(result.report, "equalized_odds_gap")
    assert card.data.pipeline_tag == "tabular-classification"
    assert r"\<img src=x\> \$a\$" in card.text
    assert fairhead.load(tmp_path / "model.zip").card == result.model.card


def test_a_check_shows_the_bound_that_settles_it():
    require = {"accuracy": {"min": 0.99}, "balanced_accuracy": {"min": 0.55}}
    report = fairhead.finetune(hiring(), **TABLE_SPEC, method=QUICK_FDR, require=require).report
    checks = {check["status"]: check for check in report["verdict"]["checks"]}

    shown = dict(
        re.findall(r"one-sided bound it is at (most|least) ([\d.]+)%", report_html(report))
    )

    assert float(shown["most"]) == pytest.approx(100 * checks["missed"]["high"], abs=0.1)
    assert float(shown["least"]) == pytest.approx(100 * checks["met"]["low"], abs=0.1)
