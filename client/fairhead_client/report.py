"""A job's report with attributes, as in `report.test.model.metrics["auc"].value`.

The models are made from the core's description of the report. A field that a job does not have is
None, or empty. The parts that have no model here, such as `provenance`, are plain dicts.
"""

# mypy: disable-error-code="misc"
# mypy cannot see into a base class that is made at run time.

from types import UnionType
from typing import Any, Literal, Union, get_args, get_origin, get_type_hints

from pydantic import create_model
from typing_extensions import is_typeddict

from fairhead.common.schema import Metric as MetricJson
from fairhead.report import schema
from fairhead_client.results import Notice, Result

_MODEL_NAMES: dict[Any, Any] = {schema.ReportWarning: Notice}
_DEFAULTS: dict[str, Any] = {
    **dict.fromkeys(("version", "baseline", "change", "unknown")),
    **{name: [] for name in ("classes", "comparison", "views")},
    **{name: {} for name in ("timings", "provenance")},
}


def _model_of(part: Any) -> Any:
    """A model with the fields of one part of the schema. Later models refer to it by name."""
    _MODEL_NAMES[part] = part.__name__
    fields: dict[str, Any] = {}
    for name, hint in get_type_hints(part).items():
        is_required = name in part.__required_keys__ and name not in _DEFAULTS
        default = ... if is_required else _DEFAULTS.get(name)
        fields[name] = (_lenient(hint | None if default is None else hint), default)
    return create_model(part.__name__, __base__=Result, __module__=__name__, **fields)


def _lenient(hint: Any) -> Any:
    """The type in the client, which accepts the fields and values that a later service adds."""
    origin = get_origin(hint)
    if is_typeddict(hint):
        return _MODEL_NAMES.get(hint, dict[str, Any])
    if origin is None or origin is Literal:
        return str if origin else hint
    return (Union if origin is UnionType else origin)[tuple(map(_lenient, get_args(hint)))]


class Metric(_model_of(MetricJson)):
    """A `value` with its 95% interval from `low` to `high`, or no value and the `reason`."""


Cell = _model_of(schema.Cell)
Group = _model_of(schema.Group)
Luck = _model_of(schema.Luck)
Evaluation = _model_of(schema.Evaluation)
Section = _model_of(schema.Section)
Check = _model_of(schema.Check)
AtThreshold = _model_of(schema.AtThreshold)
OperatingPoint = _model_of(schema.OperatingPoint)
Spread = _model_of(schema.Spread)
ComparedMethod = _model_of(schema.ComparedMethod)
Period = _model_of(schema.Period)
Breach = _model_of(schema.Breach)
OverSection = _model_of(schema.OverSection)
InputDrift = _model_of(schema.InputDrift)
DriftSection = _model_of(schema.DriftSection)


class Verdict(_model_of(schema.Verdict)):
    """The `checks` of a job's budget and requirements, and the `status` of the worst."""


class Report(_model_of(schema.Report)):
    """It has the fields of `fairhead.report.schema.Report`, and `as_dict()` gives the JSON."""
