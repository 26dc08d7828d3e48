"""Lists and flags, in every form that a file holds them, and `fairness.across`."""

import json

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from pydantic import ValidationError

from fairhead.common.errors import InputError
from fairhead.data.dataset import dataset_from_table, read_dataset
from fairhead.planning.plan import Sources, make_plan
from fairhead.planning.scoring import plan_audit
from fairhead.report.preview import preview
from fairhead.spec import AuditSpec, JobSpec

NAMES = ["café, bar", "o'neil", "zed"]
ROWS = 240
RANDOM = np.random.default_rng(0)
IS_IN = RANDOM.random((ROWS, 3)) < 0.4
LISTS = [
    None if row % 10 == 0 else list(np.compress(IS_IN[row], NAMES).tolist()) for row in range(ROWS)
]
EXPECTED = [set() if each is None else set(each or ["(none)"]) for each in LISTS]
FRAME = pd.DataFrame({"x": RANDOM.normal(size=ROWS), "y": RANDOM.integers(0, 2, ROWS)})


def written(write):
    return [None if each is None else write(each) for each in LISTS]


def dataset_of(frame, folder, form="memory"):
    if form == "memory":
        return dataset_from_table(frame, folder)
    folder.mkdir(exist_ok=True)
    path = folder / "upload"
    if form == "json":
        frame.to_json(path, orient="records", lines=True)
    else:
        getattr(frame, f"to_{form}")(path, index=False)
    return read_dataset(path, folder / "read")


def plan_of(dataset, sensitive, **spec):
    job = JobSpec(dataset="ds", label="y", sensitive=sensitive, **spec)
    return make_plan(job, Sources({"ds": dataset}))


def groups_by_row(plan):
    grouping = plan.population.grouping
    names = np.array(["+".join(filter(None, key)) for key in grouping.keys])
    return [set(names[row]) for row in grouping.membership(np.arange(len(grouping.codes)))]


@pytest.mark.parametrize(
    ("form", "write"),
    [
        *((form, list) for form in ("memory", "parquet", "json", "csv")),
        *((form, kind) for form in ("memory", "csv") for kind in (tuple, set, np.array)),
        ("csv", json.dumps),
        ("csv", lambda names: str(list(np.array(names)))),
        ("parquet", str),
        ("memory", lambda names: names * 2),
        *((form, lambda n: n[0] if len(n) == 1 else n) for form in ("memory", "json", "csv")),
    ],
)
def test_a_list_is_read_however_it_was_written(form, write, tmp_path):
    dataset = dataset_of(FRAME.assign(who=written(write)), tmp_path, form)

    plan = plan_of(dataset, ["who"])

    assert groups_by_row(plan) == EXPECTED
    assert [feature.name for feature in plan.features] == ["x"]


@pytest.mark.parametrize("form", ["memory", "json", "csv"])
def test_a_list_may_hold_numbers(form, tmp_path):
    codes = written(lambda names: [NAMES.index(name) + 1 for name in names])
    plan = plan_of(dataset_of(FRAME.assign(who=codes), tmp_path, form), ["who"])
    assert groups_by_row(plan) == [
        set() if each is None else set(map(str, each or ["(none)"])) for each in codes
    ]


def test_each_dataset_may_write_its_lists_in_its_own_way(tmp_path):
    frame = FRAME.assign(who=LISTS)
    parts = {"ds": (frame[:160], "parquet"), "later": (frame[160:], "csv")}
    sources = Sources({n: dataset_of(f, tmp_path / n, form) for n, (f, form) in parts.items()})
    spec = JobSpec(dataset="ds", label="y", sensitive=["who"], split={"test": "later"})

    plan = make_plan(spec, sources)

    assert groups_by_row(plan) == EXPECTED
    assert "new_groups" not in {notice.code for notice in plan.warnings}


@pytest.mark.parametrize(
    ("write", "options", "empty"),
    [
        (" | ".join, {}, {"(none)"}),
        ("|".join, {"empty": "unknown"}, set()),
        (lambda names: "{" + "|".join(names) + "}", {}, None),
    ],
)
def test_a_separator_parts_a_cell(write, options, empty, tmp_path):
    dataset = dataset_of(FRAME.assign(who=written(write)), tmp_path, "csv")

    plan = plan_of(dataset, [{"column": "who", "separator": "|", **options}])

    assert groups_by_row(plan) == (EXPECTED if empty is None else [set(n or empty) for n in LISTS])
    assert ("empty_is_no_group" in {notice.code for notice in plan.warnings}) == bool(empty)


def test_joined_names_without_a_separator_get_a_hint(tmp_path):
    plan = plan_of(dataset_of(FRAME.assign(who=written(";".join)), tmp_path), ["who"])
    (hint,) = (each.message for each in plan.warnings if each.code == "group_may_be_list")
    assert '"separator": ";"' in hint


@pytest.mark.parametrize("pair", [["[18, 25]", "[26, 40]"], ["('F', 'old')", "('M', 'old')"]])
def test_pairs_alone_stay_the_names_of_groups(pair, tmp_path):
    plan = plan_of(dataset_of(FRAME.assign(who=np.resize(pair, ROWS)), tmp_path, "csv"), ["who"])
    assert plan.population.grouping.keys == tuple((name,) for name in pair)


