"""XGBoost's JSON format. It reads UBJSON too."""

import json
from collections.abc import Mapping, Sequence
from functools import cached_property
from itertools import accumulate, pairwise
from typing import Any, Self

import numpy as np
from scipy.special import logit

from fairhead.backbones.architecture import Category
from fairhead.backbones.boosters.tree_model import (
    TreeModel,
    categories_required,
    unsupported_model,
    unsupported_objective,
)
from fairhead.backbones.boosters.trees import Split, Tree
from fairhead.common.arrays import Floats
from fairhead.common.errors import InputError

try:
    import xgboost
except ImportError as error:
    raise InputError(
        "library_missing",
        "XGBoost is not installed where Fairhead runs.",
        field="library",
        hint="Install `fairhead[xgboost]`, or any distribution of XGBoost 3.1 or later.",
    ) from error

_OBJECTIVES = ("binary:logistic", "reg:logistic", "multi:softprob", "multi:softmax")
_NO_PARENT = 2**31 - 1
_LARGEST = float(np.finfo(np.float32).max)


class XgBoostModel(TreeModel):
    """After early stopping it keeps the trees up to `best_iteration`, as `XGBClassifier` does."""

    title = "XGBoost"

    def __init__(self, document: dict[str, Any]) -> None:
        """`document` is the JSON that this version of XGBoost writes."""
        self._document, learner = document, document["learner"]
        self.width = int(learner["learner_model_param"]["num_feature"])
        self.output_count = max(1, int(learner["learner_model_param"]["num_class"]))
        self.names = learner["feature_names"] or None
        self.categorical = [i for i, kind in enumerate(learner["feature_types"]) if kind == "c"]
        self._booster = xgboost.Booster(model_file=bytearray(self.to_bytes()))

    @classmethod
    def from_bytes(cls, content: bytes) -> Self:
        with cls._reading():
            if not content.startswith(b"{"):
                raise ValueError("it is neither JSON nor UBJSON")
            booster = xgboost.Booster(model_file=bytearray(content))
            _check_supported(json.loads(booster.save_config())["learner"], booster.attributes())
            booster.set_attr(fairhead=None)
            document = json.loads(booster.save_raw("json"), strict=False)
            if (best := booster.attr("best_iteration")) is not None:
                _keep_rounds(document, int(best) + 1)
            return cls(document)

    def to_bytes(self, notes: Mapping[str, Any] | None = None) -> bytes:
        learner = self._document["learner"]
        attributes = learner["attributes"] | ({"fairhead": json.dumps(notes)} if notes else {})
        document = self._document | {"learner": learner | {"attributes": attributes}}
        # XGBoost does not decode \u escapes.
        return json.dumps(document, ensure_ascii=False, separators=(",", ":")).encode()

    @property
    def monotone(self) -> Sequence[int]:
        """The file does not hold the constraints, so this is what every one of its splits obeys."""
        return [next(iter(seen)) if len(seen) == 1 else 0 for seen in self._directions]

    @property
    def closed_columns(self) -> Sequence[int]:
        unused = (index for index, seen in enumerate(self._directions) if not seen)
        return [index for index in unused if index not in self.categorical]

    def margins(self, matrix: Floats) -> Floats:
        return self._predict(matrix, (self.output_count,), output_margin=True)

    def contributions(self, matrix: Floats) -> Floats:
        return self._predict(matrix, (self.output_count, self.width + 1), pred_contribs=True)

    def trees(self) -> list[Tree]:
        learner = self._document["learner"]
        forest = _forest(self._document)
        weights = learner["gradient_booster"].get("weight_drop", [1.0] * len(forest["trees"]))
        parts = zip(forest["trees"], forest["tree_info"], _float32(weights), strict=True)
        start = _float32(json.loads(learner["learner_model_param"]["base_score"]))
        start = np.broadcast_to(
            logit(start) if self.output_count == 1 else start, self.output_count
        )
        return [
            *(_read_tree(tree, output).scaled(weight) for tree, output, weight in parts),
            *(Tree.constant(value, output) for output, value in enumerate(start)),
        ]

    @cached_property
    def _directions(self) -> list[set[int]]:
        seen: list[set[int]] = [set() for _ in range(self.width)]
        for tree in self.trees():
            for feature, direction in tree.directions():
                seen[feature].add(direction)
        return seen

    def _predict(self, matrix: Floats, shape: tuple[int, ...], **kind: Any) -> Floats:
        if not len(matrix):
            return np.empty((0, *shape))
        raw = self._booster.predict(xgboost.DMatrix(matrix), validate_features=False, **kind)
        return np.asarray(raw, np.float64).reshape(len(matrix), *shape)

    def _with_rounds(self, rounds: Sequence[Sequence[Tree]]) -> Self:
        document = json.loads(self.to_bytes())
        learner, forest = document["learner"], _forest(document)
        for row in rounds:
            for tree in row:
                forest["trees"].append(_write_tree(tree, len(forest["trees"]), self.width))
                forest["tree_info"].append(tree.output)
                learner["gradient_booster"].get("weight_drop", []).append(1.0)
            forest["iteration_indptr"].append(len(forest["trees"]))
        forest["gbtree_model_param"]["num_trees"] = str(len(forest["trees"]))
        if "best_iteration" in learner["attributes"]:
            learner["attributes"]["best_iteration"] = str(len(forest["iteration_indptr"]) - 2)
        return type(self)(document)

    def _categories(
        self, names: Sequence[str], given: Mapping[int, Sequence[Category]]
    ) -> Mapping[int, Sequence[Category]]:
        stored = dict(enumerate(_forest(self._document).get("cats", {}).get("enc", [])))
        found = dict(given)
        for index in sorted(set(self.categorical).difference(given)):
            name, entry = names[index], stored.get(index, {})
            if not (values := entry.get("values")):
                raise categories_required(
                    f"The file does not hold the categories of column {name!r}. XGBoost saves "
                    "them from version 3.1 on, if it was trained on a frame and never sliced."
                )
            if "offsets" not in entry:
                found[index] = values
            elif all(0 <= byte < 128 for byte in values):
                found[index] = [bytes(values[a:b]).decode() for a, b in pairwise(entry["offsets"])]
            else:
                # It counts their characters, and keeps that many bytes.
                raise categories_required(
                    f"Column {name!r} has categories with letters beyond ASCII, and XGBoost cuts "
                    "such lists short when it saves them."
                )
        return found


