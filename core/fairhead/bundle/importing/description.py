"""What an uploaded file does not say about the model that it came from."""

import json
from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, StringConstraints, model_validator

from fairhead.backbones.architecture import (
    TORCHVISION_PREFIX,
    WITH_AUXILIARY_HEADS,
    Architecture,
    Interpolation,
)
from fairhead.common.schema import Schema


def _as_list(value: Any) -> Any:
    """Forms and command lines carry a list as one text: JSON, or values between commas."""
    if isinstance(value, list | tuple) and len(value) == 1:
        value = value[0]
    if isinstance(value, str):
        is_json = value.lstrip().startswith("[")
        return json.loads(value) if is_json else [item.strip() for item in value.split(",")]
    return [value] if isinstance(value, int | float) else value


_Listed = BeforeValidator(_as_list)
_Parsed = BeforeValidator(lambda value: json.loads(value) if isinstance(value, str) else value)
_Text = Annotated[str, StringConstraints(min_length=1, max_length=1000, pattern=r"^[^\x00]*$")]
_Class = bool | int | float | _Text


_Category = (
    bool
    | int
    | Annotated[float, Field(allow_inf_nan=False)]
    | Annotated[str, StringConstraints(pattern=r"^[^\x00]*$")]
)


class Description(Schema):
    library: Literal["timm", "torchvision", "lightgbm", "xgboost", "transformers"]
    classes: Annotated[list[_Class], Field(min_length=2), _Listed]
    """The label's values, in the order of the model's outputs."""
    label: _Text | None = None
    """The name of the column that the model predicts."""
    positive: _Class | None = None
    """The class that `score` is for. A model with one output needs it: that output's class."""


class BoosterDescription(Description):
    columns: Annotated[list[_Text], _Listed] | None = None
    """For a booster that was trained on an array: the names of its columns, in order."""
    categories: Annotated[dict[_Text, list[_Category]], _Parsed] | None = None
    """Where a booster's file lacks them: each column's categories in the order of their codes."""


class TransformerDescription(Description):
    classes: Annotated[list[_Class], _Listed] = Field(default_factory=list)
    """The label's values, in the order of the model's outputs. By default, its `id2label`."""
    text_column: Annotated[list[_Text], Field(min_length=1, max_length=2), _Listed] | None = None
    """The column that a text model reads unless a job names another, or two. By default `text`."""


class ModelDescription(Description):
    """Of an image network. Nothing that decides its outputs has a default."""

    architecture: _Text
    """The library's name for it, such as `resnet18`."""
    resize: Annotated[
        list[Annotated[int, Field(ge=16, le=4096)]], Field(min_length=1, max_length=2), _Listed
    ]
    """As torchvision's `Resize` takes it: the shorter side, or height and width."""
    interpolation: Interpolation
    """`bilinear` is the default of torchvision's `Resize`. timm mostly uses `bicubic`."""
    image_size: int = Field(ge=16, le=1024)
    """The side of the square that is then cropped from the centre."""
    mean: Annotated[
        list[Annotated[float, Field(ge=0, le=1)]], Field(min_length=3, max_length=3), _Listed
    ]
    """Of red, green and blue, for pixels from 0 to 1, as `Normalize` takes it."""
    std: Annotated[
        list[Annotated[float, Field(gt=0, le=1)]], Field(min_length=3, max_length=3), _Listed
    ]
    last_layer: _Text | None = None
    """The last `Linear`, if it was moved: `fc.1` for `fc = Sequential(Dropout, Linear)`."""
    transform_input: bool | None = None
    """Needed for torchvision's `googlenet` and `inception_v3`: that attribute of the network."""

    @model_validator(mode="after")
    def _is_whole(self) -> Self:
        if min(self.resize) < self.image_size:
            raise ValueError("`image_size` is cropped from `resize`, so it cannot be larger")
        needed = self.library == "torchvision" and self.architecture in WITH_AUXILIARY_HEADS
        if needed and self.transform_input is None:
            raise ValueError(
                f"{self.architecture} needs `transform_input`, which torchvision turns on if the "
                "network was built with pretrained weights"
            )
        if self.transform_input and not needed:
            raise ValueError(f"{self.architecture} has no `transform_input`")
        return self

    def to_architecture(self) -> Architecture:
        return Architecture(
            (TORCHVISION_PREFIX if self.library == "torchvision" else "") + self.architecture,
            image_size=self.image_size,
            resize=tuple(self.resize),
            interpolation=self.interpolation,
            transform_input=bool(self.transform_input),
        )


def description_type(fields: Mapping[str, Any]) -> type[Description]:
    if fields.get("library") == "transformers":
        return TransformerDescription
    is_booster = fields.get("library") in ("lightgbm", "xgboost")
    return BoosterDescription if is_booster else ModelDescription
