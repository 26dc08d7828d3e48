"""The spec of each kind of job. `finetune` and `compare` train; `predict` and `audit` do not."""

from typing import Annotated, Literal, Self

from pydantic import (
    BaseModel,
    Field,
    TypeAdapter,
    ValidatorFunctionWrapHandler,
    WrapValidator,
    model_validator,
)

from fairhead.backbones.settings import BackboneSpec, TextPair
from fairhead.common.population import LabelValue, Objective
from fairhead.common.schema import Schema
from fairhead.methods import DEFAULT_METHOD, MethodSpec
from fairhead.spec.common import JudgedSpec, Spec
from fairhead.spec.fairness import NotionName
from fairhead.spec.operating_point import OperatingPoint
from fairhead.spec.over import Over
from fairhead.spec.rows import Split

MAX_REASONS = 100
Seed = Annotated[int, Field(ge=0, lt=2**31)]


class Comparison(Schema):
    methods: list[MethodSpec] = Field(min_length=1, max_length=32)
    notions: list[NotionName] | None = Field(None, min_length=1)
    """The notions to compare under. By default only `fairness.notion`."""
    seeds: int = Field(5, ge=1, le=100)
    """The number of runs of each method and notion. All share one split and one backbone."""
    search: Literal["once", "every_seed"] = "once"
    """`once` searches a grid with the first seed and repeats the winner, as Mao et al. do.
    `every_seed` is slower, and its standard deviations include the search's own variation."""


class JobSpec(JudgedSpec):
    """The spec of a `finetune` or `compare` job.

    `dataset`, `label` and `sensitive` are required. An unknown field or an invalid value fails
    validation, which in Python raises `pydantic.ValidationError`.
    """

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
    """By default `balanced_accuracy`, but `accuracy` for `fair_n`, as it was published. With
    `operating_point.costs` it is always `savings`."""
    operating_point: OperatingPoint | None = None
    """Where the one threshold for everyone goes. The budget is kept there."""
    compare: Comparison | None = None
    precision: Literal["auto", "float32", "bfloat16"] = "auto"
    """The precision of training. `auto` uses bfloat16 for images and text if the hardware has it.
    Features, the report and the predictions are always computed in float32."""
    seed: Seed = 0

    @property
    def notions(self) -> list[str]:
        return (self.compare and self.compare.notions) or [self.fairness.notion]

    @property
    def methods(self) -> list[MethodSpec]:
        return self.compare.methods if self.compare else [self.method]

    @property
    def reserved_columns(self) -> set[str]:
        """Those that the model must not read."""
        sensitive = [] if self.sensitive_as_input else self.sensitive_columns
        roles = (self.id_column, self.split.column, self.split.group_by, self.sample_weight)
        return {self.label, *sensitive, *self.exclude, *filter(None, roles)}

    @property
    def dataset_fields(self) -> dict[str, str]:
        parts = {"split.validation": self.split.validation, "split.test": self.split.test}
        named = {field: part for field, part in parts.items() if isinstance(part, str)}
        return {"dataset": self.dataset, **named}

    @property
    def stored_models(self) -> dict[str, str]:
        return {} if self.backbone.model is None else {"backbone.model": self.backbone.model}

    @property
    def input_settings(self) -> BackboneSpec:
        return self.backbone

    @model_validator(mode="after")
    def _default_objective(self) -> Self:
        has_costs = self.operating_point is not None and self.operating_point.costs is not None
        if "objective" not in self.model_fields_set and (has_costs or self.compare is None):
            # The model is frozen. A default factory would report a second, spurious error
            # whenever an earlier field is invalid.
            default = "savings" if has_costs else self.method.default_objective
            object.__setattr__(self, "objective", default)
        if has_costs and self.objective != "savings":
            raise ValueError(
                f"operating_point.costs asks for the lowest cost, and objective for the highest "
                f"{self.objective}; leave objective out"
            )
        if self.objective == "savings" and not has_costs:
            raise ValueError("the objective savings needs operating_point.costs")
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


class PredictSpec(Spec):
    kind: Literal["predict"]
    model: str
    """The stored model that scores the rows."""
    reasons: int | None = Field(None, ge=1, le=MAX_REASONS)
    """How many columns to name for each row: those that push it furthest toward the unfavourable
    outcome. Only a table model gives reasons."""
    favourable: LabelValue | None = None
    """For `reasons`, the outcome that people want. By default, as in the model's own job."""
    text_column: str | TextPair | None = None
    """The column, or two, that a text model reads here. By default, the one that it remembers."""

    @property
    def input_settings(self) -> BackboneSpec:
        return BackboneSpec(text_column=self.text_column)

    @property
    def stored_models(self) -> dict[str, str]:
        return {"model": self.model}

    @model_validator(mode="after")
    def _check_reasons(self) -> Self:
        if self.favourable is not None and self.reasons is None:
            raise ValueError("in a predict job, favourable is only for reasons")
        return self


class AuditSpec(JudgedSpec):
    kind: Literal["audit"]
    label: str | None = None
    """The true outcome. Without one, the audit gives selection rates, impact ratios and the parity
    gap, and the notion is `demographic_parity`."""
    model: str | None = None
    """A stored model to judge on these rows."""
    prediction_column: str | None = None
    """A column of decisions to audit in place of `model`, or of scores if `threshold` is set."""
    threshold: float | None = None
    """A score of at least this value counts as a positive decision."""
    group_by: str | None = None
    """A column, such as a person's id, that marks rows which are not independent."""
    over: Over | None = None
    """Also gives the figures of each period or site, and finds those that are beyond the budget."""
    text_column: str | TextPair | None = None
    """The column, or two, that a text model reads here. By default, the one that it remembers."""

    @property
    def input_settings(self) -> BackboneSpec:
        return BackboneSpec(text_column=self.text_column)

    @property
    def stored_models(self) -> dict[str, str]:
        return {} if self.model is None else {"model": self.model}

    @model_validator(mode="after")
    def _check_subject(self) -> Self:
        if (self.model is None) == (self.prediction_column is None):
            raise ValueError("an audit needs either model or prediction_column")
        if self.threshold is not None and self.prediction_column is None:
            raise ValueError("threshold is for prediction_column: a model makes its own decisions")
        if self.label is None and self.label_threshold is not None:
            raise ValueError("label_threshold needs a label; for a column of scores, use threshold")
        if self.label is None and "notion" not in self.fairness.model_fields_set:
            parity = self.fairness.model_copy(update={"notion": "demographic_parity"})
            object.__setattr__(self, "fairness", parity)  # The model is frozen.
        return self


_Specs = JobSpec | AuditSpec | PredictSpec
_MODELS: dict[str, type[_Specs]] = {
    "finetune": JobSpec,
    "compare": JobSpec,
    "audit": AuditSpec,
    "predict": PredictSpec,
}


class _Kind(BaseModel):
    kind: Literal["finetune", "compare", "audit", "predict"] = "finetune"


def _by_kind(value: object, _union: ValidatorFunctionWrapHandler) -> _Specs:
    """Picks the model by `kind`. A discriminated union would require it, and show it in errors."""
    if isinstance(value, _Specs):
        return value
    kind = _Kind.model_validate(value).kind if isinstance(value, dict) else "finetune"
    return _MODELS[kind].model_validate(value)


AnySpec = Annotated[_Specs, WrapValidator(_by_kind)]
ANY_SPEC: TypeAdapter[AnySpec] = TypeAdapter(AnySpec)


def parse_spec(fields: object) -> AnySpec:
    return ANY_SPEC.validate_python(fields)
