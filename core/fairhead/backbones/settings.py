"""The part of a spec that describes the network under the head."""

from typing import Annotated, Literal

from pydantic import Field

from fairhead.common.schema import Schema

TextPair = Annotated[list[str], Field(min_length=1, max_length=2)]


class BackboneSpec(Schema):
    """Settings left out are filled in for the data, as the job's resolved spec shows."""

    name: str | None = None
    """`mlp` (the default for tables), `lightgbm`, `none`, a timm name such as `resnet18`, or
    `transformers/` and the name of a text or image model on the Hugging Face hub."""
    model: str | None = None
    """A stored model whose backbone to start from, in place of `name`."""
    unseen: list[Literal["train", "validation", "test"]] | None = Field(None, max_length=3)
    """The parts of this job whose rows an uploaded network was never trained or selected on."""
    new_task: bool | None = None
    """Whether the stored model was made to predict something else, so that only its backbone is
    of use. By default, whether its label has another name."""
    hidden: list[Annotated[int, Field(ge=1, le=8192)]] | None = Field(
        None, min_length=1, max_length=32
    )
    """The widths of an MLP's layers."""
    image_size: int | None = Field(None, ge=16, le=1024)
    pretrained: bool | None = None
    revision: str | None = Field(None, pattern=r"^\w[\w.-]{0,99}$")
    """The branch, tag or commit of a model from the hub. By default `main`."""
    text_column: str | TextPair | None = None
    """The column that a text model reads, or two columns for a text pair."""
    max_length: int | None = Field(None, ge=8, le=1_000_000)
    """A text model reads this many tokens of each row. By default, the model's own limit."""
    epochs: int | None = Field(None, ge=0, le=10_000)
    """The most epochs of plain (ERM) training. With 0 the weights are used as they come."""
    patience: int | None = Field(None, ge=0, le=10_000)
    """Stop after this many epochs without a better validation loss, and keep the best epoch's
    weights. With 0, run every epoch and keep the last."""
    learning_rate: float | None = Field(None, gt=0, le=10)
    batch_size: int | None = Field(None, ge=2, le=65_536)
    balanced: bool | None = None
    """Pretrain on equally many rows from each group and label."""
    num_iterations: int | None = Field(None, ge=1, le=10_000)
    """The most rounds of boosting. This setting and those below are for `lightgbm`, and have
    LightGBM's names. `patience` and `learning_rate` apply to it too."""
    num_leaves: int | None = Field(None, ge=2, le=4096)
    max_depth: int | None = Field(None, ge=1, le=64)
    min_data_in_leaf: int | None = Field(None, ge=1, le=1_000_000)
    feature_fraction: float | None = Field(None, gt=0, le=1)
    bagging_fraction: float | None = Field(None, gt=0, le=1)
    lambda_l1: float | None = Field(None, ge=0, le=1e9)
    lambda_l2: float | None = Field(None, ge=0, le=1e9)
    monotone: dict[str, Literal["increasing", "decreasing"]] | None = None
    """Numeric columns, and how the positive class's score may move as each one rises."""

    @property
    def text_columns(self) -> list[str]:
        return [self.text_column] if isinstance(self.text_column, str) else self.text_column or []
