"""Copies of rows, rows that are equal by chance, and several rows about one person."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import fairhead
from fairhead.common.population import Part
from fairhead.data.dataset import read_dataset
from fairhead.planning.plan import Sources, make_plan
from fairhead.spec import JobSpec
from tests.core.data.zips import plain_image, write_zip
from tests.core.made_up import metric, warning_codes
from tests.core.planning.people import codes, people, warning
from tests.support import ROOT

ABOUT_REPEATS = {"copied_rows", "repeated_rows", "repeated_id", "split_shares_rows"}


def coded(count, columns, levels, seed=0):
    """Wholly categorical. Some values are far more frequent than others."""
    random = np.random.default_rng(seed)
    frequencies = 1 / np.arange(1, levels + 1)
    cells = random.choice(
        list("abcdefgh"[:levels]), (count, columns), p=frequencies / frequencies.sum()
    )
    return pd.DataFrame(cells).add_prefix("c").join(people(count, seed)[["sex", "y"]])


def census(count=20_000, seed=0):
    """A dozen coded columns that depend on each other, in which most rows repeat by chance."""
    table = coded(count, 7, 3, seed)
    return table.assign(
        same=table.c0.str.upper(),
        mostly=table.c1.where(np.random.default_rng(seed + 1).random(count) < 0.9, "a"),
        y=np.where((table.c2 == "a") & (table.c3 != "b"), "yes", "no"),
    )


def straddling(parts, originals):
    return (pd.Series(parts).groupby(np.asarray(originals)).nunique() > 1).sum()


def shuffled(*tables):
    """The index names the row that each row is a copy of."""
    return pd.concat(tables).sample(frac=1, random_state=0)


def stored(table):
    return table.reset_index(drop=True)


TABLES = {"numbers": people(600), "categories": coded(600, 10, 4)}
COPYING = {
    "appended": lambda t: pd.concat([t, t]),
    "uneven join": lambda t: t.sample(2000, replace=True, random_state=0),
    "a twentieth": lambda t: shuffled(t, t[:30]),
    "oversampled": lambda t: shuffled(
        t[t.y == "no"], t[t.y == "yes"][:40].sample(300, replace=True, random_state=0)
    ),
}
BESIDE = {
    "nothing": lambda t: (t, {}),
    "row ids": lambda t: (t.assign(n=range(len(t)), key=[f"k{i}" for i in range(len(t))]), {}),
    "an id column": lambda t: (t.assign(key=range(len(t))), {"id_column": "key"}),
    "an excluded column": lambda t: (t.assign(batch=np.arange(len(t)) % 7), {"exclude": ["batch"]}),
}


@pytest.mark.parametrize("beside", BESIDE)
@pytest.mark.parametrize("copying", COPYING)
@pytest.mark.parametrize("kind", TABLES)
def test_copies_stay_in_one_part(plan, kind, copying, beside):
    table, fields = BESIDE[beside](COPYING[copying](TABLES[kind]))
    planned = plan(stored(table), **fields)
    assert straddling(planned.parts, table.index) == 0
    assert codes(planned) & ABOUT_REPEATS == {"copied_rows"}


def test_the_warning_counts_the_copies(plan):
    planned = plan(stored(shuffled(people(600), people(600)[:200])))
    assert "200 rows (25%) are copies" in warning(planned, "copied_rows")
    assert len(set(planned.population.clusters)) == 600


def test_copies_may_differ_in_the_column_that_a_join_added(plan):
    table = shuffled(*(people(400).assign(height=people(400, 9).x) for _ in range(3)))
    planned = plan(stored(table).assign(phone=people(1200, 1).x))
    assert straddling(planned.parts, table.index) == 0
    assert "apart from 'phone'" in warning(planned, "copied_rows")


def test_copies_are_found_among_embeddings_and_in_wide_tables(plan):
    random, originals = np.random.default_rng(0), np.arange(500) % 400
    cells, table = random.normal(size=(400, 70))[originals], people(400).iloc[originals]
    vectors = pa.table({"v": list(cells), "sex": list(table.sex), "y": list(table.y)})
    wide = pd.DataFrame(cells).add_prefix("c").join(stored(table)[["sex", "y"]])
    for each in (vectors, wide):
        assert plan(each).population.clusters.tolist() == originals.tolist()


def test_a_doubled_census_is_tied_in_pairs_despite_its_chance_repeats(plan):
    table = census(5000)
    clusters = plan(
        stored(pd.concat([table[["c0", "c1", "c2", "c3", "c4", "sex", "y"]]] * 2))
    ).population.clusters
    assert np.bincount(clusters).tolist() == [2] * 5000


def test_a_very_frequent_row_is_not_tied_beside_real_copies(plan):
    table = people(2000).assign(x=lambda t: t.x.where(t.index >= 400, 0))
    table.loc[:399, "age"] = 18
    clusters = plan(stored(pd.concat([table, table[1000:]]))).population.clusters
    assert len(set(clusters[:400])) == 400
    assert (clusters[1000:2000] == clusters[2000:]).all()


def adult(*columns):
    table = pd.read_csv(ROOT / "examples/adult.csv.gz").rename(columns={"income": "y"})
    return table[[*columns, "sex", "y"]] if columns else table


BY_CHANCE = {
    "census": census,
    "one-hot census": lambda: pd.get_dummies(census(), columns=[f"c{i}" for i in range(7)]),
    "two columns": lambda: coded(3000, 2, 3),
    "a few rows": lambda: coded(150, 5, 3),
    "adult": adult,
    "adult without its weight": lambda: adult().drop(columns="fnlwgt"),
    "adult's weight": lambda: adult("fnlwgt", "age"),
    "adult's codes": lambda: adult("education", "education_num", "relationship", "marital_status"),
}


@pytest.mark.parametrize("name", BY_CHANCE)
def test_chance_repeats_are_split_as_any_other_rows(plan, name):
    table = BY_CHANCE[name]()
    assert table.duplicated().any()
    planned = plan(table, positive=table.y[0])
    population = planned.population
    assert not codes(planned) & ABOUT_REPEATS
    assert population.clusters is None
    all_different = people(len(table)).assign(sex=table.sex, y=table.y)
    np.testing.assert_array_equal(planned.parts, plan(all_different, positive=table.y[0]).parts)


def given(plan, way, train, test):
    if way == "dataset":
        others = {"held": stored(test).assign(n=range(len(test)))}
        return plan(stored(train).assign(n=range(len(train))), others, split={"test": "held"})
    table = pd.concat([train.assign(part="train"), test.assign(part="test")])
    return plan(stored(table), split={"column": "part"})


@pytest.mark.parametrize("way", ["column", "dataset"])
@pytest.mark.parametrize("kind", TABLES)
def test_a_given_test_part_with_training_rows_is_pointed_out(plan, kind, way):
    table = TABLES[kind]
    message = warning(given(plan, way, table[:400], table[350:]), "repeated_rows")
    assert "50 of the 250 test rows (20.0%)" in message


@pytest.mark.parametrize("way", ["column", "dataset"])
def test_copies_that_keep_to_their_side_leave_the_test_figures_valid(plan, way):
    train, test = people(600), people(300, 1)
    planned = given(plan, way, pd.concat([train, train[train.y == "yes"]]), pd.concat([test] * 2))
    assert codes(planned) & ABOUT_REPEATS == {"copied_rows"}
    assert len(set(planned.population.clusters)) == 900
    assert not codes(given(plan, way, census(8000), census(3000, 5))) & ABOUT_REPEATS


def test_given_test_rows_do_not_decide_how_the_others_are_split(plan):
    train = people(600)
    fresh, copied = (given(plan, "column", train, test) for test in (people(300, 1), train[:300]))
    np.testing.assert_array_equal(fresh.parts, copied.parts)
    assert copied.population.clusters is None


def test_a_given_test_part_with_training_images_is_pointed_out(tmp_path):
    table = people(200, file_name=[f"{i}.png" for i in range(200)])
    table["part"] = ["train"] * 150 + ["test"] * 50
    files = {f"{i}.png": plain_image((i % 190, 0, 0)) for i in range(200)}
    write_zip(tmp_path / "z", {**files, "metadata.csv": table.to_csv(index=False)})
    spec = JobSpec(dataset="d", label="y", sensitive=["sex"], split={"column": "part"})
    planned = make_plan(spec, Sources({"d": read_dataset(tmp_path / "z", tmp_path)}))
    assert "10 of the 50 test rows (20.0%)" in warning(planned, "repeated_rows")


def test_copied_coin_tosses_cannot_be_predicted():
    report = fairhead.finetune(
        ROOT / "tests/cases/copied-rows.csv", label="hired", sensitive=["sex"]
    ).report
    # The test part holds 40 different tosses, so two standard errors are 0.16.
    assert metric(report, "balanced_accuracy") == pytest.approx(0.5, abs=0.16)
    assert "copied_rows" in warning_codes(report)


def stays(name, spell=int):
    """3,000 hospital stays of about 1,550 patients."""
    patients = np.random.default_rng(0).integers(0, 2000, 3000)
    table = people(3000).assign(sex=people(2000, 1).sex.to_numpy()[patients])
    return table.assign(**{name: [spell(each * 7919 + 1000) for each in patients]})


@pytest.mark.parametrize(
    ("name", "spell", "fields"),
    [
        ("patient_nbr", int, {}),
        ("PatientID", "P{}".format, {}),
        ("dossier", float, {}),
        ("akte", "A-{:x}".format, {}),
        ("digest", "a{:0127x}".format, {}),
        ("customer no", int, {"exclude": ["customer no"]}),
    ],
)
def test_a_persons_id_is_pointed_out_until_it_groups_the_split(plan, name, spell, fields):
    table = stays(name, spell)
    planned = plan(table, **fields)
    ids = table[name]
    share = ids[planned.parts == Part.TEST].isin(ids[planned.parts == Part.TRAIN]).mean()
    message = warning(planned, "repeated_id")
    assert f"{name!r} looks like a person's id, and {share:.0%} of the test rows" in message
    assert "`split.group_by`" in message
    assert not codes(plan(table, split={"group_by": name}, **fields)) & ABOUT_REPEATS


def test_a_telling_name_is_enough_and_another_group_by_does_not_hide_it(plan):
    table = stays("user_id").assign(sex=people(3000, 2).sex, ward=np.arange(3000) % 40)
    assert "'user_id'" in warning(plan(table, split={"group_by": "ward"}), "repeated_id")


def test_long_notes_are_no_ids(plan):
    table = stays("notes", lambda number: f"Case {number} was seen again. " * 9)
    assert "repeated_id" not in codes(plan(table, exclude=["notes"]))


def test_ordinary_columns_are_no_ids(plan):
    random, table = np.random.default_rng(0), people(5000)
    areas = random.integers(0, 900, 5000)
    table = table.assign(
        zip_code=10_000 + areas,
        sex=np.where(areas % 2, "f", "m"),
        first_name=["Al" + "".join(chr(97 + int(d)) for d in str(area)) for area in areas],
        price=random.integers(1, 3000, 5000),
        product_id=random.integers(1, 3000, 5000),
        customer_age=table.age,
        number_of_patients=random.integers(1, 500, 5000),
        patient_id=np.arange(5000),
    )
    assert not codes(plan(table)) & ABOUT_REPEATS


def test_datasets_that_each_number_their_rows_share_no_people(plan):
    train, test = people(600, id=range(600)), people(300, 1, id=range(300))
    fields = {"split": {"test": "held"}, "id_column": "id"}
    assert not codes(plan(train, {"held": test}, **fields)) & ABOUT_REPEATS
    returning = plan(train, {"held": test.assign(sex=train.sex[:300])}, **fields)
    assert "repeated_id" in codes(returning)
