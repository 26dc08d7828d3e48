"""LightGBM's text format: a header, one block for each tree, and then the settings."""

import json
import re
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from typing import Any, Self

import lightgbm
import numpy as np

from fairhead.backbones.architecture import Category, TreeColumn
from fairhead.backbones.boosters.tree_model import (
    TreeModel,
    categories_required,
    unsupported_model,
    unsupported_objective,
)
from fairhead.backbones.boosters.trees import Split, Tree
from fairhead.common.arrays import Floats

_END_OF_TREES = "end of trees\n"
_PANDAS = "\npandas_categorical:"
# The bits of a split's `decision_type`.
_BY_CATEGORY, _DEFAULT_LEFT, _ZERO_IS_MISSING, _NAN_IS_MISSING = 1, 2, 4, 8
_RANKERS = ("lambdarank", "rank_xendcg")
_OTHER_CLASSIFIERS = ("multiclassova", "cross_entropy_lambda", "custom")


class LightGbmModel(TreeModel):
    """LightGBM saves only the trees up to the best iteration, so early stopping needs no care."""

    title = "LightGBM"

    def __init__(self, text: str) -> None:
        """`text` is what `Booster.model_to_string` gives."""
        self._header, self._blocks, self._tail = _parse(text)
        self._scale = _log_odds_scale(self._header, self._blocks)
        self.output_count = int(self._header["num_tree_per_iteration"])
        if "average_output" in self._header:
            # A forest's mean would also divide the added trees. A sum with a flatter sigmoid
            # gives the same probabilities.
            del self._header["average_output"]
            self._scale /= len(self._blocks)
            self._header["objective"] = f"binary sigmoid:{self._scale!r}"
        names = self._header["feature_names"].split(" ")
        self.width = len(names)
        self.names = None if names == [f"Column_{i}" for i in range(self.width)] else names
        self._ranges = self._header["feature_infos"].split(" ")
        declared = re.search(r"^\[categorical_feature: ([\d,]+)\]$", self._tail, re.MULTILINE)
        # A column that was of no use in training has the range `none`.
        self.categorical = [
            index
            for index, seen in enumerate(self._ranges)
            if not seen.startswith("[")
            and (seen != "none" or (declared and str(index) in declared[1].split(",")))
        ]

    @cached_property
    def _booster(self) -> lightgbm.Booster:
        # Without the settings: no prediction needs them, and their parser checks no bounds.
        with self._reading(lightgbm.basic.LightGBMError):
            return lightgbm.Booster(model_str=_join(self._header, self._blocks, f"{_PANDAS}null\n"))

    @classmethod
    def from_bytes(cls, content: bytes) -> Self:
        with cls._reading():
            return cls(content.decode().replace("\r\n", "\n"))

    def to_bytes(self, notes: Mapping[str, Any] | None = None) -> bytes:
        # LightGBM passes over a line of the header that it does not know, if it has just one `=`.
        extra = {"fairhead": json.dumps(notes).replace("=", r"\u003d")} if notes else {}
        return _join(self._header | extra, self._blocks, self._tail).encode()

    def with_columns(self, columns: Sequence[TreeColumn]) -> Self:
        """As if it had been trained on a pandas frame of these columns, and not on their codes."""
        names = [re.sub(r'[\s\x00",:\[\]{}]', "_", column.name) or "_" for column in columns]
        header = self._header | {"feature_names": " ".join(names)}
        lists = [list(column.categories) for column in columns if column.categories is not None]
        settings = re.sub(
            r"(?<=feature_importances:\n)(.+\n)*", "", self._tail.partition(_PANDAS)[0], count=1
        )
        return type(self)(_join(header, self._blocks, f"{settings}{_PANDAS}{json.dumps(lists)}\n"))

    @property
    def monotone(self) -> Sequence[int]:
        signs = self._header.get("monotone_constraints", "").split()
        return [int(sign) for sign in signs] or [0] * self.width

    def margins(self, matrix: Floats) -> Floats:
        return self._predict(matrix, (self.output_count,), raw_score=True)

    def margins_after(self, earlier: Self, known: Floats, matrix: Floats) -> Floats:
        first = len(earlier._blocks) // self.output_count
        return known + self._predict(matrix, known.shape[1:], raw_score=True, start_iteration=first)

    def contributions(self, matrix: Floats) -> Floats:
        return self._predict(matrix, (self.output_count, self.width + 1), pred_contrib=True)

    def trees(self) -> list[Tree]:
        return [tree.scaled(self._scale) for tree in _read_trees(self._header, self._blocks)]

    def _predict(self, matrix: Floats, shape: tuple[int, ...], **kind: Any) -> Floats:
        raw = self._booster.predict(matrix, **kind) if len(matrix) else ()
        return np.asarray(raw, np.float64).reshape(len(matrix), *shape) * self._scale

    def _with_rounds(self, rounds: Sequence[Sequence[Tree]]) -> Self:
        added = [_write_tree(tree.scaled(1 / self._scale)) for row in rounds for tree in row]
        return type(self)(_join(self._header, [*self._blocks, *added], self._tail))

    def _categories(
        self, names: Sequence[str], given: Mapping[int, Sequence[Category]]
    ) -> Mapping[int, Sequence[Category]]:
        """The file lists the categories of pandas columns in order, but not whose they are.

        Ordered categories count as numbers in LightGBM, and plain integers may count as
        categories. So the lists are laid over the columns in the one way that fits best.
        """
        _, is_from_python, listed = self._tail.rpartition(_PANDAS)
        if not is_from_python and (unknown := set(self.categorical).difference(given)):
            name = names[min(unknown)]
            raise categories_required(f"The file does not hold the categories of column {name!r}.")
        lists = (json.loads(listed) if is_from_python else None) or []
        if given and len(given) >= len(lists):
            return given
        # For the first so many lists: the best fit, and up to two ways to reach it.
        best: dict[int, tuple[int, list[list[int]]]] = {0: (0, [[]])}
        for column in range(self.width):
            for count, (total, ways) in sorted(best.items(), reverse=True):
                if count == len(lists) or (fit := self._fit(column, len(lists[count]))) is None:
                    continue
                total += fit + 100 * (column in given)
                longer = [[*way, column] for way in ways]
                rival, rival_ways = best.get(count + 1, (-1, []))
                if total >= rival:
                    best[count + 1] = total, (longer + rival_ways * (total == rival))[:2]
        _, ways = best.get(len(lists), (0, []))
        if len(ways) != 1:
            raise categories_required(
                f"The file lists the categories of {len(lists)} pandas columns without naming "
                "them, and they fit the model's columns in more than one way, or in none."
            )
        return dict(zip(ways[0], lists, strict=True)) | dict(given)

    def _fit(self, column: int, count: int) -> int | None:
        """How well the values seen in training pass for the codes of `count` categories."""
        seen = self._ranges[column]
        values = [] if seen == "none" else [float(v) for v in seen.strip("[]").split(":")]
        if any(value >= count for value in values):
            return None
        if column in self.categorical:
            return 10
        if any(value < 0 or not value.is_integer() for value in values):
            return None
        return int(values == [0, count - 1])


