"""The kinds of job that train."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from fairhead.methods import DEFAULT_METHOD, MethodSpec
from fairhead.population import Objective
from fairhead.schema import Schema
from fairhead.spec.backbone import BackboneSpec
from fairhead.spec.common import JudgedSpec
from fairhead.spec.fairness import NotionName
from fairhead.spec.rows import Split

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


class JobSpec(JudgedSpec):
    kind: Literal["finetune", "compare"] = "finetune"
    label: str
    sensitive_as_input: bool = False
    """Let the model see the sensitive columns. It then needs them to predict."""
    exclude: list[str] = []
    """Columns that the model must not see."""
    split: Split = Split()
    backbone: BackboneSpec = BackboneSpec()
    method: MethodSpec = DEFAULT_METHOD
    objective: Objective = "balanced_accuracy"
    """By default `balanced_accuracy`, but `accuracy` for `fair_n`, as it was published."""
    compare: Comparison | None = None
    precision: Literal["auto", "float32", "bfloat16"] = "auto"
    """Of training. `auto` is bfloat16 for images where the hardware has it. Features, the report
    and the predictions are always computed in float32."""
    seed: Seed = 0

    @property
    def notions(self) -> list[str]:
        return (self.compare and self.compare.notions) or [self.fairness.notion]

    @property
    def methods(self) -> list[MethodSpec]:
        return self.compare.methods if self.compare else [self.method]

    @property
    def dataset_fields(self) -> dict[str, str]:
        parts = {"split.validation": self.split.validation, "split.test": self.split.test}
        named = {field: part for field, part in parts.items() if isinstance(part, str)}
        return {"dataset": self.dataset, **named}

    @property
    def stored_models(self) -> dict[str, str]:
        return {} if self.backbone.model is None else {"backbone.model": self.backbone.model}

    @model_validator(mode="after")
    def _default_objective(self) -> Self:
        if "objective" not in self.model_fields_set and self.compare is None:
            # The model is frozen, and a default factory would add a second error to every first.
            object.__setattr__(self, "objective", self.method.default_objective)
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
