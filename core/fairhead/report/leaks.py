"""Finds single features that give away the label or the group.

For each feature, a lookup table from its values to the target is fitted on training rows and scored
on validation rows. A column of ids, which only memorises, therefore raises no false alarm.
"""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from fairhead.common.arrays import Floats, Ints
from fairhead.common.errors import Notice
from fairhead.common.population import UNKNOWN, Grouping, Part, Population
from fairhead.data.spellings import colliding_codes
from fairhead.data.values import categories, numbers, recode
from fairhead.metrics.wording import attribute_name, group_name
from fairhead.modalities.base import Feature

# The share of the way from guessing to a perfect balanced accuracy that raises a warning. Good
# features do predict the label, so only a near-perfect one is suspect.
LABEL_STRENGTH = 0.9
GROUP_STRENGTH = 0.5
# Standard errors above guessing, so that none of thousands of columns gets there by luck.
BEYOND_LUCK = 4.5
VALUES_PER_PART = 2_000_000
ROWS_PER_PART = (1_000, 8_000)
LEAST_CLASS_ROWS = 10
BINS = 32
MOST_NAMED = 5
MOST_GROUPS = 12


@dataclass(frozen=True)
class Drawn:
    """Rows of one part, with the class of each."""

    rows: Ints
    codes: Ints
    sizes: Ints


def column_values(cells: pa.ChunkedArray, feature: Feature) -> Floats:
    """A numeric column's numbers, or a categorical one's codes, with NaN for missing."""
    if feature.kind == "numeric":
        return numbers(cells, feature.name)
    codes = categories(cells, feature.name, as_written=bool(colliding_codes(cells))).codes
    return np.where(codes == UNKNOWN, np.nan, codes)


def leak_warnings(
    columns: Mapping[str, Floats], categorical: Collection[str], population: Population
) -> list[Notice]:
    advice = "If it is not known at the time of the decision, exclude it."
    notices = [
        Notice("feature_reveals_label", f"{finding} {advice}")
        for finding in _findings(
            columns, categorical, population, population.labels, "the label", LABEL_STRENGTH
        )
    ]
    advice = "The model can tell the groups apart by it, even without the sensitive column."
    groupings = population.plain_groupings
    for grouping in [each for each in groupings if len(each.attributes) == 1] or groupings:
        others = {name: columns[name] for name in columns if name not in grouping.attributes}
        notices += [
            Notice("feature_reveals_group", f"{finding} {advice}")
            for name, codes in _targets(grouping)
            for finding in _findings(others, categorical, population, codes, name, GROUP_STRENGTH)
        ]
    return notices


def _targets(grouping: Grouping) -> Iterator[tuple[str, Ints]]:
    """What to predict: the group, or, if groups overlap, whether a row is in each large one."""
    if grouping.members is None:
        yield attribute_name(grouping), grouping.codes
        return
    sizes = grouping.constrained.rows.sum(axis=1)
    for group in np.argsort(-sizes, kind="stable")[:MOST_GROUPS].tolist():
        yield (
            group_name(grouping, group),
            recode(grouping.codes, grouping.members[:, group].astype(np.intp)),
        )


def _findings(
    columns: Mapping[str, Floats],
    categorical: Collection[str],
    population: Population,
    codes: Ints,
    target: str,
    strength: float,
) -> Iterator[str]:
    most_rows = int(np.clip(VALUES_PER_PART // max(len(columns), 1), *ROWS_PER_PART))
    if (drawn := _draw(codes, population, most_rows)) is None:
        return
    train, validation = drawn
    count = len(train.sizes)
    chance = 1 / count
    luck = BEYOND_LUCK * np.sqrt((chance * (1 - chance) / validation.sizes).sum()) / count
    needed = chance + max(strength * (1 - chance), luck)
    scores = {
        name: _balanced_accuracy(values, name in categorical, train, validation)
        for name, values in columns.items()
    }
    strong = sorted((name for name in scores if scores[name] >= needed), key=lambda n: -scores[n])
    for place, name in enumerate(strong[:MOST_NAMED], start=1):
        unnamed = len(strong) - place if place == MOST_NAMED else 0
        yield (
            f"The column {name!r} alone predicts {target} with a balanced accuracy of "
            f"{scores[name]:.0%} on validation rows, where guessing gives {chance:.0%}"
            + (f" ({unnamed} more columns give it away too)." if unnamed else ".")
        )


def _draw(codes: Ints, population: Population, most_rows: int) -> tuple[Drawn, Drawn] | None:
    """Samples the train and validation rows, with the same cap for each class that both have."""
    random = np.random.default_rng(0)
    known = [population.rows_in(part) for part in (Part.TRAIN, Part.VALIDATION)]
    known = [rows[codes[rows] != UNKNOWN] for rows in known]
    count = 1 + max(int(codes[rows].max(initial=0)) for rows in known)
    sizes = np.minimum(*(np.bincount(codes[rows], minlength=count) for rows in known))
    classes = np.flatnonzero(sizes >= LEAST_CLASS_ROWS)
    if len(classes) < 2:
        return None
    each = max(most_rows // len(classes), LEAST_CLASS_ROWS)

    def draw(rows: Ints) -> Drawn:
        rows = random.permutation(rows)
        shuffled = codes[rows]
        chosen = [rows[shuffled == code][:each] for code in classes]
        taken = np.array([len(rows) for rows in chosen])
        return Drawn(np.concatenate(chosen), np.repeat(np.arange(len(classes)), taken), taken)

    return draw(known[0]), draw(known[1])


def _balanced_accuracy(
    values: Floats, is_categorical: bool, train: Drawn, validation: Drawn
) -> float:
    seen, unseen = values[train.rows], values[validation.rows]
    ordered = np.sort(seen)
    edges = np.unique(ordered)
    if not is_categorical and len(edges) > BINS:
        # Each class's extremes are edges too, so that a clean threshold is found exactly.
        starts = train.sizes.cumsum() - train.sizes
        quantiles = ordered[:: max(len(ordered) // BINS, 1)]
        extremes = np.fmin.reduceat(seen, starts), np.fmax.reduceat(seen, starts)
        edges = np.unique(np.concatenate([quantiles, *extremes, [np.nan]]))
    bins, unseen_bins = np.searchsorted(edges, seen), np.searchsorted(edges, unseen)
    count = len(train.sizes)
    table = np.bincount(bins * count + train.codes, minlength=(len(edges) + 1) * count)
    guesses = (table.reshape(-1, count) / train.sizes).argmax(axis=1)[unseen_bins]
    right = np.bincount(validation.codes, guesses == validation.codes, count)
    return float((right / validation.sizes).mean())
