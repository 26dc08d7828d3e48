"""The console in Chromium, against a real service."""

import json
import re
import subprocess

import lightgbm
import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import expect

import fairhead
from tests import boosters
from tests.browser import HOSTILE, check_screen, download, rows_of, tick, upload, watched_page
from tests.core.made_up import hiring
from tests.services import ENDLESS, Deployment, body


def test_from_upload_to_report_download_rerun_and_comparison(page, api, tmp_path):
    frame = hiring()
    frame["sex"] = np.where(frame.sex == "m", HOSTILE[0], np.resize(HOSTILE[1:], len(frame)))
    frame["hired"] = frame.hired.map({"yes": "=it's", "no": "<b>no</b>"})
    frame.to_csv(tmp_path / "<i>.csv", index=False)
    page.goto(api.url)
    page.get_by_role("link", name="Datasets").click()
    page.get_by_label("File", exact=True).set_input_files(tmp_path / "<i>.csv")
    page.get_by_role("button", name="Upload").click()
    expect(page.get_by_role("heading", level=1)).to_have_text("<i>.csv")
    expect(page.get_by_role("table", name="Columns")).to_contain_text(HOSTILE[0])
    check_screen(page)

    page.get_by_role("link", name="New job").click()
    page.get_by_role("combobox", name="Label", exact=True).select_option("hired")
    page.get_by_label("Positive value").select_option(label="=it's")
    page.get_by_role("group", name="Sensitive columns").get_by_label("sex").check()
    page.get_by_label("Budget: the largest").fill("0.3")
    expect(page.get_by_role("table")).to_contain_text("to test")
    counted = {row[0][0]: row[1][0] for row in rows_of(page.get_by_role("table"))[1:]}
    refused = frame[frame.hired == "<b>no</b>"].sex.value_counts()
    assert counted == {f"sex = {name}": f"{refused[name]:,}" for name in HOSTILE}
    by_curl = json.loads(subprocess.check_output(["sh", "-c", page.locator("pre").text_content()]))

    check_screen(page)

    page.get_by_role("button", name="Start the job").press("Enter")
    report = page.locator("#report")
    expect(report.locator("#summary")).to_contain_text("a gap of at most 30 points")
    first = api.job(page.url.rpartition("/")[2])
    assert first["submitted_spec"] == by_curl["submitted_spec"]
    selection_rates, scoring_rates = report.locator(".selection").all()
    for table in (selection_rates, scoring_rates):
        assert {row[0][0] for row in rows_of(table)[1:-1]} == set(HOSTILE)
    page.get_by_text("Choose another point").click()
    check_screen(page)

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
    check_screen(page)
    page.get_by_role("button", name="side by side").click()
    expect(page.get_by_role("heading")).to_have_text("Two jobs side by side")
    shown = {row[0][0]: [c[0] for c in row[1:]] for row in rows_of(page.get_by_role("table"))}
    reports = [body(api.get(job["links"]["report"])) for job in (first, second)]
    assert shown["AUC"] == [f"{r['test']['model']['metrics']['auc']['value']:.3f}" for r in reports]
    check_screen(page)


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
    page.get_by_label("File", exact=True).set_input_files(tmp_path / "rows.csv")
    page.get_by_role("button", name="Upload").click()
    expect(page.get_by_role("alert")).to_contain_text("set “Encoding”")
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
            page.get_by_label("File", exact=True).set_input_files(tmp_path / "rows.csv")
            page.get_by_role("button", name="Upload").click()
            expect(page.get_by_role("heading", level=1)).to_have_text("rows.csv")
            assert key not in json.dumps(page.context.storage_state())
            page.get_by_role("button", name="Sign out").click()
            expect(page.get_by_label("API key")).to_be_visible()
            assert page.context.cookies() == []


def test_an_audit_without_a_label_of_a_file_with_a_title_and_totals(page, api, tmp_path):
    rows = ["f,yes"] * 30 + ["f,no"] * 70 + ["m,yes"] * 60 + ["m,no"] * 40 + ["Withheld,no"] * 5
    (tmp_path / "rows.csv").write_text("\n".join(["Hires in 2025", "sex,hired", *rows, "All,90"]))
    page.goto(f"{api.url}/#/datasets")
    page.get_by_label("File", exact=True).set_input_files(tmp_path / "rows.csv")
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
    expect(page.get_by_role("heading", name="hired by sex")).to_be_visible()
    expect(page.get_by_text("≤ 10 points")).to_be_visible()
    expect(page.locator("#report").locator(".selection")).to_contain_text("0.500")
    assert api.job(page.url.rpartition("/")[2])["verdict"] == "missed"


def test_a_misread_shows_in_the_first_rows_and_is_put_right_beside_them(page, api, tmp_path):
    (tmp_path / "codes.csv").write_text("code,pay\n1.10,-999\n1.1,5\n2.5,7\n")
    upload(page, api, tmp_path / "codes.csv")
    shown = page.get_by_role("table", name="First rows")
    expect(shown.get_by_role("row").nth(1)).to_have_text("1.1-999")
    misread = page.url.rpartition("/")[2]

    page.get_by_label("Types").fill("code:text")
    page.get_by_label("Values that mean missing").fill("-999")
    page.get_by_role("button", name="Read it again").click()

    expect(shown.get_by_role("row").nth(1)).to_have_text("1.10missing")
    expect(page.get_by_label("Types")).to_have_value("code:text")
    assert api.get(f"/v1/datasets/{misread}").status_code == 404


