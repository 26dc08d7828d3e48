"""What LightGBM and XGBoost declare. Loads without either."""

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


LIGHTGBM = Family(
    "lightgbm",
    _BOOSTER,
    {},
    has_gradients=False,
    has_trees=True,
    takes_uploads=True,
    formats={"onnx": "onnx", "native": "txt"},
)
XGBOOST = _OnlyUploaded(
    "xgboost",
    _BOOSTER,
    {},
    has_gradients=False,
    has_trees=True,
    takes_uploads=True,
    formats={"onnx": "onnx", "native": "json"},
)
