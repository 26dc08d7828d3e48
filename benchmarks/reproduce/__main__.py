"""Runs the papers' tables through Fairhead: `python -m benchmarks.reproduce [TABLE ...]`."""

from argparse import ArgumentParser
from pathlib import Path

from benchmarks.cases import CACHE, RESNET_FROM_SCRATCH, UTKFACE
from benchmarks.reproduce import faces
from benchmarks.reproduce.celeba import celeba_case
from benchmarks.reproduce.fair_n import poster_table

FACE_TABLES = {
    "heads": faces.heads_from_scratch,
    "full": faces.full_network,
    "transfer": faces.transfer,
    "surgical": faces.surgical,
}
TABLES = [*FACE_TABLES, "fair-n"]


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="*", metavar="TABLE", help=f"of {', '.join(TABLES)}")
    parser.add_argument("--celeba", type=Path, help="a CelebA folder, in place of UTKFace")
    parser.add_argument("--splits", type=int, default=3)
    parser.add_argument("--head-seeds", type=int, default=7, help="for each split")
    parser.add_argument("--epochs", type=int, default=RESNET_FROM_SCRATCH["epochs"])
    parser.add_argument("--full-epochs", type=int, default=5)
    parser.add_argument("--surgical-epochs", type=int, default=2)
    parser.add_argument("--network-notions", nargs="+", default=faces.PAPER_NOTIONS[:1])
    options = parser.parse_args()
    if unknown := set(options.tables) - set(TABLES):
        parser.error(f"no table is named {unknown.pop()!r}")

    case = celeba_case(options.celeba, CACHE / "celeba.zip") if options.celeba else UTKFACE
    effort = faces.Effort(
        options.splits,
        options.head_seeds,
        options.epochs,
        options.full_epochs,
        options.surgical_epochs,
        options.network_notions,
    )
    for table in options.tables or TABLES:
        if table == "fair-n":
            poster_table(options.splits)
        else:
            FACE_TABLES[table](case, effort)


if __name__ == "__main__":
    main()
