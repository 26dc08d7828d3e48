import pytest

from fairhead import InputError
from fairhead.common.limits import Limits
from fairhead.data.dataset import dataset_from_table
from fairhead.pipeline.check import check_job
from fairhead.planning.plan import Sources
from fairhead.spec import parse_spec
from tests.core.made_up import applicants

GRID = {"name": "fdr", "learning_rate": 0.01, "epochs": [10, 20], "alpha": [1, 2, 3]}
SEEDS = {"methods": [GRID], "seeds": 10, "search": "every_seed"}


@pytest.mark.parametrize(
    ("fields", "limit", "too_low", "code"),
    [
        ({"sensitive": ["city"]}, "max_groups", 2, "too_many_groups"),
        ({"sensitive": ["sex", "city"]}, "max_groups", 5, "too_many_groups"),
        ({"sensitive": [{"column": "exam", "bins": [0, 1]}]}, "max_groups", 2, "too_many_groups"),
        ({"label": "grade"}, "max_classes", 2, "too_many_classes"),
        ({"method": GRID}, "max_fits", 5, "too_many_fits"),
        ({"kind": "compare", "compare": SEEDS}, "max_fits", 59, "too_many_fits"),
    ],
)
def test_past_a_limit_the_refusal_names_its_setting(tmp_path, fields, limit, too_low, code):
    datasets = {"data": dataset_from_table(applicants(), tmp_path)}
    spec = parse_spec({"dataset": "data", "label": "hired", "sensitive": ["sex"], **fields})
    check_job(spec, Sources(datasets))

    with pytest.raises(InputError) as caught:
        check_job(spec, Sources(datasets, limits=Limits(**{limit: too_low})))

    assert caught.value.code == code
    assert f"FAIRHEAD_{limit.upper()}" in caught.value.message + caught.value.hint
