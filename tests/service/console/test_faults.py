"""The console must not change or hide what the user meant, nor fail in silence."""

import base64
import json
import os
import re
from xml.etree import ElementTree

import numpy as np
import pytest
from playwright.sync_api import expect

from fairhead.metrics.wording import number
from tests.browser import check_screen, rows_of, tick, watched_page
from tests.core.made_up import hiring
from tests.services import Deployment, body

LONG_CLASS = "referred to the regional committee for a second interview and a practical test"
AUDIT = {"kind": "audit", "label": "hired", "prediction_column": "exam", "threshold": 0}
AUDIT |= {"sensitive": ["sex"]}
LINEAR = {"label": "hired", "sensitive": ["sex"], "backbone": {"name": "none"}}


@pytest.fixture(scope="module")
def table(tmp_path_factory):
    frame, rows = hiring(1500), np.arange(1500)
    frame["outcome"] = frame.hired.map({"yes": LONG_CLASS, "no": "refused"})
    frame = frame.assign(children=rows % 5, grade=[f"g{row % 12}" for row in rows])
    frame.to_csv(path := tmp_path_factory.mktemp("console") / "applicants.csv", index=False)
    return path


@pytest.fixture(scope="module")
def dataset(api, table):
    return api.upload(table)


@pytest.fixture(scope="module")
def job(api, dataset):
    fields = {"label": "outcome", "positive": LONG_CLASS, "exclude": ["hired"]}
    return api.succeeded(api.submit(dataset, LINEAR | fields | {"fairness": {"max_gap": 0.1}}))


@pytest.fixture
def form(page, api, dataset):
    page.goto(f"{api.url}/#/datasets/{dataset}/new")
    page.get_by_role("combobox", name="Label", exact=True).select_option("hired")
    tick(page, "sex")
    expect(page.get_by_role("table")).to_contain_text("to test")
    yield page
    # A dry run refuses a form that is not whole yet.
    page.faults[:] = [fault for fault in page.faults if "422" not in fault]


@pytest.fixture(scope="module")
def keyed(tmp_path_factory):
    with Deployment(tmp_path_factory.mktemp("keyed")) as deployment:
        made = {p: deployment.run("keys", "create", "--project", p) for p in ("red", "blue")}
        api = deployment.listen("api")
        api.keys = {project: re.search(r"fairhead_\w+", text)[0] for project, text in made.items()}
        yield api


@pytest.fixture
def signed_in(browser, keyed):
    with watched_page(browser, keyed.url) as page:
        page.goto(f"{keyed.url}/#/datasets")
        page.get_by_label("API key").fill(keyed.keys["red"])
        check_screen(page)
        page.keyboard.press("Enter")
        expect(page.get_by_text("No datasets yet")).to_be_visible()
        yield page
        page.faults.clear()


def spec_in(page):
    expect(page.locator("pre")).to_contain_text("curl")
    return json.loads(page.locator("pre").text_content().partition("-d '")[2][:-1])


def budget(page):
    return page.get_by_label("Budget: the largest")


def add_fields(page, fields):
    page.locator("details", has=page.locator("textarea")).evaluate("each => each.open = true")
    page.locator("textarea").fill(json.dumps(fields))


def test_further_fields_add_to_the_forms_and_never_override_them(form):
    add_fields(form, {"fairness": {"aim": "expected"}})
    chosen = {"notion": "equalized_odds", "max_gap": 0.1}
    assert spec_in(form)["fairness"] == chosen | {"aim": "expected"}

    add_fields(form, {"fairness": {"max_gap": 0.5}})
    expect(form.get_by_role("alert")).to_contain_text('They set "fairness.max_gap"')


def test_a_budget_may_have_a_decimal_comma(form):
    budget(form).clear()
    budget(form).press_sequentially("0,1")
    assert spec_in(form)["fairness"]["max_gap"] == 0.1

    budget(form).fill("0,1,")
    expect(form.get_by_role("alert")).to_contain_text("'0,1,' is not a number")


def test_the_user_chooses_the_positive_value_unless_it_is_plain(form):
    positive = form.get_by_role("combobox", name="Positive value", exact=True)
    form.get_by_role("combobox", name="Label", exact=True).select_option("outcome")
    expect(positive).to_have_value("")
    assert positive.evaluate("control => control.validity.valueMissing")

    form.get_by_role("combobox", name="Label", exact=True).select_option("hired")
    expect(positive).to_have_value('"yes"')


