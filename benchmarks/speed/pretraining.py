"""An epoch of ResNet-18 from scratch at 64 px, with its validation pass."""

from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

import timm
import torch
from torch.nn.functional import cross_entropy
from torch.utils.data import DataLoader, Subset

from benchmarks.cases import RESNET_FROM_SCRATCH, UTKFACE
from benchmarks.speed.plain_images import Faces
from benchmarks.speed.timing import Row, faster, timed
from fairhead.common.population import Part, Population
from fairhead.common.progress import Stages


def plain_epoch(population: Population) -> None:
    faces, network = (
        Faces(UTKFACE.path, 64, (0.5,), (0.5,)),
        timm.create_model("resnet18", num_classes=2),
    )
    train, validation = (
        DataLoader(Subset(faces, population.rows_in(part).tolist()), 128, shuffle=True)
        for part in (Part.TRAIN, Part.VALIDATION)
    )
    optimizer = torch.optim.AdamW(network.parameters())
    for images, labels in train:
        optimizer.zero_grad()
        cross_entropy(network(images), labels).backward()
        optimizer.step()
    with torch.inference_mode():
        for images, labels in validation:
            cross_entropy(network.eval()(images), labels)


def measure() -> Iterator[Row]:
    """Ours is a job's whole `pretrain` stage, with the decoding and the checkpoint."""
    case, stages = UTKFACE.but(backbone=RESNET_FROM_SCRATCH | {"epochs": 1}), Stages(None)
    with TemporaryDirectory() as cache:
        population = case.context(Path(cache), stages).population
    slow, _ = timed(lambda: plain_epoch(population))
    rows = len(population.rows_in(Part.TRAIN))
    yield faster(f"An epoch of pretraining, {rows:,} images", slow, stages.timings["pretrain"], 2.5)
