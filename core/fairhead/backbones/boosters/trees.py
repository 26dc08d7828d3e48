"""A decision tree in no library's format, and a sum of such trees as ONNX nodes."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from fairhead.common.arrays import Floats
from fairhead.common.onnx_graph import ML_DOMAIN, Graph, as_tensor

_AT_MOST, _MEMBER = 0, 6
"""ONNX's numbers for the two kinds of split."""


@dataclass(frozen=True)
class Split:
    """A value goes left if it is among `categories` or, without those, at most `threshold`."""

    feature: int
    threshold: float
    categories: tuple[int, ...] | None
    missing_left: bool
    left: int
    """The index of a split, or `~index` of a leaf."""
    right: int
    count: float
    """The training rows that reached it, by which TreeSHAP weighs its two sides."""
    zero_is_missing: bool = False


@dataclass(frozen=True, eq=False)
class Tree:
    splits: Sequence[Split]
    """The root comes first. A constant tree has none."""
    leaf_values: Floats
    """In log odds, and numbered as LightGBM's `pred_leaf` numbers them."""
    leaf_counts: Floats
    output: int = 0
    """The index of the margin that it adds to."""

    @classmethod
    def constant(cls, value: float, output: int = 0) -> Self:
        return cls((), np.array([value], np.float64), np.ones(1), output)

    def with_leaves(self, values: ArrayLike) -> Self:
        shape = self.leaf_values.shape
        return replace(self, leaf_values=np.asarray(values, np.float64).reshape(shape))

    def scaled(self, factor: float, shift: float = 0.0) -> Self:
        return self.with_leaves(self.leaf_values * factor + shift)

    def is_sound(self, width: int) -> bool:
        """Whether every row of `width` columns reaches a leaf, and gets a finite value there."""
        count = len(self.splits)
        children = sorted(child for split in self.splits for child in (split.left, split.right))
        return (
            children == ([*range(-count - 1, 0), *range(1, count)] if count else [])
            and len(self.leaf_values) == count + 1
            and all(0 <= split.feature < width for split in self.splits)
            and bool(np.isfinite(self.leaf_values).all())
        )

    def walk(self) -> list[int]:
        """The splits and leaves, each after its parent."""
        nodes = [0 if self.splits else ~0]
        for node in nodes:
            if node >= 0:
                nodes += [self.splits[node].left, self.splits[node].right]
        return nodes

    def directions(self) -> Iterator[tuple[int, int]]:
        """For each split on a number, its feature and how the leaves lie on its two sides.

        That is 1 if none on the left exceeds one on the right, -1 for the reverse, and else 0.
        A split whose leaves are all equal says nothing, and is left out.
        """
        bounds = {~leaf: (value, value) for leaf, value in enumerate(self.leaf_values.tolist())}
        for node in reversed([node for node in self.walk() if node >= 0]):
            split = self.splits[node]
            left, right = bounds[split.left], bounds[split.right]
            low, high = bounds[node] = min(*left, *right), max(*left, *right)
            if split.categories is None and low < high:
                yield split.feature, (left[1] <= right[0]) - (left[0] >= right[1])


def add_trees(graph: Graph, matrix: str, trees: Sequence[Tree], width: int, outputs: int) -> str:
    """The float64 margins, [row, `outputs`], of a float64 matrix of `width` columns."""
    if any(split.zero_is_missing for tree in trees for split in tree.splits):
        without_zeros = graph.node("Where", graph.node("Equal", matrix, 0.0), np.nan, matrix)
        matrix = graph.node("Concat", matrix, without_zeros, axis=1)
    splits: list[Split] = []
    roots: list[int] = []
    targets: list[int] = []
    for tree in trees:
        first_split, first_leaf = len(splits), len(targets)
        roots.append(first_split)
        targets += [tree.output] * len(tree.leaf_values)
        for split in tree.splits or [Split(0, 0.0, None, True, ~0, ~0, 1)]:
            left, right = (
                child + first_split if child >= 0 else child - first_leaf
                for child in (split.left, split.right)
            )
            splits.append(replace(split, left=left, right=right))
    sets = [split.categories for split in splits if split.categories is not None]
    tensors: Mapping[str, ArrayLike] = {
        "nodes_modes": np.array(
            [_AT_MOST if split.categories is None else _MEMBER for split in splits], np.uint8
        ),
        "nodes_splits": [float(split.threshold) for split in splits],
        "membership_values": [float(code) for codes in sets for code in (*codes, np.nan)],
        "leaf_weights": np.concatenate([tree.leaf_values for tree in trees]),
    }
    return graph.node(
        "TreeEnsemble",
        matrix,
        domain=ML_DOMAIN,
        n_targets=outputs,
        tree_roots=roots,
        nodes_featureids=[split.feature + width * split.zero_is_missing for split in splits],
        nodes_missing_value_tracks_true=[int(split.missing_left) for split in splits],
        nodes_truenodeids=[max(split.left, ~split.left) for split in splits],
        nodes_trueleafs=[int(split.left < 0) for split in splits],
        nodes_falsenodeids=[max(split.right, ~split.right) for split in splits],
        nodes_falseleafs=[int(split.right < 0) for split in splits],
        leaf_targetids=targets,
        **{
            name: as_tensor(np.asarray(values))
            for name, values in tensors.items()
            if np.size(values)
        },
    )
