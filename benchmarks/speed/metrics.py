"""Every metric with its interval, against Fairlearn's bootstrap of fewer metrics."""

from collections.abc import Iterator

import numpy as np
from fairlearn.metrics import MetricFrame, false_positive_rate, selection_rate, true_positive_rate
from sklearn.metrics import accuracy_score

from benchmarks.speed.timing import Row, faster, timed
from fairhead.common.population import CellSizes, Grouping, Part, Population, count_cells
from fairhead.metrics.evaluation import evaluate
from fairhead.notions import NOTIONS
from fairhead.report.sections import section

ROWS = 100_000


def measure() -> Iterator[Row]:
    random = np.random.default_rng(0)
    groups, labels = random.integers(2, size=(2, ROWS))
    logits = np.stack([np.zeros(ROWS), random.normal(2 * labels - 1 + 0.3 * groups)], axis=1)
    sizes = CellSizes(count_cells(groups, labels, 2, 2).astype(float), 150)
    grouping = Grouping(("group",), (("a",), ("b",)), groups, sizes, sizes)
    population = Population((0, 1), 1, 1, labels, np.full(ROWS, Part.TEST), None, grouping)

    def theirs() -> object:
        rates = (accuracy_score, selection_rate, true_positive_rate, false_positive_rate)
        return MetricFrame(
            metrics={rate.__name__: rate for rate in rates},
            y_true=labels,
            y_pred=logits.argmax(axis=1),
            sensitive_features=groups,
            n_boot=1000,
            ci_quantiles=[0.025, 0.975],
            random_state=0,
        ).difference_ci()

    def ours() -> object:
        return section(*evaluate(population, np.arange(ROWS), [logits], NOTIONS["equalized_odds"]))

    yield faster(f"Metrics with intervals, {ROWS:,} rows", timed(theirs)[0], timed(ours)[0], 200)
