"""How `auto` keeps and spends a budget on test rows: `python -m benchmarks.budget`."""

from argparse import ArgumentParser
from collections.abc import Iterator
from dataclasses import replace
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from benchmarks import cases
from benchmarks.cases import NOTION
from benchmarks.tables import print_table
from fairhead.common.population import Part
from fairhead.methods.auto import Auto
from fairhead.methods.auto.search import choose, finish
from fairhead.methods.context import Trial
from fairhead.metrics.evaluation import evaluate
from fairhead.metrics.points import score_heads
from fairhead.report.verdict import check

CASES = {"adult": cases.ADULT, "acs": cases.ACS, "utkface": cases.UTKFACE}


def measure(trial: Trial) -> dict[str, Any]:
    """The chosen model on the test rows, beside the best of its frontier in hindsight."""
    context, population = trial.context, trial.context.population
    test, strengths = population.rows_in(Part.TEST), np.ravel(Auto().l2).tolist()
    choice = choose(trial, strengths, Auto().folds, infer_group=True)
    fitted = finish(choice, trial)
    logits = context.logits(fitted.classifier, test)
    metrics = evaluate(population, test, [logits], NOTION, [population.grouping])[0][0].metrics
    verdict = check(NOTION.metric, metrics[NOTION.metric], "max", trial.budget or 0)
    blends = choice.blend_at(
        choice.points.place[choice.points.unbeaten & (trial.aim == "expected")]
    )
    others = [context.logits(choice.mixture.classifier(blend), test) for blend in blends]
    sizes = population.grouping.judged
    scores = score_heads(np.stack([logits, *others]), population, test, NOTION, sizes)
    kept = scores.balanced_accuracy[scores.fairness <= (trial.budget or 0)]
    return {
        "gap": scores.fairness[0],
        "accuracy": scores.balanced_accuracy[0],
        "behind": kept.max() - scores.balanced_accuracy[0] if others and kept.size else np.nan,
        "met": verdict["status"] == "met",
        "cost": (fitted.aim or {})["margin_cost"],
    }


def rows(case: cases.Case, budgets: list[float], splits: int) -> Iterator[list[object]]:
    found = []
    for seed in range(splits):
        trial = Trial(case.but(seed=seed).context(), NOTION, None, seed)
        for budget, aim in product(budgets, ("confirm", "expected")):
            figures = measure(replace(trial, budget=budget, aim=aim))  # type: ignore[arg-type]
            found.append({"budget": budget, "aim": aim, **figures})
    for (budget, aim), runs in pd.DataFrame(found).groupby(["budget", "aim"]):
        kept = f"{(runs.gap <= runs.budget).sum()} of {splits}"
        means = runs[["gap", "accuracy", "cost", "behind"]].mean()
        yield [budget, aim, kept, runs.met.sum(), *means]


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("--cases", nargs="+", choices=CASES, default=list(CASES))
    parser.add_argument("--budgets", nargs="+", type=float, default=[0.05, 0.10])
    parser.add_argument("--splits", type=int, default=20)
    parser.add_argument("--backbone", help="such as lightgbm; by default the case's own")
    options = parser.parse_args()
    header = ["Budget", "Aim", "Kept", "`met`", "Gap", "Balanced accuracy", "Margin's cost"]
    for name in options.cases:
        case = CASES[name]
        case = case.but(backbone={"name": options.backbone}) if options.backbone else case
        table = rows(case, options.budgets, options.splits)
        print_table(f"{name}, equalized odds", [*header, "Behind the frontier's best"], table)


if __name__ == "__main__":
    main()
