"""The job spec, with all the validation that does not need the data."""

from fairhead.backbones.settings import BackboneSpec
from fairhead.spec.common import JudgedSpec, Name, Spec
from fairhead.spec.fairness import MetricName
from fairhead.spec.job import ANY_SPEC, AnySpec, AuditSpec, JobSpec, PredictSpec, parse_spec
from fairhead.spec.operating_point import OperatingPoint
from fairhead.spec.over import Over
from fairhead.spec.rows import SensitiveColumn, Split

__all__ = [
    "ANY_SPEC",
    "AnySpec",
    "AuditSpec",
    "BackboneSpec",
    "JobSpec",
    "JudgedSpec",
    "MetricName",
    "Name",
    "OperatingPoint",
    "Over",
    "PredictSpec",
    "SensitiveColumn",
    "Spec",
    "Split",
    "parse_spec",
]
