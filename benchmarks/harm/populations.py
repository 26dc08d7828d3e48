"""Simulated populations of different shapes, from which any number of fresh rows can be drawn."""

from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

from benchmarks.cases import Case
from fairhead.methods.auto import Auto
from fairhead.methods.context import Trial
from fairhead.notions import NOTIONS


@dataclass(frozen=True)
class Simulated:
    """A skill decides the label. One column measures it, and another hints at the group."""

    group_shares: tuple[float, ...] = (0.5, 0.5)
    advantage: float = 0.0
    """How far the last group's log odds exceed the first's at the same skill."""
    skill_gap: float = 0.0
    hint: float = 1.5
    """How far apart the first and the last group are in the hinting column."""
    cuts: tuple[float, ...] = (0.0,)
    """The merit at which each later class begins."""
    noise_columns: int = 3
    extra_error: float = 0.0
    """How much worse the skill is measured in the first group than in the last."""
    bend: float = 0.0

    def draw(self, rows: int, seed: int) -> pd.DataFrame:
        random = np.random.default_rng(seed)
        group = random.choice(len(self.group_shares), rows, p=self.group_shares)
        rank = group / (len(self.group_shares) - 1) - 0.5
        skill, other = random.normal(size=(2, rows))
        skill += self.skill_gap * rank
        merit = 3 * skill + self.advantage * rank + self.bend * (other**2 - 1)
        error = 0.3 + self.extra_error * (0.5 - rank)
        columns = {
            "exam": skill + error * random.normal(size=rows),
            "hint": self.hint * rank + random.normal(size=rows),
            "other": other,
            **{f"noise{n}": random.normal(size=rows) for n in range(self.noise_columns)},
        }
        label = np.digitize(merit + random.logistic(size=rows), self.cuts)
        return pd.DataFrame(columns).round(4).assign(group=[f"g{g}" for g in group], label=label)


POPULATIONS = {
    "no gap": Simulated(),
    "small gap": Simulated(skill_gap=0.35),
    "small gap, no hint": Simulated(skill_gap=0.4, hint=0.0),
    "unequal error": Simulated(extra_error=0.35, hint=0.5),
    "small minority": Simulated((0.12, 0.88), skill_gap=0.3),
    "rare label": Simulated(skill_gap=0.2, cuts=(6.0,)),
    "many columns": Simulated(skill_gap=0.3, noise_columns=100),
    "five groups": Simulated((0.1, 0.15, 0.2, 0.25, 0.3), skill_gap=0.3, bend=1.0),
    "three classes": Simulated(skill_gap=0.25, cuts=(-1.5, 1.5)),
    "large gap": Simulated(advantage=5, skill_gap=0.5, hint=3.0, extra_error=0.1),
    "large gap, five groups": Simulated((0.2,) * 5, advantage=5, skill_gap=0.8, hint=5.0),
}


def recount(rows: pd.DataFrame, decisions: np.ndarray) -> tuple[float, float]:
    """Balanced accuracy and the equalized-odds gap, without Fairhead's metrics."""
    rates = pd.get_dummies(decisions).groupby([rows["label"], rows["group"]]).mean()
    by_label = rates.groupby(level=0)
    accuracy = (rows["label"] == decisions).groupby(rows["label"]).mean().mean()
    return float(accuracy), float((by_label.max() - by_label.min()).max(axis=None))


def trial(
    population: Simulated, rows: int, seed: int, fresh: pd.DataFrame, budget: float | None
) -> dict[str, float]:
    """A default job on new rows, with its baseline and its model judged on `fresh` ones."""
    data = population.draw(rows, seed)
    with TemporaryDirectory() as folder:
        data.to_parquet(path := Path(folder, "rows.parquet"))
        fields = {"label": "label", "sensitive": ["group"], "backbone": {"name": "none"}}
        case = Case(path, fields | {"seed": seed})
        setup = case.set_up(Path(folder))
        context = setup.context
        fitted = Auto().fit(Trial(context, NOTIONS["equalized_odds"], budget, seed))
    # With no backbone, the features are the columns, standardised.
    columns = [feature.name for feature in setup.prepared.plan.features]
    known, new = (np.c_[each[columns], np.ones(len(each))] for each in (data, fresh))
    features = new @ np.linalg.lstsq(known, context.features)[0]
    before, after = (
        recount(fresh, head.logits(features).argmax(axis=1))
        for head in (context.baseline.head, fitted.classifier.head)
    )
    return {
        "accuracy": before[0],
        "gap": before[1],
        "loss": before[0] - after[0],
        "new_gap": after[1],
    }
