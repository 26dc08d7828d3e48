"""The job spec: what a user may ask for, checked as far as it can be without the data."""

from fairhead.spec.backbone import BackboneSpec
from fairhead.spec.fairness import Fairness, MetricName, Requirement
from fairhead.spec.job import Comparison, JobSpec
from fairhead.spec.rows import SensitiveColumn, Split

__all__ = [
    "BackboneSpec",
    "Comparison",
    "Fairness",
    "JobSpec",
    "MetricName",
    "Requirement",
    "SensitiveColumn",
    "Split",
]
