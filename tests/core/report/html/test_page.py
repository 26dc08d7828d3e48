"""The HTML report as Chromium shows it, against the JSON that it was made from."""

import base64
import re
from itertools import combinations, groupby, product

import numpy as np
import pytest

import fairhead
from fairhead.report.html.glossary import METRICS
from tests.browser import HOSTILE, chromium, is_wider_than_the_window, rows_of, watched_page
from tests.core.made_up import QUICK_FDR, TABLE_SPEC, applicants, hiring

SPEC = TABLE_SPEC | {"method": QUICK_FDR}
LONG = "Native Hawaiian and Other Pacific Islander, alone or in combination with another origin"
TEXT_BOXES = """svg => [svg, ...svg.querySelectorAll("text")].map(element => {
    const box = element.getBoundingClientRect();
    return [element.textContent, box.left, box.top, box.right, box.bottom];
})"""


def thirty_groups():
    frame = applicants(6000).drop(columns=["grade", "age"])
    origins = [*HOSTILE, "東京都" * 12, "a\x07\u202eb", *(f"{LONG} {n}" for n in range(10))]
    odds = np.linspace(0.02, 1, 15)
    frame["origin"] = np.random.default_rng(0).choice(origins, len(frame), p=odds / odds.sum())
    frame.loc[::20, "origin"] = None
    judged = {"sensitive": ["sex", "origin"], "require": {"auc": {"min": 0.6}}}
    return fairhead.finetune(frame, **SPEC | judged, fairness={"max_gap": 0.2}).report


def audit_of(column, **fields):
    frame = hiring().assign(always="no")
    return fairhead.audit(
        frame, label="hired", sensitive=["sex"], prediction_column=column, **fields
    )


def three_classes():
    frame = applicants().drop(columns="hired")
    return fairhead.finetune(
        frame, **SPEC | {"label": "grade"}, fairness={"notion": "max_min"}
    ).report


REPORTS = {
    "thirty groups": thirty_groups,
    "three classes": three_classes,
    "recourse": lambda: fairhead.finetune(hiring(), **SPEC, fairness={"notion": "recourse"}).report,
    "costs": lambda: (
        fairhead.finetune(
            hiring(), **SPEC, operating_point={"costs": {"false_positive": 5, "false_negative": 1}}
        ).report
    ),
    "audit of scores": lambda: audit_of(
        "club", threshold=1.5, require={"impact_ratio": {"min": 0.8}}
    ),
    "audit of one decision": lambda: audit_of("always", fairness={"max_gap": 0.1}),
    "audit with no label": lambda: fairhead.audit(
        hiring(), sensitive=["sex"], prediction_column="hired", positive="yes"
    ),
    "comparison": lambda: fairhead.compare(hiring(), **TABLE_SPEC, methods=[QUICK_FDR], seeds=2),
}


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture(scope="module", params=REPORTS)
def shown(request, browser):
    report = REPORTS[request.param]()
    with watched_page(browser, "about:") as page:
        page.set_content(fairhead.report_html(report))
        yield report, page


def numbers(cell):
    found = re.findall(r"-?[\d,]*\.?\d+", " ".join(cell).replace("\N{MINUS SIGN}", "-"))
    return [float(text.replace(",", "")) for text in found]


def assert_shows(cell, figure, unit, ends=("value", "low", "high")):
    scale, digits = (1, 3) if unit == "plain" else (100, 1)
    assert numbers(cell) == [
        round(scale * figure[e], digits) for e in ends if figure.get(e) is not None
    ]


