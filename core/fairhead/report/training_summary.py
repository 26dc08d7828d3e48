"""What a model's bundle keeps of its training rows, so that an audit can find drift."""

from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa

from fairhead.bundle.manifest import ColumnSummary, TrainingSummary
from fairhead.common.arrays import Floats, Ints
from fairhead.common.population import UNKNOWN, Part, Population
from fairhead.data.rows import Rows
from fairhead.data.spellings import loose
from fairhead.data.values import categories, numbers, recode, without_markers
from fairhead.metrics.drift import LEAST_BIN_ROWS, Slices, bins_of, choose_edges
from fairhead.modalities.base import Feature

MOST_COLUMNS = 1000
_MOST_ROWS = 20_000
_MOST_VALUES = 30
_LONGEST_VALUE = 200
_COLUMNS_AT_ONCE = 50


def summarise_training(
    rows: Rows, features: Sequence[Feature], population: Population, scores: Floats
) -> TrainingSummary:
    """`scores` are the model's, for every row. Those of fitted rows would be too sure."""
    fitted = _Sample(population, population.rows_in(Part.TRAIN, Part.VALIDATION))
    inputs: list[ColumnSummary | None] = [None] * len(features)
    for place, cells in comparable_columns(rows, features, fitted.rows):
        name = features[place].name
        if features[place].kind == "numeric":
            inputs[place] = fitted.of_numbers(numbers(cells, name))
        else:
            inputs[place] = fitted.of_categories(cells, name)
    tested = _Sample(population, population.evaluated_rows)
    return TrainingSummary(inputs=inputs, score=tested.of_numbers(scores[tested.rows]))


def comparable_columns(
    rows: Rows, features: Sequence[Feature], chosen: Ints
) -> Iterator[tuple[int, pa.ChunkedArray]]:
    """The `chosen` rows of the numbers and categories, each with its place among the features."""
    places = [at for at, each in enumerate(features) if each.kind in ("numeric", "categorical")]
    for start in range(0, min(len(places), MOST_COLUMNS), _COLUMNS_AT_ONCE):
        some = places[start : start + _COLUMNS_AT_ONCE]
        table = rows.table([features[place].name for place in some])
        yield from ((place, table[features[place].name].take(chosen)) for place in some)


def category_bins(cells: pa.ChunkedArray, name: str, values: Sequence[str]) -> Ints:
    """A bin for each of the `values` however it is spelled, one for others, and one for gaps."""
    keys, codes, _ = _read_categories(cells, name)
    places = {_key(value): place for place, value in enumerate(values)}
    bins = recode(codes, np.array([places.get(key, len(values)) for key in keys], dtype=np.int64))
    return np.where(bins == UNKNOWN, len(values) + 1, bins)


def _key(value: str) -> str:
    return loose(value[:_LONGEST_VALUE])


def _read_categories(cells: pa.ChunkedArray, name: str) -> tuple[list[str], Ints, list[str]]:
    """The distinct values, each row's index into them, and a spelling of each."""
    found = categories(cells, name)
    places: dict[str, int] = {}
    spellings: dict[str, str] = {}
    merged = []
    for value in without_markers(found.keys).to_pylist():
        if value is None:
            merged.append(UNKNOWN)
        else:
            merged.append(places.setdefault(key := _key(value), len(places)))
            spellings.setdefault(key, value[:_LONGEST_VALUE])
    return (
        list(places),
        recode(found.codes, np.array(merged, dtype=np.int64)),
        [*spellings.values()],
    )


class _Sample:
    def __init__(self, population: Population, rows: Ints) -> None:
        self.rows = np.random.default_rng(0).permutation(rows)[:_MOST_ROWS]
        self._clusters = None if population.clusters is None else population.clusters[self.rows]
        units = np.arange(len(self.rows)) if self._clusters is None else self._clusters
        _, self._firsts, places = np.unique(units, return_index=True, return_inverse=True)
        self._in_first_half = (
            np.random.default_rng(1).permutation(len(self._firsts))[places] % 2 == 0
        )

    def of_numbers(self, values: Floats) -> ColumnSummary:
        # Each cluster counts once, so that one person's many rows cannot fill a bin.
        edges = choose_edges(values[self._firsts])
        shares, rows = self._shares(bins_of(values, edges), len(edges) + 2, slice(None))
        return ColumnSummary(edges=edges, shares=shares, rows=rows)

    def of_categories(self, cells: pa.ChunkedArray, name: str) -> ColumnSummary | None:
        """Half of the rows choose the commonest values, and the other half counts them.

        Counted on the rows that chose them, they would look commoner than they are.
        """
        if self._in_first_half.all():
            return None
        keys, codes, spellings = _read_categories(cells, name)
        choosing = codes[self._firsts[self._in_first_half[self._firsts]]]
        counts = np.bincount(choosing[choosing != UNKNOWN], minlength=len(keys))
        commonest = np.argsort(-counts, kind="stable")[:_MOST_VALUES]
        values = [spellings[at] for at in commonest if counts[at] >= LEAST_BIN_ROWS]
        bins, counting = category_bins(cells, name, values), np.flatnonzero(~self._in_first_half)
        shares, rows = self._shares(bins, len(values) + 2, counting)
        return ColumnSummary(values=values, shares=shares, rows=rows)

    def _shares(self, bins: Ints, count: int, among: Ints | slice) -> tuple[list[float], float]:
        clusters = None if self._clusters is None else self._clusters[among]
        shares, rows = Slices.whole(len(bins[among]), clusters).shares(bins[among], count)
        return shares[0].round(6).tolist(), max(1.0, round(float(rows[0]), 1))