def grown_trees(booster: lightgbm.Booster) -> list[Tree]:
    """The trees of a booster with any objective, in the scale of its raw scores."""
    header, blocks, _ = _parse(booster.model_to_string())
    return _read_trees(header, blocks)


def _parse(text: str) -> tuple[dict[str, str], list[str], str]:
    body, end, tail = text.partition(f"\n{_END_OF_TREES}")
    if not text.startswith("tree\n"):
        raise ValueError("it does not begin as the text that `save_model` writes")
    if not end or ("\nparameters:" in tail and "\nend of parameters" not in tail):
        raise ValueError("it is cut short")
    header, *blocks = re.split(r"^Tree=\d+\n", body, flags=re.MULTILINE)
    fields = {k: v for k, v in _fields(header).items() if k not in ("tree_sizes", "fairhead")}
    return fields, [block.strip("\n") for block in blocks], tail


def _join(header: Mapping[str, str], blocks: Sequence[str], tail: str) -> str:
    trees = [f"Tree={index}\n{block}\n\n\n" for index, block in enumerate(blocks)]
    lines = [f"{key}={value}" if value else key for key, value in header.items()]
    sizes = _spaced(len(tree.encode()) for tree in trees)
    return "\n".join([*lines, f"tree_sizes={sizes}", "", "".join(trees) + _END_OF_TREES + tail])


def _fields(text: str) -> dict[str, str]:
    return dict(line.partition("=")[::2] for line in text.split("\n") if line)


def _spaced(values: Iterable[object]) -> str:
    return " ".join(map(str, values))


