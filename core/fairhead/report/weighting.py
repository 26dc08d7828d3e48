"""What a report adds when its rows are weighted."""

from fairhead.metrics.evaluation import Evaluation
from fairhead.report.figures import Json


def cell_weights(evaluation: Evaluation, group: int, label: int, with_predictions: bool) -> Json:
    """The sums that a cell's rates come from, in the dataset's own unit."""
    if evaluation.population.weights is None:
        return {}
    tables = evaluation.by_group
    predicted = tables.weight_sums[group, label]
    return {
        "weight": float(predicted.sum()),
        **({"predicted_weight": predicted.tolist()} if with_predictions else {}),
        "effective_rows": float(tables.recall.layout.effective[label, group]),
    }
