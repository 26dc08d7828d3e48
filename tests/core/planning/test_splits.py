import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fairhead.common.population import UNKNOWN, Part
from fairhead.data.dataset import read_dataset
from fairhead.planning.plan import Sources, make_plan
from fairhead.planning.splits.drawing import draw_hashed, draw_stratified, link
from fairhead.spec import JobSpec
from tests.core.data.zips import plain_image, write_zip
from tests.core.planning.people import codes, people

seeds = st.integers(0, 2**31 - 1)
shares = st.tuples(st.integers(1, 9), st.integers(0, 9), st.integers(0, 9)).map(
    lambda weights: np.array(weights) / sum(weights)
)
pairs = st.lists(st.tuples(st.integers(0, 5), st.integers(UNKNOWN, 30)), min_size=1, max_size=200)


def straddling(parts, clusters):
    return (pd.Series(parts).groupby(np.asarray(clusters)).nunique() > 1).sum()


@given(pairs, shares, seeds)
def test_every_stratum_gets_its_shares_to_within_a_row(rows, shares, seed):
    strata = np.array(rows)[:, 0]
    parts = draw_stratified(strata, None, np.tile(shares, (6, 1)), seed)
    for stratum in set(strata):
        sizes = np.bincount(parts[strata == stratum], minlength=3)
        assert np.abs(sizes - shares * sizes.sum()).max() <= 1
    assert shares[parts].all()


@given(pairs, shares, seeds)
def test_no_draw_parts_rows_that_are_tied(rows, shares, seed):
    strata, tie = np.array(rows).T
    clusters, tied = link([tie]), tie != UNKNOWN
    for parts in (
        draw_stratified(strata, clusters, np.tile(shares, (6, 1)), seed),
        draw_hashed(np.arange(len(tie), dtype=np.uint64), clusters, shares, seed),
    ):
        assert straddling(parts[tied], tie[tied]) == 0


def test_ties_of_two_kinds_chain():
    people, pictures = np.array([5, 5, 2, UNKNOWN, UNKNOWN]), np.array([0, 1, 1, 2, 3])
    assert link([people, pictures]).tolist() == [0, 0, 0, 1, 2]
    assert link([np.array([3, UNKNOWN, UNKNOWN, 1])]) is None


def test_the_default_split_is_stratified_and_follows_the_seed(plan):
    table = people()
    parts = plan(table).population.parts
    sizes = pd.crosstab([table.sex, table.y], parts).to_numpy()
    np.testing.assert_allclose(sizes, sizes.sum(axis=1)[:, None] * [[0.6, 0.2, 0.2]], atol=1)
    assert (plan(table).population.parts == parts).all()
    assert (plan(table, seed=1).population.parts != parts).mean() > 0.4


@pytest.mark.parametrize(
    ("split", "fractions"),
    [
        ({}, (0.6, 0.2, 0.2)),
        ({"train": 0.8}, (0.8, 0.1, 0.1)),
        ({"test": 0.4}, (0.45, 0.15, 0.4)),
        ({"validation": 0.1, "test": 0.2}, (0.7, 0.1, 0.2)),
        ({"train": 0.8, "test": 0.2}, (0.6, 0.2, 0.2)),
    ],
)
def test_missing_fractions_are_filled_in(plan, split, fractions):
    planned = plan(people(), split=split)
    split = planned.spec.split
    assert (split.train, split.validation, split.test) == fractions
    np.testing.assert_allclose(np.bincount(planned.population.parts) / 1000, fractions, atol=0.005)


def test_a_column_gives_the_parts(plan):
    planned = plan(people(999, part=["Train", "validation", "TEST "]), split={"column": "part"})
    assert planned.population.parts.tolist() == [0, 1, 2] * 333
    assert "part" not in [feature.name for feature in planned.features]


def test_a_missing_validation_part_is_a_quarter_of_train(plan):
    parts = plan(people(part=["train", "test"]), split={"column": "part"}).population.parts
    assert (parts[1::2] == Part.TEST).all()
    np.testing.assert_allclose(np.bincount(parts[::2]), [375, 125], atol=4)


