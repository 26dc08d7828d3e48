import os
import subprocess
import sys

import numpy as np
import pytest

from benchmarks.reproduce.celeba import celeba_case
from fairhead.data.dataset import read_dataset
from tests.core.made_up import picture
from tests.support import ROOT


@pytest.fixture
def celeba(tmp_path):
    """A made-up folder in CelebA's published layout."""
    folder, random = tmp_path / "CelebA", np.random.default_rng(0)
    for name in ("Anno", "Eval", "Img/img_align_celeba"):
        (folder / name).mkdir(parents=True)
    attributes, parts = ["96", "Bald Blond_Hair Male "], []
    for row in range(96):
        name, blond, male = f"{row + 1:06}.jpg", row % 2, row // 2 % 2
        (folder / "Img/img_align_celeba" / name).write_bytes(picture(random, blond, male))
        attributes.append(f"{name} -1 {2 * blond - 1:2} {2 * male - 1:2}")
        parts.append(f"{name} {max(0, row // 24 - 1)}")
    (folder / "Anno/list_attr_celeba.txt").write_text("\r\n".join(attributes) + "\r\n")
    (folder / "Eval/list_eval_partition.txt").write_text("\n".join(parts) + "\n")
    return folder


def test_attributes_and_parts_are_read_as_published(celeba, tmp_path):
    case = celeba_case(celeba, tmp_path / "celeba.zip")

    rows = read_dataset(case.path, tmp_path).table(["blond", "sex", "split"]).to_pylist()

    assert rows[1] == {"blond": "yes", "sex": "female", "split": "train"}
    assert rows[50] == {"blond": "no", "sex": "male", "split": "validation"}
    assert rows[95] == {"blond": "yes", "sex": "male", "split": "test"}


def test_the_tables_run_on_such_a_folder(celeba, tmp_path):
    command = [sys.executable, "-m", "benchmarks.reproduce", "transfer", "--celeba", str(celeba)]

    output = subprocess.check_output(
        [*command, "--splits", "1", "--head-seeds", "1"],
        cwd=ROOT,
        env={**os.environ, "FAIRHEAD_BENCHMARK_CACHE": str(tmp_path / "cache")},
        text=True,
    )

    (fdr,) = (line.split(" | ") for line in output.splitlines() if "| fdr |" in line)
    assert float(fdr[4]) > 0.9
