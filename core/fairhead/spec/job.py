"""The job spec as a whole."""

from typing import Annotated, Literal, Self

from pydantic import Field, JsonValue, model_validator

from fairhead.methods import DEFAULT_METHOD, MethodSpec
from fairhead.population import LabelValue, Objective
from fairhead.schema import Schema
from fairhead.spec.backbone import BackboneSpec
from fairhead.spec.fairness import Fairness, MetricName, NotionName, Requirement
from fairhead.spec.rows import SensitiveColumn, Split

Seed = Annotated[int, Field(ge=0, lt=2**31)]


class Comparison(Schema):
    methods: list[MethodSpec] = Field(min_length=1, max_length=32)
    notions: list[NotionName] | None = Field(None, min_length=1)
    """By default the job's own notion."""
    seeds: int = Field(5, ge=1, le=100)
    """Trials per method and notion. They share the split, pretraining and features."""
    search: Literal["once", "every_seed"] = "once"
    """`once` searches a grid with the first seed and repeats the winner, as Mao et al. do.
    `every_seed` is slower, and its spreads include the luck of the search."""


class JobSpec(Schema):
    kind: Literal["finetune", "compare"] = "finetune"
    dataset: str
    label: str
    label_map: dict[str, LabelValue] = {}
    """Label values to read as others, such as `{">50K.": ">50K"}`."""
    label_threshold: float | None = None
    """Turns a numeric label into true, from this value up, and false."""
    positive: LabelValue | None = None
    """The label value that counts as positive. Plain for 0/1, true/false and yes/no."""
    favourable: LabelValue | None = None
    """The outcome that people want, for recourse. By default `positive`."""
    sensitive: list[str | SensitiveColumn] = Field(min_length=1, max_length=16)
    """Several columns make intersections."""
    sensitive_as_input: bool = False
    """Let the model see the sensitive columns. It then needs them to predict."""
    exclude: list[str] = []
    """Columns that the model must not see."""
    categorical: list[str] = []
    """Numeric columns whose values are codes."""
    id_column: str | None = None
    """Names each row in the predictions, and keeps its part fixed as the data grows."""
    split: Split = Split()
    backbone: BackboneSpec = BackboneSpec()
    method: MethodSpec = DEFAULT_METHOD
    fairness: Fairness = Fairness()
    objective: Objective = "balanced_accuracy"
    """By default `balanced_accuracy`, but `accuracy` for `fair_n`, as it was published."""
    require: dict[MetricName, Requirement] = {}
    """Further checks on test rows, for the verdict."""
    compare: Comparison | None = None
    precision: Literal["auto", "float32", "bfloat16"] = "auto"
    """Of large matrix products. `auto` is bfloat16 for images where the hardware has it."""
    seed: Seed = 0
    metadata: dict[str, JsonValue] = {}
    """Kept with the job and otherwise unused."""

    @property
    def attributes(self) -> list[SensitiveColumn]:
        return [SensitiveColumn(column=s) if isinstance(s, str) else s for s in self.sensitive]

    @property
    def notions(self) -> list[str]:
        return (self.compare and self.compare.notions) or [self.fairness.notion]

    @property
    def methods(self) -> list[MethodSpec]:
        return self.compare.methods if self.compare else [self.method]

    @property
    def dataset_ids(self) -> list[str]:
        """Every dataset that the job reads, in the order in which their rows are numbered."""
        parts = (self.dataset, self.split.validation, self.split.test)
        return [part for part in parts if isinstance(part, str)]

    @model_validator(mode="after")
    def _default_objective(self) -> Self:
        if "objective" not in self.model_fields_set and self.compare is None:
            # The model is frozen, and a default factory would add a second error to every first.
            object.__setattr__(self, "objective", self.method.default_objective)
        return self

    @model_validator(mode="after")
    def _check_label(self) -> Self:
        if self.label_map and self.label_threshold is not None:
            raise ValueError("give label_map or label_threshold, not both")
        return self

    @model_validator(mode="after")
    def _check_kind(self) -> Self:
        if (self.kind == "compare") != (self.compare is not None):
            raise ValueError('"kind": "compare" and the compare field go together')
        if self.compare is None:
            return self
        if self.method != DEFAULT_METHOD:
            raise ValueError("a compare job takes its methods from compare.methods, not method")
        if self.require:
            raise ValueError("a compare job has no verdict, so it cannot have require")
        if self.fairness.budget is not None and self.fairness.notion not in self.notions:
            raise ValueError(f"the budget is for {self.fairness.notion}, which is not compared")
        return self
