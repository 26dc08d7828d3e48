"""A request's cells become the same inputs alone, among other rows, and on the quick path."""

from itertools import combinations

import numpy as np
import pytest

from fairhead.common.limits import DEFAULT_LIMITS
from fairhead.data.options import CellFormat
from fairhead.modalities.table.encoding import NumberInput
from fairhead.modalities.table.request_rows import TableRequests
from fairhead.modalities.table.tree_encoding import CodeInput, TreeEncoder

COMMAS = CellFormat(decimal=",", marks=",.", number=True, missing=["-999", "-9.9"])
TEXT, LONG, GAP = CellFormat(text=True), 2**53, np.nan
WIDENED = {number: float(np.float32(number)) for number in (0.1, -9.9)}


def reader_of(entries, like):
    return TableRequests(TreeEncoder(tuple(entries)), {"x": like}, np.float64)


def inputs(reader, rows):
    [batch] = reader.batches(rows, DEFAULT_LIMITS, [])
    return batch[:, 0]


@pytest.mark.parametrize(
    ("categories", "like", "meanings"),
    [
        (None, COMMAS, [(1.234, 1.234), (7, 7), ("1,500", 1.5), ("1.500", 1500), (-999, GAP)]),
        (["410.1", "410.10", "007", "12.50"], TEXT, [("410.10", 1), (7, 2), (12.5, 3), (8, GAP)]),
        (["0", "10%", "true"], TEXT, [(0, 0), (0.0, 0), ("10%", 1), (True, 2), (10, GAP)]),
        (None, COMMAS, [(WIDENED[-9.9], GAP), (WIDENED[0.1], WIDENED[0.1])]),
        ([0.1, 2], COMMAS, [(WIDENED[0.1], 0), (2, 1)]),
        ([0.5, 1.125], COMMAS, [("0,5", 0), (1.125, 1), (None, GAP)]),
        (
            [LONG, LONG + 1, 1.5],
            CellFormat(number=True),
            [(LONG, 0), (LONG + 1, 1), (str(LONG + 1), 1), (1.5, 2), ("1.5", 2)],
        ),
    ],
)
def test_a_cell_means_the_same_beside_cells_of_other_types(categories, like, meanings):
    reader = reader_of([CodeInput.of("x", categories) if categories else NumberInput("x")], like)
    groups = [*combinations(meanings, 1), *combinations(meanings, 2), meanings * 100]
    for cells, expected in (zip(*group, strict=True) for group in groups):
        rows = [{"x": cell} for cell in cells]
        np.testing.assert_array_equal(inputs(reader, rows), expected, str(cells))


def test_an_exact_name_wins_over_a_padded_one():
    reader, rows = reader_of([NumberInput("x")], COMMAS), [{"x": 1, " x": 2}]
    assert inputs(reader, rows) == reader.plain_batch(rows)[0] == [1]


def test_a_wide_model_has_the_quick_path():
    row = {f"unit_{place}": place for place in range(768)}
    batch = reader_of(map(NumberInput, row), TEXT).plain_batch([row])
    assert batch.tolist() == [list(row.values())]
