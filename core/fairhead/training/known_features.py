"""Reuses the features that earlier jobs computed for the same images under other tables."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from fairhead.common.arrays import Floats, Ints
from fairhead.common.cache import RECIPE_VERSION, Cache, digest, writing

RowKeys = NDArray[np.int64]
"""Two rows have the same key if they give the same input, even in different datasets."""
NO_KEY = -1


@dataclass(frozen=True)
class KnownFeatures:
    """Finds cached features by row. Each file of features has a file of row keys beside it."""

    cache: Cache
    network: tuple[object, ...]
    """Everything besides the row itself that determines its features."""

    @property
    def _prefix(self) -> str:
        return f"rows-{digest(RECIPE_VERSION, *self.network)}-"

    def remember(self, features_name: str, keys: RowKeys) -> None:
        with writing(self.cache.entry(self._prefix + features_name)) as draft:
            np.save(draft, keys)

    def before(
        self, compute: Callable[[Ints], Floats], keys: RowKeys, width: int
    ) -> Callable[[Ints], Floats]:
        """Wraps `compute`, so that it runs only for the rows that no cached file has."""
        files: list[Floats] = []
        source, place = np.full((2, len(keys)), -1)
        for name in self.cache.names(self._prefix):
            # Another process may evict either file at any time.
            with suppress(FileNotFoundError):
                theirs = np.load(self.cache.entry(name))
                order = np.argsort(theirs)
                nearest = order[np.searchsorted(theirs[order], keys).clip(max=len(theirs) - 1)]
                found = (theirs[nearest] == keys) & (keys != NO_KEY) & (source < 0)
                if found.any():
                    path = self.cache.entry(name.removeprefix(self._prefix))
                    files.append(np.load(path, mmap_mode="r"))
                    source[found], place[found] = len(files) - 1, nearest[found]

        def features(rows: Ints) -> Floats:
            result = np.empty((len(rows), width), dtype=np.float32)
            for index in np.unique(source[rows]):
                these = source[rows] == index
                result[these] = (
                    compute(rows[these]) if index < 0 else files[index][place[rows[these]]]
                )
            return result

        return features
