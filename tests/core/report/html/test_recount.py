"""A page says what it is about, and holds all that a recount needs."""

import base64
import hashlib
import html
import re
from datetime import date
from zipfile import ZipFile

import numpy as np
import pandas as pd
import pytest

import fairhead
from fairhead.data.dataset import dataset_from_table
from fairhead.pipeline.provenance import Identity
from fairhead.pipeline.run import run_job
from fairhead.planning.plan import Sources
from fairhead.report.html.markdown import comparison_markdown
from fairhead.spec import parse_spec
from tests.core.made_up import QUICK_FDR, TABLE_SPEC, hiring


def text_of(report):
    body = fairhead.report_html(report).partition("<body>")[2].partition("<pre>")[0]
    return " ".join(html.unescape(re.sub("<[^>]+>", " ", body)).split())


def charts_of(report):
    found = re.findall(r'base64,([^"]+)" alt="Chart: ([^"]+)', fairhead.report_html(report))
    return {title: html.unescape(base64.b64decode(svg).decode()) for svg, title in found}


def rows(counts):
    """From the number of rows with each (group, truth, decision)."""
    lines = [line for line, count in counts.items() for _ in range(count)]
    return pd.DataFrame(lines, columns=["g", "truth", "decision"])


def audit(frame, **fields):
    columns = {"label": "truth", "sensitive": ["g"], "prediction_column": "decision"}
    return fairhead.audit(frame, **columns | fields)


def five_classes():
    """Every recall is 70%. Truly “c”, group y is mistaken for “e”, and the others for “a”."""
    counts = {}
    for group in "xyz":
        for truth in "abcde":
            wrong = {"x": "aa", "y": "ee", "z": "ae"}[group] if truth == "c" else "cc"
            counts[group, truth, truth] = 140
            for decision in wrong:
                counts[group, truth, decision] = counts.get((group, truth, decision), 0) + 30
    return rows(counts)


def test_the_groups_and_classes_behind_the_gap_are_named_and_charted():
    report = audit(five_classes(), fairness={"max_gap": 0.05})

    assert (
        "truly “c” are predicted “a”: 30.0% of 200 rows for g=x, against 0.0% of 200 rows for "
        "g=y." in text_of(report)
    )
    chart = charts_of(report)["What makes the equalized-odds gap"]
    for label in ("Truly “c”, predicted “a”", "Highest: g=x (200)", "Lowest: g=y (200)"):
        assert label in chart


def test_the_rate_behind_the_gap_is_weighted():
    frame = five_classes()
    frame["w"] = np.where((frame.g == "y") & (frame.decision == "e") & (frame.truth == "c"), 7, 1)

    text = text_of(audit(frame, sample_weight="w"))

    # 60 rows of weight 7, beside 140 of weight 1.
    assert "truly “c” are predicted “e”: 75.0% of 200 rows for g=y, against 0.0%" in text
    assert "Every rate is weighted by “w”" in text


TWO_CLASSES = {
    **{("x", "yes", "yes"): 180, ("x", "yes", "no"): 20, ("x", "no", "yes"): 80},
    **{("x", "no", "no"): 120, ("y", "yes", "yes"): 160, ("y", "yes", "no"): 40},
    **{("y", "no", "yes"): 10, ("y", "no", "no"): 190},
    # Too few to be compared, though its rates are the furthest out.
    **{("tiny", "yes", "no"): 3, ("tiny", "no", "yes"): 3},
}


@pytest.mark.parametrize(
    ("notion", "sentence"),
    [
        ("equalized_odds", "“no” are predicted “yes”: 40.0% of 200 rows for g=x, against 5.0%"),
        ("equal_opportunity", "are predicted “yes”: 90.0% of 200 rows for g=x, against 80.0%"),
        ("demographic_parity", "predicted “yes”: 65.0% of 400 rows for g=x, against 42.5%"),
        ("accuracy_equality", "is right: 87.5% of 400 rows for g=y, against 75.0%"),
        ("max_min", "truly “no” are predicted “no”: 60.0% of 200 rows for g=x."),
    ],
)
def test_every_notion_names_its_groups(notion, sentence):
    assert sentence in text_of(audit(rows(TWO_CLASSES), fairness={"notion": notion}))


@pytest.mark.parametrize(
    ("notion", "fate"),
    [
        ("equalized_odds", "Left out: “yes”"),
        ("equal_opportunity", "The whole group is left out"),
        ("demographic_parity", "Counted"),
    ],
)
def test_every_small_cell_is_listed_with_what_the_gap_does_with_it(notion, fate):
    counts = dict(TWO_CLASSES)
    for index in range(12):
        counts |= {(f"s{index}", "no", "no"): 200, (f"s{index}", "yes", "yes"): 1 + index}

    text = text_of(audit(rows(counts), fairness={"notion": notion}))

    for index in range(12):
        assert f"g=s{index} ({201 + index}) “yes” ({1 + index}) {fate}" in text
    assert "g=tiny (6) “no” (3), “yes” (3) The whole group is left out" in text