def test_other_datasets_follow_the_main_one_with_their_types_reconciled(plan):
    others = {
        "tune": people(200, 1, y=[0.0, 1.0], age=[30.5], job=[None]),
        "held": people(300, 2, y=["1", "0"], job=[7]).drop(columns="x").assign(x=0.5, extra=1),
    }
    planned = plan(people(y=[0, 1]), others, split={"validation": "tune", "test": "held"})
    assert planned.population.parts.tolist() == [0] * 1000 + [1] * 200 + [2] * 300
    assert planned.population.classes == (0, 1)
    assert planned.population.labels.tolist() == [0, 1] * 600 + [1, 0] * 150
    table = planned.rows.table(["age", "job"])
    assert table.slice(1199, 1).to_pylist() == [{"age": 30.5, "job": None}]
    assert table["job"][-1].as_py() == "7"


def test_with_only_a_validation_dataset_test_rows_are_drawn(plan):
    planned = plan(people(), {"tune": people(200, 1)}, split={"validation": "tune"})
    np.testing.assert_allclose(np.bincount(planned.population.parts), [750, 200, 250], atol=4)


@pytest.mark.parametrize("fields", [{}, {"id_column": "row"}])
def test_one_persons_rows_stay_together(plan, fields):
    table = people(3000, person=np.arange(600), row=np.arange(3000))
    population = plan(table, split={"group_by": "person"}, **fields).population
    assert straddling(population.parts, table.person) == 0
    assert len(set(population.clusters)) == 600
    np.testing.assert_allclose(np.bincount(population.parts) / 3000, [0.6, 0.2, 0.2], atol=0.05)


def test_a_given_split_that_parts_a_person_is_pointed_out(plan):
    table = people(part=["train", "train", "test"], person=np.arange(500))
    assert "split_shares_rows" in codes(plan(table, split={"column": "part", "group_by": "person"}))


def test_with_ids_a_row_keeps_its_part_as_the_data_grows(plan):
    table = people(4000, key=np.arange(4000))
    small = plan(table[:1000], id_column="key")
    grown = (
        table.sample(frac=1, random_state=0).astype({"key": float}).assign(y=table.y[::-1].values)
    )
    large = plan(grown, id_column="key")
    assert large.ids().to_pylist() == grown.key.tolist()
    by_key = large.population.parts[np.argsort(grown.key)]
    assert (by_key[:1000] == small.population.parts).all()
    np.testing.assert_allclose(np.bincount(by_key) / 4000, [0.6, 0.2, 0.2], atol=0.025)
    reseeded = plan(table[:1000], id_column="key", seed=1)
    assert (reseeded.population.parts != small.population.parts).mean() > 0.4


def test_rows_without_a_label_are_set_aside(plan):
    planned = plan(people(y=["no", "yes", None, "NA"]))
    population = planned.population
    assert population.classes == ("no", "yes")
    assert population.labels.tolist() == [0, 1, UNKNOWN, UNKNOWN] * 250
    assert ((population.parts == Part.UNLABELLED) == (population.labels == UNKNOWN)).all()
    assert "unlabelled_rows" in codes(planned)


def test_scarce_sensitive_values_are_spent_on_held_out_rows(plan):
    planned = plan(people(6000, sex=["f", "m"] + [None] * 18))
    population = planned.population
    known = population.grouping.codes != UNKNOWN
    np.testing.assert_allclose(np.bincount(population.parts[known]), [200, 200, 200], atol=4)
    np.testing.assert_allclose(np.bincount(population.parts), [3600, 1200, 1200], atol=6)
    assert {"scarce_sensitive_values", "unknown_group"} <= codes(planned)


@pytest.mark.parametrize("fields", [{}, {"id_column": "file_name"}])
def test_identical_images_stay_together(tmp_path, fields):
    table = people(300, file_name=[f"{i}.png" for i in range(300)])
    files = {f"{i}.png": plain_image((i % 100, 0, 0)) for i in range(300)}
    write_zip(tmp_path / "z", {**files, "metadata.csv": table.to_csv(index=False)})
    spec = JobSpec(dataset="d", label="y", sensitive=["sex"], **fields)
    planned = make_plan(spec, Sources({"d": read_dataset(tmp_path / "z", tmp_path)}))
    assert (planned.modality.name, planned.features, len(planned.rows)) == ("images", (), 300)
    assert planned.population.clusters.tolist() == list(range(100)) * 3
    assert straddling(planned.population.parts, np.arange(300) % 100) == 0
