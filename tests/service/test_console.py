"""The console in Chromium, against a real service."""

import json
import re
import subprocess

import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import expect

import fairhead
from tests.browser import HOSTILE, chromium, is_wider_than_the_window, rows_of, watched_page
from tests.core.made_up import hiring
from tests.services import ENDLESS, Deployment, body


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture
def page(browser, api):
    with watched_page(browser, api.url) as page:
        yield page


def download(page, title):
    with page.expect_download() as started:
        page.get_by_role("link", name=title, exact=True).click()
    return started.value.path()


def test_from_upload_to_report_download_rerun_and_comparison(page, api, tmp_path):
    frame = hiring()
    frame["sex"] = np.where(frame.sex == "m", HOSTILE[0], np.resize(HOSTILE[1:], len(frame)))
    frame["hired"] = frame.hired.map({"yes": "=it's", "no": "<b>no</b>"})
    frame.to_csv(tmp_path / "<i>.csv", index=False)
    page.goto(api.url)
    page.get_by_role("link", name="Datasets").click()
    page.get_by_label("File").set_input_files(tmp_path / "<i>.csv")
    page.get_by_role("button", name="Upload").click()
    expect(page.get_by_role("heading")).to_have_text("<i>.csv")
    expect(page.get_by_role("table")).to_contain_text(HOSTILE[0])

    page.get_by_role("link", name="New job").click()
    page.get_by_role("combobox", name="Label", exact=True).select_option("hired")
    page.get_by_label("Positive value").select_option(label="=it's")
    page.get_by_role("group", name="Sensitive columns").get_by_label("sex").check()
    page.get_by_label("Budget").fill("0.3")
    expect(page.get_by_role("table")).to_contain_text("to test")
    counted = {row[0][0]: row[1][0] for row in rows_of(page.get_by_role("table"))[1:]}
    refused = frame[frame.hired == "<b>no</b>"].sex.value_counts()
    assert counted == {f"sex = {name}": f"{refused[name]:,}" for name in HOSTILE}
    by_curl = json.loads(subprocess.check_output(["sh", "-c", page.locator("pre").inner_text()]))

    page.get_by_label("Budget").press("Enter")
    report = page.frame_locator("iframe")
    expect(report.locator("#summary")).to_contain_text("a gap of at most 30 points")
    first = api.job(page.url.rpartition("/")[2])
    assert first["submitted_spec"] == by_curl["submitted_spec"]
    selection_rates, scoring_rates = report.locator(".selection").all()
    for table in (selection_rates, scoring_rates):
        assert {row[0][0] for row in rows_of(table)[1:-1]} == set(HOSTILE)
    page.wait_for_function("() => document.querySelector('iframe').height > 2000")

    scores = fairhead.load(download(page, "Model bundle")).predict(frame).score
    predictions = pd.read_csv(download(page, "Predictions"))
    assert scores == pytest.approx(list(predictions.score), abs=1e-5)
    assert set(predictions.prediction) == {"'=it's", "<b>no</b>"}
    groups = set(pd.read_csv(download(page, "Selection table")).group)
    assert groups == {HOSTILE[0], "'=1+1", "$x_1$", "Unknown"}

    page.get_by_label("Budget").fill("0.05")
    page.get_by_role("button", name="Run again").click()
    expect(report.locator("#summary")).to_contain_text("a gap of at most 5 points")
    second = api.job(page.url.rpartition("/")[2])
    page.get_by_role("link", name="Jobs").click()
    page.get_by_label("Status").select_option("succeeded")
    for job in (first, second):
        page.get_by_label(f"Choose {job['id']}").check()
    page.get_by_role("button", name="side by side").click()
    expect(page.get_by_role("heading")).to_have_text("Two jobs side by side")
    shown = {row[0][0]: [c[0] for c in row[1:]] for row in rows_of(page.get_by_role("table"))}
    reports = [body(api.get(job["links"]["report"])) for job in (first, second)]
    assert shown["AUC"] == [f"{r['test']['model']['metrics']['auc']['value']:.3f}" for r in reports]

    page.set_viewport_size({"width": 360, "height": 700})
    dataset = first["spec"]["dataset"]
    for path in ("jobs", f"jobs/{first['id']}", f"datasets/{dataset}", f"datasets/{dataset}/new"):
        page.goto("about:blank")
        page.goto(f"{api.url}/#/{path}")
        expect(page.get_by_role("heading", level=1)).to_be_visible()
        assert not is_wider_than_the_window(page), path