def test_a_booster_is_imported_made_fairer_at_an_approval_rate_and_downloaded(page, api, tmp_path):
    ours, newer = boosters.train("lightgbm"), boosters.applicants(4000, seed=1)
    ours.booster_.save_model(tmp_path / "ours.txt")
    newer.drop(columns="grade").to_csv(tmp_path / "newer.csv", index=False)
    upload(page, api, tmp_path / "newer.csv")
    page.get_by_role("link", name="Models").click()
    page.get_by_label("Saved by").select_option("lightgbm")
    page.get_by_label("File", exact=True).set_input_files(tmp_path / "ours.txt")
    page.get_by_label("Name").first.fill(HOSTILE[0])
    page.get_by_label("Classes").fill("0, 1")
    page.get_by_label("Positive class").fill("1")
    check_screen(page)
    page.get_by_role("button", name="Import").click()

    row = newer.dropna()[boosters.COLUMNS][:1]
    for name, value in row.iloc[0].items():
        page.get_by_label(name.replace(" ", "_"), exact=True).fill(str(value).replace(".", ","))
    page.get_by_role("button", name="Predict").click()
    expect(page.locator(".answer")).to_contain_text(f"Score{ours.predict_proba(row)[0, 1]:.3f}")
    check_screen(page)

    page.get_by_role("button", name="Make it fairer").click()
    page.get_by_label("The model was not trained").check()
    page.get_by_role("combobox", name="Label", exact=True).select_option("repaid")
    tick(page, "sex")
    page.get_by_label("Definition of fairness").select_option("demographic_parity")
    page.get_by_text("Favourable outcome and operating point").click()
    page.get_by_role("combobox", name="Operating point").select_option("rate")
    page.get_by_role("textbox", name="Approval rate").fill("30%")
    page.get_by_role("button", name="Start the job").click()

    fairer = lightgbm.Booster(model_file=download(page, "LightGBM file"))
    later = boosters.applicants(20_000, seed=2)
    approved = pd.Series(fairer.predict(later[boosters.COLUMNS]) > 0.5)
    before = pd.Series(ours.predict_proba(later[boosters.COLUMNS])[:, 1]).rank(pct=True) > 0.7
    assert approved.mean() == pytest.approx(0.3, abs=0.03)
    assert np.ptp(approved.groupby(later.sex).mean()) < np.ptp(before.groupby(later.sex).mean()) / 2

    first = api.job(page.url.rpartition("/")[2])
    frontier = body(api.get(first["links"]["report"]))["frontier"]
    page.get_by_text("Choose another point").click()
    page.get_by_role("img", name="Frontier").locator("circle:not(.chosen)").last.click()
    page.get_by_role("button", name="Get this model").click()
    expect(page.locator("#warnings")).to_contain_text("named this point of the frontier")
    second = body(api.get(f"/v1/jobs/{page.url.rpartition('/')[2]}/report"))
    assert [each for each in second["frontier"] if each["chosen"]] == [
        frontier[-1] | {"chosen": True}
    ]

    page.get_by_role("link", name="The model").click()
    expect(page.get_by_role("link", name="newer.csv")).to_be_visible()
    page.get_by_role("link", name=HOSTILE[0]).click()
    expect(page.get_by_text("Imported")).to_be_visible()


def test_an_audit_by_month_of_each_attribute(page, api, tmp_path):
    rows = np.arange(2400)
    month, is_man = rows // 800 + 1, rows % 2 == 0
    frame = pd.DataFrame({"day": [f"2025-0{m}-15" for m in month], "age": rows // 2 % 3})
    frame["sex"] = np.where(is_man, "m", "f")
    frame["hired"] = rows // 2 % 10 < np.where(is_man & (month == 3), 9, 4)
    frame.to_csv(tmp_path / "months.csv", index=False)
    page.goto(f"{api.url}/#/datasets/{api.upload(tmp_path / 'months.csv')}/new")

    page.get_by_label("Task").select_option("audit")
    page.get_by_label("Decisions or scores").select_option("hired")
    for column in ("sex", "age"):
        tick(page, column)
    page.get_by_label("Groups to compare").select_option("each")
    page.get_by_text("Over time, or by site").click()
    page.get_by_label("Column of dates").select_option("day")
    page.get_by_role("combobox", name="Every").select_option("month")
    expect(page.get_by_text("3 periods or sites, from 2025-01 to 2025-03")).to_be_visible()
    page.get_by_role("button", name="Start the job").click()

    expect(page.locator("#summary")).to_contain_text("2025-03")
    check_screen(page)
    report = body(api.get(f"/v1/jobs/{page.url.rpartition('/')[2]}/report"))
    assert report["over"]["first_beyond"] == "2025-03"
    assert report["provenance"]["spec"]["fairness"]["across"] == "each"


def test_the_form_offers_a_text_model(page, api, tmp_path):
    posts = hiring(400).assign(post=[f"post number {n} of many" for n in range(400)])
    posts.to_csv(tmp_path / "posts.csv", index=False)
    page.goto(f"{api.url}/#/datasets/{api.upload(tmp_path / 'posts.csv')}/new")
    page.get_by_role("combobox", name="Model", exact=True).select_option("text")
    page.get_by_label("Text column").select_option("post")
    page.get_by_role("combobox", name="Label", exact=True).select_option("hired")
    tick(page, "sex")

    expect(page.get_by_role("table")).to_contain_text("to test")
    expect(page.locator("pre")).to_contain_text('"name": "transformers/sentence-transformers/')
    expect(page.locator("pre")).to_contain_text('"text_column": "post"')
