"""Finds the rows of a table that are copies of each other, as opposed to equal by chance.

Rows that are equal by chance come with near matches: rows that agree on all columns but one. How
many to expect follows from how often that column's values occur. Copies have far fewer.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from fairhead.common.arrays import Floats, Ints, Mask
from fairhead.common.population import UNKNOWN
from fairhead.data.hashing import Hashes, by_first_row, mix
from fairhead.data.lists import read_lists
from fairhead.data.profile import ColumnProfile
from fairhead.data.rows import Rows
from fairhead.modalities.base import NOTABLE_SHARE, Copies
from fairhead.spec import JobSpec, JudgedSpec

# Repeats are copies if every column has under a fifth of the near matches that chance would
# give. A few repeats need a lower ratio, since real tables have small pockets of very alike rows,
# such as a census's students. So the limit is the share of rows that repeat, within these bounds.
_NEAR_MATCH_RATIOS = (0.05, 0.2)
# Once one stratum is shown to hold copies, the others need less proof.
_RATIO_BESIDE_COPIES = 0.4
# A row is common if the frequencies of its values alone predict this many rows like it.
_COMMON_ROW = 3
# Below these counts, a lack of near matches can be luck.
_LEAST_DISTINCT_ROWS = 30
_LEAST_REPEATED_ROWS = 5
_LEAST_EXPECTED = 2
# These bound the time and memory that a wide table takes.
_MOST_COLUMNS = 48
_MOST_BLOCKS = 12
_PROSE_SPACES = 5
_NUMERIC = {"integer", "number"}


@dataclass(frozen=True, eq=False)
class _Block:
    """Neighbouring columns that are compared as one."""

    names: tuple[str, ...]
    codes: Ints
    salt: int

    def hashes(self, rows: Ints | slice = slice(None)) -> Hashes:
        return mix(self.codes[rows].astype(np.uint64) + np.uint64(self.salt << 32))


def find_copies(spec: JudgedSpec, rows: Rows, among: Mask, strata: Ints) -> Copies | None:
    """Looks for copies among the rows of the mask `among`, which may go on past `rows` as False.

    The strata are judged together and one by one, so that copies in a small class are not hidden
    by chance repeats in a large one. Rows of stratum `UNKNOWN` only serve as matches for others.
    """
    chosen = np.flatnonzero(among)
    if len(chosen) <= _LEAST_DISTINCT_ROWS:
        return None
    roles, inputs, unused = _read_blocks(spec, rows, chosen)
    for blocks in _comparisons(roles, inputs, unused):
        left_out = [block for block in (*inputs, *unused) if block not in blocks]
        sets = by_first_row(_row_hashes(blocks))
        if sets.max() < _LEAST_DISTINCT_ROWS:
            continue
        found = np.full(len(chosen), UNKNOWN)
        if not left_out:
            found = _whole_multiples(sets, strata[chosen])
        unmatched = _lack_near_matches(blocks, sets, strata[chosen])
        found[unmatched] = len(chosen) + sets[unmatched]
        if (found != UNKNOWN).any():
            codes = np.full(len(among), UNKNOWN)
            codes[chosen] = found
            return Copies(codes, tuple(name for block in left_out for name in block.names))
    return None


def _comparisons(
    roles: list[_Block], inputs: list[_Block], unused: list[_Block]
) -> Iterator[list[_Block]]:
    """All columns, then those in use, then those less the one that a join may have added."""
    if unused:
        yield roles + inputs + unused
    if blocks := roles + inputs:
        yield blocks
    if len(inputs) > 1:
        hashes = _row_hashes(blocks)
        distinct = [np.count_nonzero(np.diff(np.sort(hashes - b.hashes()))) for b in inputs]
        yield [block for block in blocks if block is not inputs[np.argmin(distinct)]]


def _row_hashes(blocks: Sequence[_Block]) -> Hashes:
    """A sum, so that a block can be left out by subtracting it."""
    hashes = blocks[0].hashes()
    for block in blocks[1:]:
        hashes += block.hashes()
    return hashes


def _whole_multiples(sets: Ints, strata: Ints) -> Ints:
    """Codes that tie equal rows k at a time, where every row occurs a multiple of k times.

    This finds a file or a class that was appended to itself, however often rows repeat by chance.
    """
    codes = np.full(len(sets), UNKNOWN)
    of_strata = (np.flatnonzero(strata == each) for each in np.unique(strata[strata != UNKNOWN]))
    for members in chain([np.arange(len(sets))], of_strata):
        sizes = np.bincount(sets[members])
        times = np.gcd.reduce(sizes)
        if times > 1 and np.count_nonzero(sizes == times) >= _LEAST_DISTINCT_ROWS:
            ordered = members[np.lexsort((strata[members], sets[members]))]
            codes[ordered] = np.repeat(ordered[::times], times)
    return codes


def _lack_near_matches(blocks: Sequence[_Block], sets: Ints, strata: Ints) -> Mask:
    """The repeated rows of those strata that have too few near matches to be chance."""
    # From here on, one row stands for all that equal it in its stratum.
    _, firsts, counts = np.unique(
        sets * (strata.max() + 2) + strata + 1, return_index=True, return_counts=True
    )
    stratum, equal = strata[firsts] + 1, np.bincount(sets)[sets[firsts]]
    repeated = counts * (equal > 1)

    def total(values: Floats | Ints | Mask) -> Floats:
        """Over all strata, and then over each."""
        sums = np.bincount(stratum, values)[1:]
        return np.append(sums.sum(), sums)

    share = total(repeated) / np.maximum(total(counts), 1)
    suspect = (share >= NOTABLE_SHARE) & (total(equal > 1) >= _LEAST_REPEATED_ROWS)
    limit, none = share.clip(*_NEAR_MATCH_RATIOS), np.zeros(len(sets), dtype=bool)
    hashes = _row_hashes(blocks)[firsts]
    predicted, near = np.full(len(firsts), float(len(sets))), np.zeros(len(firsts))
    ratio, usable_blocks = np.zeros(len(share)), np.zeros(len(share))
    for block in blocks:
        if not (suspect & (ratio < limit)).any():
            return none
        # A row's peers equal it outside the block. Each set of peers has a total weight of 1.
        others = by_first_row(hashes - block.hashes(firsts))
        peers = np.bincount(others, counts)[others]
        weights = (peers > 1) * counts / peers
        agreeing = (equal - 1) / np.maximum(peers - 1, 1)
        # How often other rows than its peers share a row's value, so that copies add nothing.
        same_value = np.bincount(block.codes)[block.codes[firsts]]
        by_chance = (same_value - equal) / np.maximum(len(sets) - peers, 1)
        odds = total(weights * (1 - by_chance)) / np.maximum(total(weights * by_chance), 1e-12)
        expected, seen = total(weights * agreeing) * odds, total(weights * (1 - agreeing))
        usable = expected >= _LEAST_EXPECTED
        ratio[usable] = np.maximum(ratio[usable], seen[usable] / expected[usable])
        usable_blocks += usable
        predicted *= same_value / len(sets)
        near += peers - equal
    suspect &= usable_blocks >= 2
    suspect &= total(repeated * (predicted >= _COMMON_ROW)) < total(repeated) / 2
    if not (suspect & (ratio < limit)).any():
        return none
    likely = suspect & (ratio < _RATIO_BESIDE_COPIES)
    copied = (likely[0] | likely[stratum]) & (stratum > 0) & (equal > 1)
    # A very frequent row with many near matches, such as all zeros, is chance even among copies.
    copied &= (equal <= 10 * np.median(equal[copied])) | (near < equal)
    return np.isin(sets, sets[firsts[copied]])


def _read_blocks(
    spec: JudgedSpec, rows: Rows, chosen: Ints
) -> tuple[list[_Block], list[_Block], list[_Block]]:
    """The label and each sensitive column, the other columns in use, and those not in use."""
    roles = [[spec.label]] if spec.label else []
    roles += [attribute.columns for attribute in spec.attributes]
    ignored, excluded = {spec.id_column, *chain(*roles)}, set()
    if isinstance(spec, JobSpec):
        ignored.add(spec.split.column)
        excluded = {*spec.exclude, spec.sample_weight}
    columns = [c for c in rows.columns.values() if c.name not in ignored and rows.is_comparable(c)]
    varied = sorted(columns, key=lambda c: max([c.missing, *(v.count for v in c.frequent)]))
    kept = {column.name for column in varied[:_MOST_COLUMNS]}
    columns = [column for column in columns if column.name in kept]
    unused = [c.name for c in columns if c.name in excluded or c.type == "date"]
    used = [c.name for c in columns if c.name not in unused]
    step = -(-len(used) // _MOST_BLOCKS) or 1
    names_by_block = (
        roles,
        [used[start : start + step] for start in range(0, len(used), step)],
        [unused],
    )
    read: tuple[list[_Block], list[_Block], list[_Block]] = ([], [], [])
    for blocks, name_lists in zip(read, names_by_block, strict=True):
        for names in name_lists:
            hashes, compared = np.zeros(len(chosen), dtype=np.uint64), []
            for name in names:
                values = _cell_hashes(rows, name)[chosen]
                if not _is_row_id(rows.columns[name], values, rows.origins[chosen]):
                    hashes = mix(hashes ^ values)
                    compared.append(name)
            if compared:
                codes = by_first_row(hashes).astype(np.int32)
                blocks.append(_Block(tuple(compared), codes, salt=sum(map(len, read))))
    return read


def _is_row_id(column: ColumnProfile, values: Hashes, origins: Ints) -> bool:
    """Whether no value repeats within a dataset, in a column that holds no measurement or prose."""
    is_prose = any(str(common.value).count(" ") >= _PROSE_SPACES for common in column.frequent)
    if column.fractional or column.type == "embedding" or is_prose:
        return False
    return bool(np.diff(np.sort(mix(values) + origins.astype(np.uint64))).all())


def _cell_hashes(rows: Rows, name: str) -> Hashes:
    profiles = [columns[name] for columns in rows.profiles]
    is_nested = any(profile.type in ("embedding", "other") for profile in profiles)
    if is_nested and not rows.is_comparable(profiles[0]):  # Only a sensitive column gets here.
        lists = read_lists(rows, name, None, "sensitive")
        assert lists is not None
        return lists.codes.astype(np.uint64)
    if profiles[0].type == "embedding":
        return np.concatenate(list(_vector_hashes(rows, name)))
    if any(profile.type not in _NUMERIC for profile in profiles):
        return rows.unmatched_categories(name).codes.astype(np.uint64)
    if not any(profile.fractional for profile in profiles):
        # As floats, ids of more than 15 digits would collide.
        cells = rows.table([name])[name].combine_chunks()
        return np.asarray(cells.dictionary_encode("encode").indices, dtype=np.uint64)
    # One dataset may hold in 32 bits what another holds in 64.
    with np.errstate(over="ignore"):
        return rows.numbers(name).astype(np.float32).view(np.uint32).astype(np.uint64)


def _vector_hashes(rows: Rows, name: str) -> Iterator[Hashes]:
    """Reads one row group at a time, since a column of embeddings can fill the memory."""
    factors = mix(np.arange(rows.columns[name].width or 0, dtype=np.uint64))
    for dataset in rows.datasets:
        with pq.ParquetFile(dataset.table_path) as file:
            for group in range(file.num_row_groups):
                vectors: pa.Array = file.read_row_group(group, [name])[name].combine_chunks()
                bits = np.asarray(vectors.flatten()).view(np.uint32)
                yield bits.reshape(len(vectors), -1) @ factors