def test_a_tab_never_writes_to_a_project_that_it_does_not_show(signed_in, keyed, table):
    blue = {"Authorization": f"Bearer {keyed.keys['blue']}"}
    # The cookie changes, and this tab does not hear of it.
    assert signed_in.context.request.post(f"{keyed.url}/v1/sign-in", headers=blue).ok
    signed_in.get_by_label("File").set_input_files(table)
    signed_in.get_by_role("button", name="Upload").click()

    expect(signed_in.locator("#account")).to_contain_text("blue")
    expect(signed_in.get_by_text("no longer “red”")).to_be_visible()
    assert body(keyed.get("/v1/datasets", headers=blue))["data"] == []

    second = signed_in.context.new_page()
    second.goto(keyed.url)
    second.get_by_role("button", name="Sign out").click()
    second.get_by_label("API key").fill(keyed.keys["red"])
    second.keyboard.press("Enter")
    expect(signed_in.locator("#account")).to_contain_text("red")


def test_a_sign_out_that_fails_says_so_and_can_be_tried_again(signed_in):
    signed_in.route("**/v1/sign-in", lambda route: route.abort(), times=1)
    signed_in.get_by_role("button", name="Sign out").click()
    expect(signed_in.get_by_text("You are still signed in")).to_be_visible()

    signed_in.get_by_role("button", name="Sign out").click()
    expect(signed_in.get_by_label("API key")).to_be_visible()


def test_side_by_side_shows_what_differs_and_rounds_as_the_report_does(page, api, dataset):
    other = {"fairness": {"notion": "demographic_parity"}, "require": {"accuracy": {"min": 0.75}}}
    ids = [api.succeeded(api.submit(dataset, AUDIT | each))["id"] for each in ({}, other)]
    page.goto(f"{api.url}/#/compare/{'/'.join(ids)}")
    expect(page.get_by_role("table")).to_be_visible()

    shown = {row[0][0]: [cell[0] for cell in row[1:]] for row in rows_of(page.get_by_role("table"))}
    assert "AF" not in shown
    assert shown["Also required"] == ["nothing", "Accuracy ≥ 75%"]
    values = [*(np.arange(-32, 801) / 800).tolist(), 0.8125, -1e-9, 12.3456]
    script = "async ([all, unit]) => { const { number } = await import('/console/words.js'); "
    script += "return all.map((value) => number(value, unit)) }"
    for unit in ("points", "percent", "plain"):
        assert page.evaluate(script, [values, unit]) == [number(value, unit) for value in values]


def test_running_again_after_a_lost_answer_makes_one_job(page, api, dataset):
    first = api.succeeded(api.submit(dataset, AUDIT | {"name": "run twice"}))
    page.goto(f"{api.url}/#/jobs/{first['id']}")
    page.route("**/v1/jobs", lambda route: (route.fetch(), route.abort()), times=1)
    page.get_by_label("Budget").fill("0.2")
    page.get_by_role("button", name="Run again").click()
    expect(page.get_by_text("does not answer")).to_be_visible()
    page.get_by_role("button", name="Run again").click()

    expect(page).not_to_have_url(re.compile(first["id"]))
    assert len(body(api.get("/v1/jobs", params={"name": "run twice"}))["data"]) == 2
    page.faults.clear()


def test_enter_in_a_field_starts_no_job(form):
    form.evaluate("addEventListener('submit', () => (window.wasSent = true), true)")
    budget(form).press("Enter")
    form.get_by_role("checkbox", name="sex").first.press("Enter")
    assert not form.evaluate("window.wasSent")


def test_a_file_that_was_mended_on_disk_is_asked_for_again(page, api, tmp_path):
    (path := tmp_path / "rows.csv").write_text("a,b\n1,2\n1,2,3,4\n")
    page.goto(f"{api.url}/#/datasets")
    page.get_by_label("File").set_input_files(path)
    page.get_by_role("button", name="Upload").click()
    expect(page.locator(".problem")).to_be_visible()
    path.write_text("a,b\n1,2\n3,4\n")
    os.utime(path, (0, path.stat().st_mtime + 60))

    page.get_by_role("button", name="Upload").click()
    expect(page.locator(".problem")).to_contain_text("has changed or moved since you chose it")
    page.get_by_label("File").set_input_files(path)
    page.get_by_role("button", name="Upload").click()
    expect(page.get_by_text("2 rows")).to_be_visible()
    page.faults.clear()


