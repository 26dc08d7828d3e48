import numpy as np
import pandas as pd
import pytest

from fairhead.common.population import UNKNOWN, Part
from fairhead.report.leaks import leak_warnings
from tests.core.metrics.people import population_of


def people(rows, random, positives=0.3):
    parts = random.choice([Part.TRAIN, Part.VALIDATION, Part.TEST], rows, p=[0.6, 0.2, 0.2])
    labels = (random.random(rows) < positives).astype(int)
    return population_of(random.integers(UNKNOWN, 2, rows), labels, parts=parts)


def named(notices):
    return {(notice.code, notice.message.split("'")[1]) for notice in notices}


@pytest.mark.parametrize("positives", [0.3, 0.01])
def test_features_that_give_away_the_label_or_group_are_named(positives):
    random = np.random.default_rng(0)
    population = people(20_000, random, positives)
    labels, groups, noise = population.labels, population.grouping.codes, random.random(20_000)
    columns = {
        "threshold": labels + noise,
        "missing": np.where(labels == 1, noise, np.nan),
        "merely useful": labels + 0.5 * random.normal(size=20_000),
        "postcode": 2.0 * random.integers(200, size=20_000) + (groups == 1),
        "empty": noise * np.nan,
    }
    assert named(leak_warnings(columns, ["postcode"], population)) == {
        ("feature_reveals_label", "threshold"),
        ("feature_reveals_label", "missing"),
        ("feature_reveals_group", "postcode"),
    }


@pytest.mark.parametrize("rows", [30, 200, 3000])
def test_ids_and_noise_raise_no_alarm(rows):
    random = np.random.default_rng(rows)
    columns = {f"c{i}": random.integers(2 + i, size=rows).astype(float) for i in range(1000)}
    columns["id"] = np.arange(rows, dtype=float)
    assert leak_warnings(columns, list(columns)[::2], people(rows, random)) == []


def test_test_rows_are_not_read():
    random = np.random.default_rng(0)
    population = people(3000, random)
    in_test = population.parts == Part.TEST

    def found(on_test_rows):
        return leak_warnings(
            {"x": np.where(in_test, on_test_rows, population.labels)}, [], population
        )

    assert found(1.0 * population.labels) == found(random.normal(size=3000)) != []


def test_a_flood_of_leaks_is_summed_up():
    population = people(2000, np.random.default_rng(0))
    notices = leak_warnings({f"c{i}": 1.0 * population.labels for i in range(30)}, [], population)
    assert len(notices) == 5
    assert "25 more columns" in notices[-1].message


def test_on_adult_only_relationship_gives_away_sex(adult_path):
    table = pd.read_csv(adult_path)
    sex, income = (pd.factorize(table.pop(name))[0] for name in ("sex", "income"))
    categorical = list(table.select_dtypes(exclude="number"))
    columns = {
        name: (pd.factorize(values)[0] if name in categorical else values.to_numpy()).astype(float)
        for name, values in table.items()
    }
    population = population_of(sex, income, parts=people(len(sex), np.random.default_rng(0)).parts)
    assert named(leak_warnings(columns, categorical, population)) == {
        ("feature_reveals_group", "relationship")
    }