def test_a_running_job_shows_its_losses_and_is_cancelled(page, api, small_adult_path):
    dataset = api.upload(small_adult_path)
    page.goto(f"{api.url}/#/jobs/{api.submit(dataset, ENDLESS)}")
    expect(page.get_by_role("img", name="Loss by epoch")).to_be_visible()
    page.get_by_role("button", name="Cancel").press("Enter")
    expect(page.get_by_role("status")).to_have_text("cancelled")

    page.goto(f"{api.url}/#/jobs?dataset={dataset}")
    expect(page.get_by_role("row")).to_have_count(2)
    page.get_by_label("Kind").select_option("audit")
    expect(page.get_by_text("No job matches")).to_be_visible()


def test_a_refusal_is_shown_with_its_remedy(page, api, tmp_path):
    (tmp_path / "rows.csv").write_bytes("city,n\nKöln,1\n".encode("cp1252"))
    page.goto(f"{api.url}/#/datasets")
    page.get_by_label("File").set_input_files(tmp_path / "rows.csv")
    page.get_by_role("button", name="Upload").click()
    expect(page.get_by_role("alert")).to_contain_text("set the option encoding")
    assert "422" in page.faults.pop()

    page.get_by_text("Options for reading it").click()
    page.get_by_label("Encoding").fill("cp1252")
    page.get_by_role("button", name="Upload").click()
    expect(page.get_by_role("cell", name="Köln (1)")).to_be_visible()


def test_the_reference_needs_no_other_host(page, api):
    page.goto(f"{api.url}/docs")
    expect(page.get_by_text("Create Job")).to_be_visible()


def test_signing_in_by_keyboard_and_out(browser, tmp_path):
    (tmp_path / "rows.csv").write_text("a,b\n1,2\n")
    with Deployment(tmp_path) as deployment:
        key = re.search(r"fairhead_\w+", deployment.run("keys", "create", "--project", "team"))[0]
        url = deployment.listen("api").url
        with watched_page(browser, url) as page:
            page.goto(f"{url}/#/datasets")
            expect(page.get_by_label("API key")).to_be_focused()
            page.keyboard.type("wrong\n")
            expect(page.get_by_role("alert")).to_contain_text("unknown or has been revoked")
            assert "401" in page.faults.pop()
            page.get_by_label("API key").fill(key)
            page.keyboard.press("Enter")
            expect(page.get_by_text("No datasets yet")).to_be_visible()

            page.reload()
            page.get_by_label("File").set_input_files(tmp_path / "rows.csv")
            page.get_by_role("button", name="Upload").click()
            expect(page.get_by_role("heading")).to_have_text("rows.csv")
            assert key not in json.dumps(page.context.storage_state())
            page.get_by_role("button", name="Sign out").click()
            expect(page.get_by_label("API key")).to_be_visible()
            assert page.context.cookies() == []


def test_an_audit_without_a_label_of_a_file_with_a_title_and_totals(page, api, tmp_path):
    rows = ["f,yes"] * 30 + ["f,no"] * 70 + ["m,yes"] * 60 + ["m,no"] * 40 + ["Withheld,no"] * 5
    (tmp_path / "rows.csv").write_text("\n".join(["Hires in 2025", "sex,hired", *rows, "All,90"]))
    page.goto(f"{api.url}/#/datasets")
    page.get_by_label("File").set_input_files(tmp_path / "rows.csv")
    page.get_by_text("Options for reading it").click()
    page.get_by_label("Leading rows").fill("1")
    page.get_by_label("Trailing rows").fill("1")
    page.get_by_label("Values that mean missing").fill("-999, Withheld")
    page.get_by_role("button", name="Upload").click()
    expect(page.get_by_text("205 rows")).to_be_visible()

    page.get_by_role("link", name="New job").click()
    page.get_by_label("Task").select_option("audit")
    page.get_by_label("Decisions or scores").select_option("hired")
    page.get_by_label("Positive value").select_option(label="yes")
    page.get_by_role("group", name="Sensitive columns").get_by_label("sex").check()
    expect(page.get_by_text("5 rows have no group")).to_be_visible()
    counted = {row[0][0]: row[1][0] for row in rows_of(page.get_by_role("table"))[1:]}
    assert counted == {"sex = f": "100", "sex = m": "100"}

    page.get_by_role("button", name="Start the job").click()
    expect(page.get_by_role("heading", level=1)).to_have_text("hired by sex")
    expect(page.get_by_text("≤ 10 points")).to_be_visible()
    expect(page.frame_locator("iframe").locator(".selection")).to_contain_text("0.500")
    assert api.job(page.url.rpartition("/")[2])["verdict"] == "missed"
