"""What LightGBM and XGBoost declare. Loads without either."""

from collections.abc import Mapping
from typing import Any

from fairhead.backbones.family import Family
from fairhead.backbones.settings import BackboneSpec
from fairhead.common.errors import InputError
from fairhead.common.limits import Limits

_BOOSTER = "fairhead.backbones.boosters.booster:Booster"


class _OnlyUploaded(Family):
    def check(self, settings: BackboneSpec, limits: Limits) -> None:
        raise InputError(
            "backbone_unavailable",
            f"Fairhead takes {self.name} models, but does not train new ones.",
            field="backbone.name",
            hint="Upload one and name it as `backbone.model`, or train a `lightgbm`.",
        )


class _LightGbm(Family):
    def defaults_for(self, rows: int, given: Mapping[str, Any]) -> Mapping[str, Any]:
        """Many rows bear larger steps, which reach the same loss with a quarter of the trees."""
        larger = {"learning_rate": 0.25, "num_leaves": 31, "patience": 10}
        # In a tiny table, no tree could split off a leaf of the usual size.
        leaf = {"min_data_in_leaf": min(self.defaults["min_data_in_leaf"], max(rows // 10, 1))}
        return {**self.defaults, **leaf, **(larger if rows >= 150_000 else {})}


LIGHTGBM = _LightGbm(
    "lightgbm",
    _BOOSTER,
    {
        "num_iterations": 1000,
        "patience": 20,
        "learning_rate": 0.1,
        "num_leaves": 15,
        "max_depth": None,
        "min_data_in_leaf": 30,
        "feature_fraction": 0.5,
        "bagging_fraction": 1.0,
        "lambda_l1": 0.0,
        "lambda_l2": 5.0,
        "monotone": None,
    },
    has_gradients=False,
    has_trees=True,
    takes_uploads=True,
    gives_reasons=True,
    formats={"onnx": "onnx", "native": "txt"},
)
XGBOOST = _OnlyUploaded(
    "xgboost",
    _BOOSTER,
    {},
    has_gradients=False,
    has_trees=True,
    takes_uploads=True,
    gives_reasons=True,
    formats={"onnx": "onnx", "native": "json"},
    packages=("xgboost",),
)