@pytest.mark.parametrize(
    ("cells", "code"),
    [
        ([*written(str)[:-1], "['zed', 'o"], "malformed_list"),
        ([[0.5, 0.25]] * ROWS, "unsupported_column"),
        ([[{"a": 1}]] * ROWS, "unsupported_column"),
        ([[str(row), f"n{row}"] for row in range(ROWS)], "too_many_groups"),
        (pa.array([[]] * ROWS).to_pandas(), "too_few_groups"),
    ],
)
def test_lists_that_cannot_name_groups_are_refused(cells, code, tmp_path):
    with pytest.raises(InputError) as refusal:
        plan_of(dataset_of(FRAME.assign(who=cells), tmp_path), ["who"])
    assert (refusal.value.code, refusal.value.field) == (code, "sensitive.0")


def flags_of(on, off):
    known = np.array([each is not None for each in LISTS])
    flags = {n: pd.Series([on if v else off for v in IS_IN[:, i]]) for i, n in enumerate(NAMES)}
    return FRAME.assign(**{name: cells.where(known) for name, cells in flags.items()})


@pytest.mark.parametrize(
    ("on", "off", "options"),
    [
        (1, 0, {}),
        (True, False, {}),
        ("Yes", "no", {}),
        (1, -1, {}),
        (0.5, 0.4, {}),
        (3, 2, {"threshold": 3}),
    ],
)
def test_flags_put_a_row_in_each_of_its_groups(on, off, options, tmp_path):
    dataset = dataset_of(flags_of(on, off), tmp_path, "csv")

    plan = plan_of(dataset, [{"flags": NAMES, "name": "who", **options}])

    assert groups_by_row(plan) == EXPECTED
    assert plan.population.grouping.attributes == ("who",)
    assert [feature.name for feature in plan.features] == ["x"]


def test_flags_that_are_never_written_as_unset_leave_the_rest_in_no_group(tmp_path):
    plan = plan_of(dataset_of(flags_of(1, None), tmp_path, "csv"), [{"flags": NAMES}])
    assert groups_by_row(plan) == [each or {"(none)"} for each in EXPECTED]


def test_survey_codes_are_not_taken_for_flags(tmp_path):
    with pytest.raises(InputError) as refusal:
        plan_of(dataset_of(flags_of(1, 2), tmp_path), [{"flags": NAMES}])
    assert (refusal.value.code, refusal.value.field) == ("not_a_flag", "sensitive.0.flags.0")


@pytest.mark.parametrize(
    "sensitive",
    [
        [{}],
        [{"column": "a", "flags": ["b"]}],
        [{"column": "a", "threshold": 0.5}],
        [{"flags": ["a"], "separator": ","}],
        [{"flags": ["a"]}, {"flags": ["b"]}],
    ],
)
def test_a_contradictory_attribute_is_invalid(sensitive):
    with pytest.raises(ValidationError):
        JobSpec(dataset="ds", label="y", sensitive=sensitive)


@pytest.mark.parametrize("across", ["intersection", "each", "both"])
def test_across_decides_which_groups_are_compared(across, tmp_path):
    sex = [None if row % 7 == 0 else "fm"[row % 2] for row in range(ROWS)]
    dataset = dataset_of(FRAME.assign(who=LISTS, sex=sex), tmp_path)

    plan = plan_of(dataset, ["who", "sex"], fairness={"across": across})

    alone = [who | {s} - {None} for who, s in zip(EXPECTED, sex, strict=True)]
    crossed = [{f"{w}+{s}" for w in who if s} for who, s in zip(EXPECTED, sex, strict=True)]
    expected = {
        "each": alone,
        "intersection": crossed,
        "both": list(map(set.union, alone, crossed)),
    }
    assert groups_by_row(plan) == expected[across]
    shown = preview(plan.spec, plan.population)
    assert shown.unknown_group_rows == expected[across].count(set())
    for group in shown.groups:
        assert group.rows == sum("+".join(group.key.values()) in row for row in expected[across])


def test_across_does_not_change_the_split(tmp_path):
    frame = FRAME.assign(a=RANDOM.integers(0, 2, ROWS), b=RANDOM.integers(0, 3, ROWS))
    dataset = dataset_of(frame, tmp_path)
    first, *others = (
        plan_of(dataset, ["a", "b"], fairness={"across": across}).parts
        for across in ("intersection", "each", "both")
    )
    assert all(np.array_equal(first, other) for other in others)


def test_each_is_not_refused_for_the_size_of_the_intersection(tmp_path):
    columns = {name: RANDOM.integers(0, 9, 3000) for name in "abcd"}
    frame = pd.DataFrame({**columns, "p": RANDOM.integers(0, 2, 3000)})
    sources = Sources({"ds": dataset_of(frame, tmp_path)})
    spec = {"kind": "audit", "dataset": "ds", "sensitive": [*columns], "prediction_column": "p"}

    population = plan_audit(AuditSpec(**spec, fairness={"across": "each"}), sources).population

    assert population.grouping.families.sum(axis=1).tolist() == [9] * 4
    with pytest.raises(InputError) as refusal:
        plan_audit(AuditSpec(**spec), sources)
    assert '"across": "each"' in refusal.value.hint
