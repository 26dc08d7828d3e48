"""Compares a numeric column with thresholds that a user wrote in decimal."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from fairhead.arrays import Floats
from fairhead.planning.rows import Rows


def edges_for(rows: Rows, column: str, edges: Sequence[float]) -> Floats:
    """In float32, 0.7 lies just below the edge 0.7 unless that is rounded the same way."""
    single = rows.datasets[0].schema.field(column).type == pa.float32()
    with np.errstate(over="ignore"):
        return np.array(edges, dtype=np.float32 if single else np.float64).astype(np.float64)
