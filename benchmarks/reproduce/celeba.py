"""Turns a CelebA folder, as its authors publish it, into an archive that Fairhead reads."""

import csv
import io
from pathlib import Path
from zipfile import ZipFile, ZipInfo

from benchmarks.cases import RESNET, Case

PARTS = {"0": "train", "1": "validation", "2": "test"}


def celeba_case(folder: Path, archive: Path) -> Case:
    """Blond hair by sex, on the published split."""
    names, *records = _records(folder, "list_attr_celeba.txt")[1:]
    parts = dict(_records(folder, "list_eval_partition.txt"))
    metadata = io.StringIO()
    writer = csv.writer(metadata)
    writer.writerow(["file_name", "blond", "sex", "split"])
    images = _find(folder, records[0][0], inside="img_align_celeba").parent
    archive.parent.mkdir(parents=True, exist_ok=True)
    with ZipFile(archive, "w") as output:
        for file_name, *flags in records:
            has = {name: flag == "1" for name, flag in zip(names, flags, strict=True)}
            blond, sex = "yes" if has["Blond_Hair"] else "no", "male" if has["Male"] else "female"
            writer.writerow([file_name, blond, sex, PARTS[parts[file_name]]])
            output.writestr(ZipInfo(file_name), (images / file_name).read_bytes())
        output.writestr(ZipInfo("metadata.csv"), metadata.getvalue())
    fields = {"label": "blond", "sensitive": ["sex"], "split": {"column": "split"}}
    return Case(archive, {**fields, "backbone": RESNET})


def _records(folder: Path, name: str) -> list[list[str]]:
    return [line.split() for line in _find(folder, name).read_text().splitlines() if line.strip()]


def _find(folder: Path, name: str, inside: str = "") -> Path:
    """The authors keep these in `Anno`, `Eval` and `Img`; torchvision keeps them side by side."""
    for path in folder.rglob(str(Path(inside, name))):
        return path
    raise SystemExit(f"{folder} holds no {Path(inside, name)}. Unpack the aligned images first.")