LOANS = {
    **{("x", "yes", "yes"): 400, ("x", "no", "yes"): 200, ("x", None, "no"): 400},
    **{("y", "yes", "yes"): 250, ("y", "no", "yes"): 50, ("y", None, "no"): 700},
}
SELECTED = "predicted “yes”: 60.0% of 1,000 rows for g=x, against 30.0% of 1,000 rows for g=y."


def test_a_page_says_how_many_rows_had_a_label():
    text = text_of(audit(rows(LOANS), fairness={"notion": "demographic_parity"}))
    assert "900 of 2,000 test rows had a label" in text
    assert SELECTED in text


def test_a_page_without_labels_speaks_of_selection_alone():
    report = audit(rows(LOANS), label=None, positive="yes")

    opening = text_of(report).partition("Warnings")[0]
    assert SELECTED in opening
    assert "The lowest impact ratio is 0.500" in opening
    assert "accuracy" not in opening.lower()
    assert not any("positive rate" in chart for chart in charts_of(report).values())


def test_an_audit_of_scores_states_how_they_became_decisions():
    frame = hiring()
    report = audit(
        frame, label="hired", sensitive=["sex"], prediction_column="club", threshold=1.2345678
    )
    opening = text_of(report).partition("Warnings")[0]
    assert "The column “club” was audited against “hired”." in opening
    assert "A score of 1.2345678 or more counts as “yes”." in opening


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("jobs")
    sources = Sources({"ds_1": dataset_from_table(hiring(), folder)}, {"mdl_1": folder / "m.zip"})

    def run(spec, **ids):
        identity = Identity(**ids, filenames={"ds_1": "hiring.csv"})
        spec = parse_spec({"dataset": "ds_1", **spec})
        return run_job(spec, sources, cache=folder / "cache", identity=identity)

    run.bundle, run.digest = folder / "m.zip", sources.datasets["ds_1"].profile.digest
    run.trained = run(TABLE_SPEC | {"method": QUICK_FDR}, job_id="job_1", model_id="mdl_1")
    run.trained.model.save(run.bundle)
    run.weights = hashlib.sha256(ZipFile(run.bundle).read("weights.safetensors")).hexdigest()
    return run


def test_the_report_the_page_and_the_card_name_the_downloaded_weights(run):
    origin = run.trained.report["provenance"]

    assert origin["model"] == {"id": "mdl_1", "weights_sha256": run.weights, "method": "fdr"}
    assert abs((date.fromisoformat(origin["date"]) - date.today()).days) <= 1
    page, card = text_of(run.trained.report), ZipFile(run.bundle).read("README.md").decode()
    for fact in ("job_1", "mdl_1", run.weights, "fdr", "ds_1", "hiring.csv", run.digest):
        assert fact in page
        assert fact in card
    assert origin["date"] in page


@pytest.mark.parametrize(
    "spec", [{"kind": "predict"}, {"kind": "audit", "label": "hired", "sensitive": ["sex"]}]
)
def test_a_job_on_a_stored_model_names_that_model(run, spec):
    origin = run(spec | {"model": "mdl_1"}, job_id="job_2", model_id="unused").report["provenance"]

    assert origin["job_id"] == "job_2"
    assert origin["model"] == {"id": "mdl_1", "weights_sha256": run.weights, "method": "fdr"}
    assert origin["datasets"] == [
        {"field": "dataset", "id": "ds_1", "filename": "hiring.csv", "digest": run.digest}
    ]


def test_a_comparison_names_its_job_its_data_and_the_model_that_it_started_from(run):
    spec = {"kind": "compare", "compare": {"methods": [QUICK_FDR], "seeds": 1}}
    report = run(TABLE_SPEC | spec | {"backbone": {"model": "mdl_1"}}, job_id="job_3").report

    assert report["provenance"]["model"] is None
    for text in (text_of(report), comparison_markdown(report)):
        assert all(fact in text for fact in ("job_3", "ds_1", run.digest, "mdl_1", run.weights))


def test_the_library_has_hashes_but_no_ids(run):
    report = fairhead.audit(hiring(), model=run.bundle, label="hired", sensitive=["sex"])
    origin = report["provenance"]
    assert [origin["job_id"], origin["model"]["id"], origin["datasets"][0]["id"]] == [None] * 3
    assert run.weights in text_of(report)


def test_only_a_network_that_was_left_alone_is_called_the_same(run):
    retrained = run(TABLE_SPEC | {"method": {"name": "full_ft_reg", "epochs": 1}}).report
    assert "the same network" not in text_of(retrained)
    assert "the same network" in text_of(run.trained.report)


def test_a_bound_is_never_called_95_percent():
    text = text_of(audit(rows(TWO_CLASSES), fairness={"max_gap": 0.4}))
    assert "By its one-sided bound it is at most" in text
    assert set(re.findall(r"95% (\w+)", text)) <= {"interval", "intervals"}
