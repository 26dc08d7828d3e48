"""The job spec: what a user may ask for, checked as far as it can be without the data."""

from fairhead.spec.backbone import BackboneSpec
from fairhead.spec.common import JudgedSpec, Spec
from fairhead.spec.fairness import Fairness, MetricName, Requirement
from fairhead.spec.job import Comparison, JobSpec
from fairhead.spec.kinds import ANY_SPEC, AnySpec, parse_spec
from fairhead.spec.rows import SensitiveColumn, Split
from fairhead.spec.scoring import AuditSpec, PredictSpec

__all__ = [
    "ANY_SPEC",
    "AnySpec",
    "AuditSpec",
    "BackboneSpec",
    "Comparison",
    "Fairness",
    "JobSpec",
    "JudgedSpec",
    "MetricName",
    "PredictSpec",
    "Requirement",
    "SensitiveColumn",
    "Spec",
    "Split",
    "parse_spec",
]
