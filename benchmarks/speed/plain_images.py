"""Images as a team's own script would feed them: a DataLoader, PIL and float32."""

import io
from pathlib import Path
from zipfile import ZipFile

import pandas as pd
from PIL import Image
from torch import Tensor
from torch.utils.data import Dataset
from torchvision import transforms


class Faces(Dataset[tuple[Tensor, int]]):
    def __init__(
        self,
        path: Path,
        size: int,
        mean: tuple[float, ...],
        std: tuple[float, ...],
        kept: float = 1,
    ) -> None:
        self._archive = ZipFile(path)
        self._rows = pd.read_csv(self._archive.open("metadata.csv")).to_dict("records")
        self._prepare = transforms.Compose(
            [
                transforms.Resize(int(size / kept), transforms.InterpolationMode.BICUBIC),
                transforms.CenterCrop(size),
                transforms.ToTensor(),
                transforms.Normalize(mean, std),
            ]
        )

    def __len__(self) -> int:
        return len(self._rows)

    def __getitem__(self, index: int) -> tuple[Tensor, int]:
        row = self._rows[index]
        image = Image.open(io.BytesIO(self._archive.read(row["file_name"]))).convert("RGB")
        return self._prepare(image), int(row["over_35"] == "yes")


def write_share(source: Path, target: Path, step: int) -> Path:
    """An archive of every `step`-th face."""
    with ZipFile(source) as whole, ZipFile(target, "w") as share:
        rows = pd.read_csv(whole.open("metadata.csv"))[::step]
        share.writestr("metadata.csv", rows.to_csv(index=False))
        for name in rows.file_name:
            share.writestr(name, whole.read(name))
    return target
