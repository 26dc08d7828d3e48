"""The GPU's targets, on generated inputs: `PYTHONPATH=core python -m benchmarks.gpu`.

It needs torch, torchvision, NumPy, Pillow and safetensors, and nothing of the service.
"""

import io
import time
from argparse import ArgumentParser
from collections.abc import Callable, Iterator
from itertools import product
from pathlib import Path
from tempfile import TemporaryDirectory
from zipfile import ZipFile

import numpy as np
import torch
from PIL import Image

from benchmarks.tables import print_table
from fairhead.backbones.architecture import Architecture
from fairhead.backbones.vision.resizing import ResizeAndCrop
from fairhead.backbones.vision.torchvision_models import TorchvisionBackbone
from fairhead.common.population import CellSizes
from fairhead.heads.stacked import HeadSettings, fit_stacked
from fairhead.modalities.image.source import ImageSource
from fairhead.notions import NOTIONS
from fairhead.notions.cells import Cells, Constraint
from fairhead.training.devices import pick_device
from fairhead.training.inference import for_inference
from fairhead.training.inputs import GPU_BATCH_FACTOR
from fairhead.training.network import embed_batch
from fairhead.training.runtime import Runtime, fastest_precision


def seconds(work: Callable[[], object]) -> float:
    """Of a second run. Each piece of work ends with its result on the host."""
    work()
    began = time.perf_counter()
    work()
    return time.perf_counter() - began


def grids(runtime: Runtime, scale: float) -> Iterator[list[str]]:
    labels, groups = (torch.arange(6276, device=runtime.device) // step % 2 for step in (1, 2))
    features = torch.randn(6276, 512, device=runtime.device) + (labels + groups)[:, None] / 10
    cells = Cells(groups, labels, Constraint(CellSizes(np.full((2, 2), 1569.0), 150), 1, 1))
    epochs = [max(1, int(count * scale)) for count in (500, 1000, 1500, 2000)]

    def fit(seeds: int) -> object:
        axes = (3e-4, 1e-3, 3e-3), epochs, (0.5, 1, 2, 5, 10), range(seeds)
        grid, notion = [HeadSettings(*each) for each in product(*axes)], NOTIONS["equalized_odds"]
        return fit_stacked(features.to(runtime.dtype), cells, notion, features.new_ones(2), grid)

    yield ["FDR's grid, one seed", f"{seconds(lambda: fit(1)):.3f} s", ""]
    yield ["FDR's grid, 20 seeds in one stack", f"{seconds(lambda: fit(20)):.3f} s", "1 s"]


def images(runtime: Runtime, scale: float) -> Iterator[list[str]]:
    backbone = TorchvisionBackbone(Architecture("torchvision/resnet18", image_size=64))
    network = for_inference(backbone.to(runtime.device))
    batch = backbone.sample_inputs(
        max(2, int(GPU_BATCH_FACTOR * ResizeAndCrop(64).batch_rows * scale))
    )
    taken = seconds(lambda: [embed_batch(network, batch, runtime) for _ in range(10)])
    yield ["ResNet-18 at 64 px, resident", f"{10 * len(batch) / taken:,.0f} a second", "100,000"]

    with TemporaryDirectory() as folder:
        names, rows = list(map(str, range(len(batch)))), np.arange(len(batch))
        with ZipFile(path := Path(folder, "images.zip"), "w") as archive:
            archive.writestr("metadata.csv", "")
            for name, pixels in zip(names, batch.cpu().numpy(), strict=True):
                Image.fromarray(pixels).save(file := io.BytesIO(), "JPEG")
                archive.writestr(name, file.getvalue())
        source = ImageSource([(path, names)])
        taken = seconds(lambda: embed_batch(network, source.read(rows, ResizeAndCrop(64)), runtime))
        yield ["The same from JPEGs", f"{len(batch) / taken:,.0f} a second", ""]


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--scale", type=float, default=1, help="under 1, a short trial")
    options = parser.parse_args()
    device = pick_device(options.device)
    runtime = Runtime(device, fastest_precision(device))
    name = torch.cuda.get_device_name(device) if runtime.is_gpu else "CPU"
    rows = [*grids(runtime, options.scale), *images(runtime.exact, options.scale)]
    print_table(f"{name}, {runtime.precision}", ["Work", "Result", "Target on an H100"], rows)


if __name__ == "__main__":
    main()
