"""From a spec's `kind` to the model that checks it."""

from typing import Annotated, Literal

from pydantic import BaseModel, TypeAdapter, ValidatorFunctionWrapHandler, WrapValidator

from fairhead.spec.job import JobSpec
from fairhead.spec.scoring import AuditSpec, PredictSpec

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
    """A discriminated union would need `kind` to be given, and put it into each error's path."""
    if isinstance(value, _Specs):
        return value
    kind = _Kind.model_validate(value).kind if isinstance(value, dict) else "finetune"
    return _MODELS[kind].model_validate(value)


AnySpec = Annotated[_Specs, WrapValidator(_by_kind)]
ANY_SPEC: TypeAdapter[AnySpec] = TypeAdapter(AnySpec)


def parse_spec(fields: object) -> AnySpec:
    return ANY_SPEC.validate_python(fields)