def _check_supported(settings: Mapping[str, Any], attributes: Mapping[str, str | None]) -> None:
    objective = settings["objective"]["name"]
    if objective not in _OBJECTIVES or "regressor" in (attributes.get("scikit_learn") or ""):
        kind = {"rank": "ranker", "binary": None}.get(objective.split(":")[0], "regressor")
        raise unsupported_objective(objective, kind, "binary:logistic or multi:softprob")
    if settings["gradient_booster"]["name"] == "gblinear":
        raise unsupported_model(
            "is linear, and has no trees", "Train it with the booster `gbtree`."
        )
    if int(settings["learner_model_param"]["num_target"]) > 1:
        raise unsupported_model("predicts several labels at once", "Train one for each label.")


def _forest(document: Mapping[str, Any]) -> dict[str, Any]:
    booster = document["learner"]["gradient_booster"]
    forest: dict[str, Any] = booster.get("gbtree", booster)["model"]
    return forest


def _keep_rounds(document: Mapping[str, Any], count: int) -> None:
    """XGBoost's own slicing would drop the categories."""
    forest = _forest(document)
    end = forest["iteration_indptr"][count]
    del forest["trees"][end:], forest["tree_info"][end:], forest["iteration_indptr"][count + 1 :]
    del document["learner"]["gradient_booster"].get("weight_drop", [])[end:]
    forest["gbtree_model_param"]["num_trees"] = str(end)


def _float32(values: Any) -> Floats:
    """The exact numbers that the file's short decimals stand for."""
    return np.array(values, np.float32).astype(np.float64)