def test_every_figure_is_the_jsons(shown):
    report, page = shown
    summary = page.locator("#summary").inner_text()
    if report["kind"] == "compare":
        names = ["equalized_odds_gap", "balanced_accuracy", "auc", "af"]
        rows = rows_of(page.locator(".comparison"))[1:]
        for entry, row in zip(report["comparison"], rows, strict=True):
            for name, cell in zip(names, row[1:], strict=True):
                assert_shows(cell, entry["test"][name], METRICS[name].unit, ("mean", "sd"))
            assert f"{100 * entry['test'][names[0]]['mean']:.1f} points" in summary
        return

    sides = [
        report["test"][side] for side in ("baseline", "model", "change") if report["test"][side]
    ]
    rows = {row[0][0].removesuffix(", points"): row for row in rows_of(page.locator("#metrics"))}
    for name in sides[0]["metrics"]:
        term = METRICS[name]
        if (figure := report["test"]["model"]["metrics"][name])["value"] is None:
            (note,) = page.locator(".unmeasured", has_text=figure["reason"]).all_inner_texts()
            assert term.title.lower() in note.lower()
            continue
        for side, cell in zip(sides, rows[term.title][1:], strict=True):
            assert_shows(cell, side["metrics"][name], term.unit)
    notion_row = rows_of(page.locator("#metrics"))[1]
    second_row = rows["Balanced accuracy" if report["test"]["labelled_rows"] else "Impact ratio"]
    if point := report.get("operating_point"):
        second_row, (_, *at_point) = rows["Savings"], rows_of(page.locator("#operating-point"))
        units = {"selection_rate": "percent", "mean_cost": "plain", "fairness": "points"}
        for side, row in zip(("baseline", "model"), at_point, strict=True):
            for (name, unit), cell in zip(units.items(), row[1:], strict=True):
                assert_shows(cell, point["test"][side][name], unit)
    assert all(cell[0] in summary for cell in [*notion_row[1:3], *second_row[1:]])

    tables = page.locator(".selection").all()
    kinds = [("selected", "selection_rate", "impact_ratio")]
    if report["selection"]["median_score"] is not None:
        kinds.append(("scoring", "scoring_rate", "scoring_impact_ratio"))
    expected = product(kinds, report["selection"]["groupings"])
    for ((count, rate, ratio_name), grouping), table in zip(expected, tables, strict=True):
        for group, row in zip(grouping["groups"], rows_of(table)[1:], strict=True):
            assert numbers(row[1]) == [group["rows"]]
            if group["rows"] and group[count] is not None:
                ratio = group[ratio_name]["value"]
                assert numbers(row[2]) == [group[count]]
                assert_shows(row[3], group[rate], "percent")
                assert_shows(row[4], group[ratio_name], "plain")
                assert bool(row[5][0]) == bool(group["key"] and ratio is not None and ratio < 0.8)


def test_the_tables_on_how_the_gap_was_closed_are_the_jsons(shown):
    report, page = shown
    if report["kind"] != "finetune":
        assert not page.locator("#proxies, #calibration").count()
        return
    rows = rows_of(page.locator("#proxies"))[1:]
    for group, row in zip(report["proxies"]["groups"], rows, strict=True):
        assert_shows(row[1], group["auc"], "plain")
        assert all(column["name"] in row[2][0] for column in group["columns"])
        correlations = [change["correlation"] for change in group["score_change"]]
        assert_shows(row[3], max(correlations, key=lambda c: abs(c["value"] or 0)), "plain")

    entries = [entry for entry in report["calibration"]["groups"] if not entry["left_out"]]
    by_group = [list(each) for _, each in groupby(sorted(entries, key=name_of), key=name_of)]
    rows = rows_of(page.locator("#calibration"))[1:]
    expected = []
    for classes in by_group:
        worst = max(classes, key=lambda entry: abs(entry["model"]["error"]["value"]))
        figures = list(worst["true_rate"].values())
        for side in (worst["baseline"], worst["model"]):
            figures += [side["mean"], *side["error"].values()]
        expected.append([worst["rows"], *(round(100 * figure, 1) for figure in figures)])
    shown = [[number for cell in row[1:] for number in numbers(cell)] for row in rows]
    assert sorted(shown) == sorted(expected)


def name_of(entry):
    return repr(entry["key"])


def test_it_opens_with_sentences_then_warnings_and_claims_nothing(shown):
    report, page = shown
    assert [each.get_attribute("id") for each in page.locator("section").all()] == [
        "summary",
        "warnings",
    ]
    text = page.locator("body").inner_text()
    assert not re.search(
        "complian|unbiased|None|nan", text.replace("None of", "").replace("nance", "")
    )
    assert page.locator(".warning").count() == len(report["warnings"])
    assert report["provenance"]["dataset_hash"] in text
    page.set_viewport_size({"width": 360, "height": 700})
    assert not is_wider_than_the_window(page)


def test_no_text_of_a_chart_is_clipped_or_covered_or_read_as_markup(shown, browser):
    report, page = shown
    texts = []
    with watched_page(browser, "about:") as canvas:
        for image in page.locator("img").all():
            assert image.evaluate("image => image.naturalWidth") > 0
            canvas.set_content(base64.b64decode(image.get_attribute("src").split(",")[1]).decode())
            (_, *frame), *boxes = canvas.locator("svg").evaluate(TEXT_BOXES)
            for text, left, top, right, bottom in boxes:
                assert (
                    min(left - frame[0], top - frame[1], frame[2] - right, frame[3] - bottom) > -1
                ), text
            for one, other in combinations(boxes, 2):
                across = min(one[3], other[3]) - max(one[1], other[1])
                down = min(one[4], other[4]) - max(one[2], other[2])
                # A line's box is taller than its letters.
                assert across < 1 or down < 4, (one[0], other[0])
            texts += [box[0] for box in boxes]
    assert texts
    if len(report["provenance"]["spec"]["sensitive"]) > 1:
        assert all(name in "".join(texts) for name in HOSTILE)
        assert all(name in page.locator(".selection").nth(1).inner_text() for name in HOSTILE)
