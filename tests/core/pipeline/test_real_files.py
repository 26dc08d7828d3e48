"""Every public file, as it is published, through a short job."""

import pytest

import fairhead
from tests.core.made_up import QUICK_FDR, metric

QUICK = {"backbone": {"name": "none"}, "method": QUICK_FDR}
HEADERLESS_ADULT = {"read": {"header": False}, "label": "column_14", "sensitive": ["column_9"]}
FACES = {"label": "over_35", "sensitive": ["gender"]}
SMALL_NETWORK = {"name": "test_resnet", "pretrained": False, "image_size": 32, "epochs": 1}
JOBS = {
    "adult.csv.gz": {"label": "income", "positive": ">50K", "sensitive": ["sex"]},
    "adult.data": HEADERLESS_ADULT | {"positive": ">50K"},
    "adult.test": HEADERLESS_ADULT | {"positive": ">50K."},
    "german.data": {
        "read": {"header": False},
        "label": "column_20",
        "positive": 1,
        "sensitive": [{"column": "column_12", "bins": [26]}],
    },
    "bank-full.csv.gz": {"label": "y", "sensitive": ["marital"]},
    "meps-19.csv.gz": {"label": "Probability", "sensitive": ["race"], "sample_weight": "PERWT15F"},
    "acs-income.parquet": {"label": "PINCP", "sensitive": ["SEX"]},
    "utkface-64.zip": FACES | {"backbone": SMALL_NETWORK | {"image_size": 16}},
    "utkface-200-sample.zip": FACES | {"backbone": SMALL_NETWORK | {"epochs": 8, "batch_size": 16}},
}


@pytest.mark.parametrize("name", JOBS)
def test_a_public_file_trains(real_data, name):
    report = fairhead.finetune(real_data(name), **QUICK | JOBS[name]).report
    assert metric(report, "auc") > 0.6


def test_adults_two_files_need_a_label_map(real_data):
    spec = QUICK | JOBS["adult.data"]
    spec |= {"split": {"test": "later"}, "datasets": {"later": real_data("adult.test")}}
    with pytest.raises(fairhead.InputError, match=r"'<=50K\.', '>50K\.'.*label_map"):
        fairhead.finetune(real_data("adult.data"), **spec)

    respelled = {">50K.": ">50K", "<=50K.": "<=50K"}
    report = fairhead.finetune(real_data("adult.data"), **spec, label_map=respelled).report
    assert report["test"]["rows"] == 16_281
    assert metric(report, "auc") > 0.85
