"""The FaiR-N poster's table: one hidden layer of 30 units that sees the sensitive column."""

from collections.abc import Iterator
from typing import Any

from benchmarks.cases import ADULT, GERMAN, MEPS
from benchmarks.tables import mean_and_spread, print_table

HEADER = (
    *("Data", "Weights", "Accuracy", "I_fair", "I_robust", "TPR gap", "FPR gap"),
    *("Input-space gap", "Attacked accuracy"),
)
VARIANTS: dict[str, dict[str, Any]] = {
    "0": {"fairness_weight": 0, "robustness_weight": 0},
    "0.5": {},
    "0.5, unfavourable rows": {"rows": "unfavourable"},
    "0.5, gradient-normalised": {"distance": "gradient_normalised"},
}


def poster_table(splits: int) -> None:
    print_table("FaiR-N", HEADER, _rows(splits))


def _rows(splits: int) -> Iterator[list[str]]:
    # Ten epochs of German Credit's 600 training rows need small batches to amount to any training.
    cases = {"Adult": (ADULT, 256), "German": (GERMAN, 8), "MEPS": (MEPS, 64)}
    for name, (case, batch_size) in cases.items():
        case = case.but(backbone={"hidden": [30]}, sensitive_as_input=True)
        for label, settings in VARIANTS.items():
            job = case.but(method={"name": "fair_n", "batch_size": batch_size, **settings})
            runs = [_figures(job.but(seed=seed).run().report) for seed in range(splits)]
            yield [name, label, *map(mean_and_spread, zip(*runs, strict=True))]


def _figures(report: dict[str, Any]) -> list[float]:
    model, added = report["test"]["model"], report["fair_n"]["model"]
    by_group = [group["metrics"] for group in model["groups"]]
    return [
        model["metrics"]["accuracy"]["value"],
        added["i_fair"]["value"],
        added["i_robust"]["value"],
        _gap(by_group, "true_positive_rate"),
        _gap(by_group, "false_positive_rate"),
        _gap(added["groups"], "distance"),
        added["attacked_accuracy"]["value"],
    ]


def _gap(groups: list[dict[str, Any]], name: str) -> float:
    values: list[float] = [group[name]["value"] for group in groups]
    return max(values) - min(values)
