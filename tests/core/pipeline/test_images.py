"""Damaged images, and new tables for an archive that has been used before."""

from zipfile import ZipFile

import numpy as np
import pandas as pd
import pytest

import fairhead
from fairhead.common.cache import Cache
from fairhead.common.progress import Stages
from fairhead.data.dataset import read_dataset
from fairhead.pipeline.check import check_job
from fairhead.pipeline.run import run_job, set_up
from fairhead.planning.plan import Sources
from fairhead.spec import parse_spec
from fairhead.training import inference
from tests.core.made_up import IMAGE_SPEC, QUICK_FDR, write_pictures

SPEC = IMAGE_SPEC | {"dataset": "data", "method": QUICK_FDR}
SKIP = {"unreadable_images": "skip"}


@pytest.fixture
def damaged(tmp_path):
    """Row 3's image is missing, and row 6's is cut short."""
    write_pictures(tmp_path / "whole.zip")
    with ZipFile(tmp_path / "whole.zip") as whole, ZipFile(tmp_path / "damaged.zip", "w") as copy:
        for name in set(whole.namelist()) - {"3.jpg"}:
            copy.writestr(name, whole.read(name)[: 700 if name == "6.jpg" else None])
    return read_dataset(tmp_path / "damaged.zip", tmp_path / "damaged")


def test_a_missing_image_is_named_before_the_job_is_queued(damaged):
    with pytest.raises(fairhead.InputError, match=r"'3\.jpg' \(row 3\)"):
        check_job(parse_spec(SPEC), Sources({"data": damaged}))


def test_skipped_rows_are_counted_and_get_no_prediction(damaged, tmp_path):
    sources = Sources({"data": damaged}, {"model": tmp_path / "model.zip"})
    trained = run_job(parse_spec(SPEC | SKIP), sources, cache=tmp_path)
    trained.model.save(sources.models["model"])
    stored = {"dataset": "data", "model": "model", **SKIP}
    judged = {"label": "bright", "sensitive": ["tint"]}

    predicted = run_job(parse_spec({"kind": "predict", **stored}), sources, cache=tmp_path)
    audited = run_job(parse_spec({"kind": "audit", **stored, **judged}), sources, cache=tmp_path)

    with ZipFile(tmp_path / "whole.zip") as whole:
        expected = trained.model.predict([whole.read(f"{row}.jpg") for row in range(120)]).score
    expected[[3, 6]] = np.nan
    for result in (trained, predicted, audited):
        rows, made = result.report["rows"], result.predictions.to_pandas()
        assert (rows["total"], rows["skipped"]) == (120, 2)
        assert "'3.jpg', '6.jpg'" in result.report["warnings"][0]["message"]
        assert list(made.row[made.split == "skipped"]) == [3, 6]
        assert list(made.row[made.prediction.isna()]) == [3, 6]
        np.testing.assert_allclose(made.score, expected, atol=1e-4)
    assert audited.report["test"]["rows"] == 118


def test_a_later_table_pays_only_for_images_that_are_new(tmp_path, monkeypatch):
    write_pictures(tmp_path / "pictures.zip")
    archive = read_dataset(tmp_path / "pictures.zip", tmp_path / "archive")
    table = archive.table().to_pandas()
    spec = parse_spec(SPEC | {"backbone": SPEC["backbone"] | {"epochs": 0}})
    embedded, embed = [], inference.embed_batch

    def counting(backbone, batch, runtime):
        embedded.append(len(batch))
        return embed(backbone, batch, runtime)

    def features(rows: pd.DataFrame, name, cache):
        embedded.clear()
        rows.to_csv(tmp_path / f"{name}.csv", index=False)
        data = read_dataset(tmp_path / f"{name}.csv", tmp_path / name, images=archive)
        setup = set_up(spec, Sources({"data": data}), Cache(tmp_path / cache), "cpu", Stages(None))
        return setup.context.features

    monkeypatch.setattr(inference, "embed_batch", counting)
    features(table[:80], "early", "cache")
    shuffled = table.sample(frac=1, random_state=0)

    reused = features(shuffled, "later", "cache")

    assert sum(embedded) == 40
    np.testing.assert_allclose(reused, features(shuffled, "cold", "empty"), atol=1e-5)