def _read_tree(stored: Mapping[str, Any], output: int) -> Tree:
    if int(stored["tree_param"]["size_leaf_vector"]) > 1:
        raise unsupported_model(
            "has leaves that hold vectors", "Train it without `multi_strategy`."
        )
    lefts, rights = stored["left_children"], stored["right_children"]
    # Pruning leaves nodes behind that nothing leads to.
    nodes = [0]
    for node in nodes:
        if len(nodes) > len(lefts) or node < 0:
            raise ValueError("a tree has a broken branch")
        nodes += [lefts[node], rights[node]] if lefts[node] != -1 else []
    inner, leaves = ([n for n in nodes if (lefts[n] == -1) == is_leaf] for is_leaf in (False, True))
    place = {n: i for i, n in enumerate(inner)} | {n: ~i for i, n in enumerate(leaves)}
    parts = (stored[f"categories_{key}"] for key in ("nodes", "segments", "sizes"))
    sets = {n: stored["categories"][at : at + size] for n, at, size in zip(*parts, strict=True)}
    values, counts = _float32(stored["split_conditions"]), np.array(stored["sum_hessian"])
    thresholds = _last_double_below(values).tolist()
    splits = []
    for node in inner:
        feature, left, right = (
            stored["split_indices"][node],
            place[lefts[node]],
            place[rights[node]],
        )
        missing_left, count = bool(stored["default_left"][node]), counts[node]
        if stored["split_type"][node]:
            # In XGBoost the listed categories go right.
            split = Split(feature, 0.0, tuple(sets[node]), not missing_left, right, left, count)
        else:
            split = Split(feature, thresholds[node], None, missing_left, left, right, count)
        splits.append(split)
    return Tree(splits, values[leaves], counts[leaves], output)


def _last_double_below(thresholds: Floats) -> Floats:
    """XGBoost rounds a value to float32, and sends it left if it is then below the threshold."""
    below = np.nextafter(thresholds.astype(np.float32), np.float32(-np.inf))
    middle = (below + thresholds) / 2
    return np.where(middle.astype(np.float32) < thresholds, middle, np.nextafter(middle, -np.inf))


def _first_float_above(threshold: float) -> float:
    nearest = np.float32(np.clip(threshold, -_LARGEST, _LARGEST))
    is_above = float(nearest) > threshold
    return float(nearest if is_above else np.nextafter(nearest, np.float32(_LARGEST)))


def _write_tree(tree: Tree, index: int, width: int) -> dict[str, Any]:
    # XGBoost takes a right child to follow its left one.
    nodes, parents = [0 if tree.splits else ~0], [_NO_PARENT]
    rows, sets = [], {}
    for place, node in enumerate(nodes):
        if node < 0:
            value, count = float(tree.leaf_values[~node]), float(tree.leaf_counts[~node])
            rows.append((-1, -1, 0, value, 0, 0, count, value))
            continue
        split, first = tree.splits[node], len(nodes)
        if split.zero_is_missing:
            raise ValueError("XGBoost cannot take 0 for missing")
        if split.categories is None:
            nodes += [split.left, split.right]
            test = (_first_float_above(split.threshold), 0, int(split.missing_left))
        else:
            nodes += [split.right, split.left]
            test, sets[place] = (0.0, 1, int(not split.missing_left)), split.categories
        parents += [place, place]
        rows.append((first, first + 1, split.feature, *test, float(split.count), 0.0))
    keys = ("left_children", "right_children", "split_indices", "split_conditions")
    more_keys = ("split_type", "default_left", "sum_hessian", "base_weights")
    sizes = [len(codes) for codes in sets.values()]
    shape = {"num_deleted": 0, "num_feature": width, "num_nodes": len(rows), "size_leaf_vector": 1}
    return {
        **dict(zip((*keys, *more_keys), zip(*rows, strict=True), strict=True)),
        "id": index,
        "parents": parents,
        "loss_changes": [0.0] * len(rows),
        "categories": [code for codes in sets.values() for code in codes],
        "categories_nodes": list(sets),
        "categories_segments": list(accumulate(sizes, initial=0))[:-1],
        "categories_sizes": sizes,
        "tree_param": {key: str(value) for key, value in shape.items()},
    }
