"""How many rows a job has in each part."""

import numpy as np

from fairhead.arrays import Ints
from fairhead.population import Part, Population


def rows_by_part(population: Population) -> dict[str, int]:
    return count_parts(population.parts)


def count_parts(parts: Ints) -> dict[str, int]:
    counts = np.bincount(parts, minlength=len(Part))
    return {"total": int(counts.sum()), **{part.name.lower(): int(counts[part]) for part in Part}}
