"""Reads the `sample_weight` column."""

from fairhead.arrays import Floats, Mask
from fairhead.notices import Notice
from fairhead.planning.rows import Rows
from fairhead.spec import JudgedSpec


def read_weights(spec: JudgedSpec, rows: Rows, used: Mask) -> tuple[Floats | None, list[Notice]]:
    """Only the `used` rows, which are trained on or evaluated, need a weight."""
    if spec.sample_weight is None:
        return None, []
    return rows.numbers(spec.sample_weight, "sample_weight"), []
