"""Made-up populations and logits."""

import numpy as np

from fairhead.common.population import CellSizes, Grouping, Part, Population, count_cells
from fairhead.metrics.evaluation import evaluate


def grouping_of(groups, labels, class_count, minimum=1, attribute="g", group_count=None):
    group_count = group_count or int(groups.max()) + 1
    sizes = CellSizes(count_cells(groups, labels, group_count, class_count).astype(float), minimum)
    keys = tuple((f"{attribute}{group}",) for group in range(group_count))
    return Grouping((attribute,), keys, groups, sizes, sizes)


def population_of(
    groups,
    labels,
    *,
    class_count=2,
    group_count=None,
    minimum=1,
    positive=1,
    favourable=None,
    clusters=None,
    parts=None,
    views=(),
    weights=None,
):
    groups, labels = np.asarray(groups), np.asarray(labels)
    return Population(
        classes=tuple(range(class_count)),
        positive=positive,
        favourable=positive if favourable is None else favourable,
        labels=labels,
        parts=np.full(len(labels), Part.TEST) if parts is None else parts,
        clusters=clusters,
        grouping=grouping_of(groups, labels, class_count, minimum, group_count=group_count),
        views=tuple(views),
        weights=weights,
    )


def point_metrics(population, rows, logits, notion):
    return evaluate(population, rows, [logits], notion)[0][0].values


def in_cells(cell_rows):
    """Groups and labels for `cell_rows` [group][label]."""
    sizes = np.array(cell_rows)
    return np.divmod(np.repeat(np.arange(sizes.size), sizes.ravel()), sizes.shape[1])


def with_recalls(cell_rows, recalls):
    """Two-class logits for the rows of `in_cells`, right in exactly these shares of each cell."""
    right = np.concatenate(
        [
            np.arange(rows) < round(rows * recall)
            for rows, recall in zip(np.ravel(cell_rows), np.ravel(recalls), strict=True)
        ]
    )
    _, labels = in_cells(cell_rows)
    return np.eye(2)[np.where(right, labels, 1 - labels)]


def noisy_logits(random, groups, labels, class_count, separation=1.5):
    leaning = random.normal(scale=0.3, size=(int(groups.max(initial=0)) + 1, class_count))
    noise = random.normal(size=(len(labels), class_count))
    return noise + separation * np.eye(class_count)[labels] + leaning[groups]