def test_a_hang_is_reported_and_the_report_comes_once_it_is_over(page, api, job):
    held, hanging = [], re.compile(r"report\.html|readyz")
    page.clock.install()
    page.route(hanging, lambda route: held.append(route))
    page.goto(f"{api.url}/#/jobs/{job['id']}")
    expect(page.get_by_role("link", name="Report as JSON")).to_be_visible()
    message = page.get_by_text("The service is not answering")
    for _ in range(20):
        page.clock.fast_forward(5000)
        page.wait_for_timeout(500)
        if message.is_visible():
            break
    assert message.is_visible()

    page.route(hanging, lambda route: route.continue_())
    for route in held:
        route.abort()
    expect(page.locator("#summary")).to_contain_text("a gap of at most")
    expect(message).to_be_hidden()
    page.faults.clear()


def test_a_download_that_is_refused_says_why(page, api, job):
    page.goto(f"{api.url}/#/jobs/{job['id']}")
    page.route("**/predictions", lambda route: route.fulfill(status=410, json={"detail": "Gone."}))
    page.get_by_role("link", name="Predictions").click()
    expect(page.locator(".problem")).to_have_text("Gone.")
    page.faults.clear()


def test_a_download_after_the_sign_in_has_ended_asks_for_the_key(signed_in, keyed, stored_bundle):
    signed_in.get_by_role("link", name="Models").click()
    signed_in.get_by_label("Saved by").select_option("")
    signed_in.get_by_label("File", exact=True).set_input_files(stored_bundle)
    signed_in.get_by_role("button", name="Import").click()
    expect(signed_in.get_by_role("link", name="Model bundle")).to_be_visible()
    signed_in.context.clear_cookies()
    signed_in.get_by_role("link", name="Model bundle").click()
    expect(signed_in.get_by_text("Your sign-in has ended")).to_be_visible()


def test_an_error_names_the_forms_field_and_goes_once_it_is_put_right(form):
    add_fields(form, {"seed": -1})
    form.get_by_role("button", name="Start the job").click()
    expect(form.locator(".problem")).to_have_count(2)
    add_fields(form, {})
    expect(form.locator(".problem")).to_have_count(0)

    budget(form).fill("10")
    expected = "Budget: the largest gap: Input should be less than or equal to 1."
    expect(form.locator(".problem")).to_have_text(expected)


def test_a_title_row_of_several_cells_is_named_as_the_cause(page, api, tmp_path):
    (tmp_path / "rows.csv").write_text("Hires,2025\nsex,age,hired\nf,31,yes\nm,45,no\nm,28,yes\n")
    page.goto(f"{api.url}/#/datasets")
    page.get_by_label("File").set_input_files(tmp_path / "rows.csv")
    page.get_by_role("button", name="Upload").click()
    expect(page.locator(".problem")).to_contain_text(re.compile("title.*“Leading rows to skip”"))
    page.faults.clear()


def test_a_job_says_that_its_dataset_was_erased(page, api, table):
    erased = api.upload(table)
    audit = api.succeeded(api.submit(erased, AUDIT))
    assert api.delete(f"/v1/datasets/{erased}").status_code == 204
    page.goto(f"{api.url}/#/jobs/{audit['id']}")
    expect(page.get_by_text("dataset has been erased")).to_be_visible()
    expect(page.get_by_role("link", name="Report as JSON")).to_be_visible()
    expect(page.get_by_role("button", name="Run again")).to_have_count(0)


def test_the_form_survives_a_reload_and_back(form):
    budget(form).fill("0.07")
    add_fields(form, {"seed": 3})
    written = spec_in(form)
    form.reload()
    expect(budget(form)).to_have_value("0.07")
    form.get_by_role("link", name="Jobs").click()
    expect(form.get_by_role("heading")).to_have_text("Jobs")
    form.go_back()
    assert spec_in(form) == written


def test_few_numbers_can_be_cut_into_bands(form):
    tick(form, "children")
    form.get_by_label("Cut children at").fill("1, 3")
    assert spec_in(form)["sensitive"] == ["sex", {"column": "children", "bins": [1, 3]}]


