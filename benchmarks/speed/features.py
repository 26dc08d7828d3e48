"""From an archive to a pretrained ResNet-18's features."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from statistics import fmean
from tempfile import TemporaryDirectory

import timm
import torch
from torch.utils.data import DataLoader

from benchmarks.cases import NOTION, RESNET, UTKFACE, Case
from benchmarks.speed.plain_images import Faces, write_share
from benchmarks.speed.timing import Row, faster, timed
from fairhead.common.arrays import Floats
from fairhead.common.population import Part
from fairhead.methods.auto import Auto
from fairhead.methods.context import Trial
from fairhead.metrics.points import score_heads

SPLITS = 10


@torch.inference_mode()
def plain_features(path: Path, size: int) -> Floats:
    network = timm.create_model("resnet18", pretrained=True, num_classes=0).eval()
    config = network.pretrained_cfg
    # As in a job, timm's crop applies at the size that the weights were published for.
    kept = config["crop_pct"] if size == config["input_size"][-1] else 1
    faces = Faces(path, size, config["mean"], config["std"], kept)
    return torch.cat([network(images) for images, _ in DataLoader(faces, 64)]).numpy()


def mean_af(case: Case, cache: Path, features: Floats) -> float:
    """Of `auto` over several splits: on one, a few rows move AF by more than the tolerance."""
    afs = []
    for seed in range(SPLITS):
        context = replace(case.but(seed=seed).context(cache), features=features)
        population, test = context.population, context.population.rows_in(Part.TEST)
        fitted = Auto().fit(Trial(context, NOTION, None, seed, needs_held_out=False))
        logits = context.logits(fitted.classifier, test)[None]
        afs.append(score_heads(logits, population, test, NOTION, population.grouping.judged).af[0])
    return fmean(afs)


def at_size(folder: Path, size: int, step: int) -> Row:
    path = write_share(UTKFACE.path, folder / f"faces-{size}.zip", step)
    case = replace(UTKFACE, path=path).but(backbone=RESNET | {"image_size": size})
    timm.create_model("resnet18", pretrained=True)  # Neither side pays for the download.
    slow, theirs = timed(lambda: plain_features(path, size))
    fast, ours = timed(lambda: case.context(folder).features)
    afs = mean_af(case, folder, theirs), mean_af(case, folder, ours)
    return faster(f"Archive to features, {len(ours):,} images at {size} px", slow, fast, 3, afs)


def measure() -> Iterator[Row]:
    with TemporaryDirectory() as folder:
        yield at_size(Path(folder), 64, step=1)
        yield at_size(Path(folder), 224, step=4)
