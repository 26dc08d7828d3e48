"""Encoded rows without their zeros, which are nearly all of a wide one-hot table."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from fairhead.arrays import Ints, Mask


@dataclass(frozen=True)
class PackedRows:
    is_dense: Mask
    """For each input, whether `dense` has a column for it."""
    dense: NDArray[np.float32]
    hot: NDArray[np.int32]
    """[row, categorical column]: the input that is 1, or a negative number if none is."""

    def unpack(self, rows: Ints | slice) -> NDArray[np.float32]:
        dense, hot = self.dense[rows], self.hot[rows]
        if self.is_dense.all():
            return dense
        vectors = np.zeros((len(dense), len(self.is_dense)), dtype=np.float32)
        vectors[:, self.is_dense] = dense
        is_set = hot >= 0
        vectors[np.nonzero(is_set)[0], hot[is_set]] = 1
        return vectors