def test_every_value_is_offered_as_positive(form):
    form.get_by_role("combobox", name="Label", exact=True).select_option("grade")
    offered = form.get_by_role("combobox", name="Positive value", exact=True).locator("option")
    expect(offered).to_have_count(1 + 12)


def test_jobs_are_told_apart_found_and_paged_without_losing_the_place(page, api, tmp_path):
    hiring(200).to_csv(tmp_path / "many.csv", index=False)
    many = api.upload(tmp_path / "many.csv")
    ids = [api.succeeded(api.submit(many, AUDIT | {"name": "The Oldest"}))["id"]]
    for _ in range(50):
        ids.append(api.submit(many, LINEAR | {"queue": "gpu"}))
        api.post(f"/v1/jobs/{ids[-1]}/cancel")
    page.goto(f"{api.url}/#/jobs?dataset={many}")
    newest = page.get_by_role("row").nth(1)
    for told in (ids[-1], "many.csv", "auto on linear"):
        expect(newest).to_contain_text(told)

    page.locator(f"a#{ids[3]}").click()
    expect(page.get_by_text("The job was cancelled")).to_be_visible()
    page.go_back()
    expect(page.locator(f"a#{ids[3]}")).to_be_in_viewport()
    expect(page.locator(f"a#{ids[3]}")).to_be_focused()

    page.get_by_role("link", name="Older jobs").click()
    page.get_by_label(f"Choose {ids[0]}").check()
    page.get_by_role("link", name="Newer jobs").click()
    expect(newest).to_contain_text(ids[-1])
    expect(page.get_by_role("status")).to_have_text("1 chosen")
    page.get_by_label("Search").fill("oldest")
    expect(page.get_by_role("row")).to_have_count(2)
    expect(page.get_by_label(f"Choose {ids[0]}")).to_be_checked()


def test_times_and_counts_are_written_as_people_say_them(page, api, job, tmp_path):
    progress = {"stage": "fit", "fraction": 0.5, "seconds_left": 7500}
    running = job | {"status": "running", "finished_at": None, "progress": progress}
    page.route(f"**/v1/jobs/{job['id']}", lambda route: route.fulfill(json=running))
    page.route("**/*wait=*", lambda route: None)
    page.goto(f"{api.url}/#/jobs/{job['id']}")
    expect(page.get_by_text("about 2 h 5 min more")).to_be_visible()

    (tmp_path / "one.csv").write_text("a,b\n1,2\n")
    page.goto(f"{api.url}/#/datasets/{api.upload(tmp_path / 'one.csv')}")
    expect(page.get_by_text("1 row, uploaded")).to_be_visible()


def test_a_jobs_page_prints_as_its_report_does(page, api, job):
    def printed():
        expect(page.locator("#provenance")).to_be_visible()
        pages = page.pdf().count(b"/Type /Page\n")
        page.emulate_media(media="print")
        tops = [round(each.bounding_box()["y"]) for each in page.locator("h2").all()]
        page.emulate_media(media="null")
        return pages, tops

    page.goto(api.url + job["links"]["report_html"])
    alone = printed()
    page.goto(f"{api.url}/#/jobs/{job['id']}")

    assert printed() == alone
    assert alone[0] > 3
    page.evaluate("() => { window.print = () => (window.wasPrinted = true) }")
    page.get_by_role("button", name="Print").click()
    assert page.evaluate("window.wasPrinted")


def test_a_phone_shows_every_figure_of_the_reports_tables(page, api, job):
    page.set_viewport_size({"width": 360, "height": 700})
    page.goto(api.url + job["links"]["report_html"])
    edges = page.locator("td").evaluate_all("all => all.map(c => c.getBoundingClientRect().right)")
    assert 300 < max(edges) <= 360
    hint = page.locator("figure h3").first.evaluate("h => getComputedStyle(h, '::after').content")
    assert "sideways" in hint


def test_a_long_class_name_is_whole_in_a_charts_title(api, job):
    page = api.get(job["links"]["report_html"]).text
    chart = re.search(r'src="data:image/svg\+xml;base64,([^"]+)" alt="Chart: By sex', page)[1]
    words = " ".join(ElementTree.fromstring(base64.b64decode(chart)).itertext()).split()
    assert f"Predicted “{LONG_CLASS}”" in " ".join(words)
