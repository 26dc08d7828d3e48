"""The tables of Mao et al., each made of `compare` jobs."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Any

from benchmarks.cases import RESNET_FROM_SCRATCH, Case
from benchmarks.tables import mean_and_spread, print_table
from fairhead.notions import NOTIONS

PAPER_NOTIONS = ("equalized_odds", "accuracy_equality", "max_min")
LAST_LAYER = ("last_ft", "last_ft_rw", "last_ft_reg", "fdr")
BLOCKS = ("last_layer", "input_layer", "block_1", "block_2", "block_3", "block_4", "auto_rgn")
HEADER = (
    *("Notion", "Method", "Runs"),
    *("Balanced accuracy, fit", "test", "AUC, test", "Fairness metric, fit", "test", "AF, test"),
)


@dataclass(frozen=True)
class Effort:
    splits: int
    head_seeds: int
    pretraining_epochs: int
    full_epochs: int
    surgical_epochs: int
    network_notions: Sequence[str]


def heads_from_scratch(case: Case, effort: Effort) -> None:
    methods = [{"name": name, "tuning": "paper"} for name in LAST_LAYER]
    rows = _rows(_scratch(case, effort), methods, PAPER_NOTIONS, effort.splits, effort.head_seeds)
    print_table("Last layers on a ResNet-18 from scratch (Tables 2 and 8)", HEADER, rows)


def full_network(case: Case, effort: Effort) -> None:
    settings = {"epochs": effort.full_epochs, "learning_rate": 3e-4, "alpha": 0.5}
    methods = [{"name": "full_ft_reg", **settings}]
    rows = _rows(_scratch(case, effort), methods, effort.network_notions, splits=1, seeds=1)
    print_table("The whole network under the penalty (Tables 2 and 8)", HEADER, rows)


def transfer(case: Case, effort: Effort) -> None:
    methods = [{"name": name, "tuning": "paper"} for name in LAST_LAYER]
    rows = _rows(case, methods, PAPER_NOTIONS[:1], effort.splits, effort.head_seeds)
    print_table("Last layers on an ImageNet ResNet-18 (Tables 9 and 10)", HEADER, rows)


def surgical(case: Case, effort: Effort) -> None:
    epochs = effort.surgical_epochs
    methods = [{"name": "surgical", "block": block, "epochs": epochs} for block in BLOCKS]
    rows = _rows(_scratch(case, effort), methods, effort.network_notions, splits=1, seeds=1)
    print_table("Surgical tuning (Table 11)", HEADER, rows)


def _scratch(case: Case, effort: Effort) -> Case:
    return case.but(backbone={**RESNET_FROM_SCRATCH, "epochs": effort.pretraining_epochs})


def _rows(
    case: Case, methods: Sequence[Any], notions: Sequence[str], splits: int, seeds: int
) -> Iterator[list[object]]:
    for notion in notions:
        comparison = {"methods": methods, "notions": [notion], "seeds": seeds}
        jobs = (case.but(kind="compare", compare=comparison, seed=seed) for seed in range(splits))
        for entries in zip(*(job.run().report["comparison"] for job in jobs), strict=True):
            runs = [run for entry in entries for run in entry["runs"]]
            metric = NOTIONS[notion].metric
            columns = [("fit", "balanced_accuracy"), ("test", "balanced_accuracy")]
            columns += [("test", "auc"), ("fit", metric), ("test", metric)]
            means = [fmean(run[part][name] for run in runs) for part, name in columns]
            af = mean_and_spread([run["test"]["af"] for run in runs])
            yield [notion, entries[0]["label"], len(runs), *means, af]
