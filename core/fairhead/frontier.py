"""The trade-off between accuracy and fairness among a search's candidates."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from fairhead.arrays import Floats, Ints, Mask
from fairhead.metrics.margins import ONE_SIDED
from fairhead.metrics.points import score_heads
from fairhead.notions import Notion
from fairhead.population import Objective
from fairhead.workbench import Trial


@dataclass(frozen=True)
class Candidates:
    """Each candidate's figures on held-out rows. NaN is undefined."""

    settings: list[dict[str, Any]]
    objective_name: Objective
    objective: Floats
    notion: Notion
    fairness: Floats
    constant: Mask
    guessing: Mask
    """No better than a coin, which is as fair as a constant and as useless."""

    def frontier(self, chosen: int) -> list[dict[str, Any]]:
        """The chosen candidate and those that no other beats on both counts, fairest first."""
        points, best_objective = [], -np.inf
        for index in np.lexsort((-self.objective, -self.notion.sign * self.fairness)):
            unbeaten = self.objective[index] > best_objective and not self.constant[index]
            if unbeaten:
                best_objective = self.objective[index]
            if unbeaten or index == chosen:
                points.append(
                    {
                        self.objective_name: _defined(self.objective[index]),
                        self.notion.metric: _defined(self.fairness[index]),
                        "settings": self.settings[index],
                        "chosen": bool(index == chosen),
                    }
                )
        return points


def score_candidates(
    trial: Trial, settings: list[dict[str, Any]], logits: Floats, rows: Ints
) -> Candidates:
    population, objective = trial.bench.population, trial.bench.objective
    scores = score_heads(logits, population, rows, trial.notion, population.grouping.constrained)
    values = scores.accuracy if objective == "accuracy" else scores.balanced_accuracy
    guessing = ~(scores.balanced_accuracy > _luck(population.labels[rows]))
    return Candidates(
        settings, objective, values, trial.notion, scores.fairness, scores.constant, guessing
    )


def _luck(labels: Ints) -> float:
    """A balanced accuracy that guessing exceeds on these rows one time in twenty, at most."""
    counts = np.unique(labels, return_counts=True)[1]
    return float((1 + ONE_SIDED * np.sqrt((0.25 / counts).sum())) / max(len(counts), 1))


def _defined(value: float) -> float | None:
    return None if np.isnan(value) else float(value)