def _log_odds_scale(header: Mapping[str, str], blocks: Sequence[str]) -> float:
    """What turns a raw score into log odds. Refuses the models for which nothing does."""
    objective, *settings = header.get("objective", "custom").split(" ")
    if objective not in ("binary", "cross_entropy", "multiclass"):
        kind = "ranker" if objective in _RANKERS else "regressor"
        raise unsupported_objective(
            objective,
            None if objective in _OTHER_CLASSIFIERS else kind,
            "binary, cross_entropy or multiclass",
        )
    if any("\nis_linear=1" in block for block in blocks):
        raise unsupported_model("has linear trees", "Train it without `linear_tree`.")
    if "average_output" in header and objective == "multiclass":
        raise unsupported_model(
            "is a random forest of several classes, whose mean no added tree can leave as it is",
            "Train it with the boosting `gbdt` or `dart`.",
        )
    outputs = int(header["num_tree_per_iteration"])
    scale = float(dict(setting.split(":") for setting in settings).get("sigmoid", 1))
    counts = (int(header["num_class"]), len(blocks) % outputs, objective == "multiclass")
    if counts != (outputs, 0, outputs > 1) or not 0 < scale < np.inf:
        raise ValueError("its header does not fit its trees")
    return scale


def _read_trees(header: Mapping[str, str], blocks: Sequence[str]) -> list[Tree]:
    outputs = int(header["num_tree_per_iteration"])
    return [_read_tree(_fields(block), index % outputs) for index, block in enumerate(blocks)]


def _read_tree(fields: Mapping[str, str], output: int) -> Tree:
    def numbers(key: str, kind: type = int) -> list[Any]:
        return [kind(value) for value in fields[key].split()]

    values = np.array(numbers("leaf_value", float))
    if int(fields["num_leaves"]) != len(values):
        raise ValueError("a tree has more or fewer leaves than it declares")
    if len(values) == 1:
        return Tree.constant(values[0], output)
    sets = []
    if int(fields["num_cat"]):
        bounds, words = numbers("cat_boundaries"), np.array(numbers("cat_threshold"), "<u4")
        if bounds != sorted(bounds) or (bounds[0], bounds[-1]) != (0, len(words)):
            raise ValueError("a tree's sets of categories are broken")
        for part in np.split(words, bounds[1:-1]):
            bits = np.unpackbits(part.view(np.uint8), bitorder="little")
            sets.append(tuple(np.flatnonzero(bits).tolist()))
    splits = []
    links = [numbers(key) for key in ("left_child", "right_child", "internal_count")]
    tests = numbers("split_feature"), numbers("threshold", float), numbers("decision_type")
    for feature, threshold, kind, left, right, count in zip(*tests, *links, strict=True):
        if kind & _BY_CATEGORY:
            codes = dict(enumerate(sets))[threshold]
            splits.append(Split(feature, 0.0, codes, False, left, right, count))
            continue
        # Where training met no missing value, one counts as 0.
        knows_missing = kind & (_ZERO_IS_MISSING | _NAN_IS_MISSING)
        missing_left = bool(kind & _DEFAULT_LEFT) if knows_missing else threshold >= 0
        zero = bool(kind & _ZERO_IS_MISSING)
        splits.append(Split(feature, threshold, None, missing_left, left, right, count, zero))
    return Tree(splits, values, np.array(numbers("leaf_count", float)), output)


def _write_tree(tree: Tree) -> str:
    thresholds: list[float] = []
    kinds, words, bounds = [], [], [0]
    for split in tree.splits:
        if split.categories is None:
            thresholds.append(split.threshold)
            missing = _ZERO_IS_MISSING if split.zero_is_missing else _NAN_IS_MISSING
            kinds.append(missing | _DEFAULT_LEFT * split.missing_left)
            continue
        if split.missing_left:
            raise ValueError("LightGBM sends a missing category right")
        thresholds.append(len(bounds) - 1)
        kinds.append(_BY_CATEGORY | _NAN_IS_MISSING)
        bits = sum(1 << code for code in split.categories)
        words += [bits >> start & 0xFFFFFFFF for start in range(0, bits.bit_length(), 32)]
        bounds.append(len(words))
    counts = [round(split.count) for split in tree.splits]
    leaf_counts = [round(count) for count in tree.leaf_counts.tolist()]
    fields: dict[str, Sequence[object]] = {
        "num_leaves": [len(tree.leaf_values)],
        "num_cat": [len(bounds) - 1],
        "split_feature": [split.feature for split in tree.splits],
        "split_gain": [0] * len(counts),
        "threshold": thresholds,
        "decision_type": kinds,
        "left_child": [split.left for split in tree.splits],
        "right_child": [split.right for split in tree.splits],
        "leaf_value": tree.leaf_values.tolist(),
        "leaf_weight": leaf_counts,
        "leaf_count": leaf_counts,
        "internal_value": [0] * len(counts),
        "internal_weight": counts,
        "internal_count": counts,
        **({"cat_boundaries": bounds, "cat_threshold": words} if words else {}),
        "is_linear": [0],
        "shrinkage": [1],
    }
    return "\n".join(f"{key}={_spaced(values)}" for key, values in fields.items())
