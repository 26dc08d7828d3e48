"""Two tiny jobs on made-up data, which show whether a device computes what the CPU does."""

import io
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from zipfile import ZipFile

import numpy as np
import pyarrow as pa
from PIL import Image

import fairhead

_ROWS = 240
_LEAST_AUC, _AUC_TOLERANCE, _SCORE_TOLERANCE = 0.8, 0.05, 1e-3
_TRAINING = {"epochs": 6, "patience": 0, "batch_size": 32, "learning_rate": 0.01}
_IMAGE_NETWORK = {"name": "test_resnet", "pretrained": False, "image_size": 32}


class WrongResultError(Exception):
    pass


@dataclass(frozen=True)
class _Job:
    noun: str
    data: Any
    inputs: Any
    """The same rows, as a model takes them."""
    backbone: dict[str, Any]


class TrialJobs:
    def __init__(self, folder: Path) -> None:
        self._folder, self._jobs = folder, list(_made_up(folder))
        self._on_cpu: dict[str, float] = {}

    def run(self, device: str) -> str:
        """Says how the jobs went. The CPU must come first, since the others are held to it."""
        worst = max(self._run(job, device) for job in self._jobs)
        if device == "cpu":
            return "A table job and an image job learned their tasks."
        return f"Both jobs did as well as on the CPU, and its scores agree within {worst:.0e}."

    def _run(self, job: _Job, device: str) -> float:
        result = fairhead.finetune(
            job.data, label="label", sensitive=["group"], backbone=job.backbone, device=device
        )
        auc = result.report["test"]["model"]["metrics"]["auc"]["value"] or 0.0
        least = max(_LEAST_AUC, self._on_cpu.setdefault(job.noun, auc) - _AUC_TOLERANCE)
        if auc < least:
            raise WrongResultError(f"The {job.noun} job has an AUC of {auc:.2f}, not {least:.2f}.")
        assert result.model is not None
        assert result.predictions is not None
        result.model.save(bundle := self._folder / "model.zip")
        on_cpu = fairhead.load(bundle, device="cpu").predict(job.inputs).score
        difference = float(np.abs(on_cpu - result.predictions["score"].to_numpy()).max())
        if not difference <= _SCORE_TOLERANCE:
            raise WrongResultError(f"The CPU's {job.noun} scores differ by {difference:.0e}.")
        return difference


def _made_up(folder: Path) -> Iterator[_Job]:
    random, rows = np.random.default_rng(0), np.arange(_ROWS)
    labels, groups = rows % 2, rows // 2 % 2
    values = {f"x{i}": 2 * labels + random.normal(size=_ROWS) for i in range(3)}
    table = pa.table({"label": labels, "group": groups, **values})
    yield _Job("table", table, table, _TRAINING)

    images = []
    with ZipFile(archive := folder / "images.zip", "w") as files:
        lines = (f"{row}.png,{labels[row]},{groups[row]}" for row in rows)
        files.writestr("metadata.csv", "\n".join(["file_name,label,group", *lines]))
        for row in rows:
            pixels = random.integers(0, 150, (32, 32, 3)) + 100 * labels[row]
            Image.fromarray(pixels.astype(np.uint8)).save(file := io.BytesIO(), "PNG")
            images.append(file.getvalue())
            files.writestr(f"{row}.png", images[-1])
    yield _Job("image", archive, images, _TRAINING | _IMAGE_NETWORK)
