"""How often `auto` keeps a budget on Adult's test rows: `python -m benchmarks.budget`."""

from argparse import ArgumentParser
from collections import Counter
from statistics import fmean

from benchmarks.cases import ADULT
from benchmarks.tables import print_table


def keep(budget: float, splits: int, backbone: str) -> list[object]:
    case = ADULT.but(fairness={"max_gap": budget}, backbone={"name": backbone})
    reports = [case.but(seed=seed).run().report for seed in range(splits)]
    gaps, accuracies = (
        [report["test"]["model"]["metrics"][name]["value"] for report in reports]
        for name in ("equalized_odds_gap", "balanced_accuracy")
    )
    verdicts = Counter(report["verdict"]["status"] for report in reports)
    return [
        budget,
        f"{sum(gap <= budget for gap in gaps)} of {splits}",
        fmean(gaps),
        fmean(accuracies),
        ", ".join(f"{count} {status}" for status, count in verdicts.most_common()),
    ]


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("--budgets", nargs="+", type=float, default=[0.05, 0.10])
    parser.add_argument("--splits", type=int, default=20)
    parser.add_argument("--backbone", default="mlp")
    options = parser.parse_args()
    print_table(
        "Adult by sex, equalized odds",
        ["Budget", "Test gap within it", "Mean gap", "Mean balanced accuracy", "Verdicts"],
        (keep(budget, options.splits, options.backbone) for budget in options.budgets),
    )


if __name__ == "__main__":
    main()
