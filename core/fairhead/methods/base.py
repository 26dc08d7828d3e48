"""What every method has in common. A method's fields are its settings in the spec."""

from __future__ import annotations

from abc import abstractmethod
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar, Self

from fairhead.backbones.family import Family
from fairhead.backbones.settings import BackboneSpec
from fairhead.common.population import Objective, Population
from fairhead.common.schema import Schema
from fairhead.notions import Notion

if TYPE_CHECKING:
    from fairhead.methods.context import FitContext, Fitted, Trial


@dataclass(frozen=True)
class MethodRequest:
    """What is known of a job when it is submitted."""

    family: Family
    backbone: BackboneSpec
    population: Population
    seed: int


class Method(Schema):
    """The API loads these to check specs, so they import torch's side only once they run."""

    name: str
    default_objective: ClassVar[Objective] = "balanced_accuracy"

    @property
    def needs_groups(self) -> bool:
        """Whether some train or validation rows must have a known group."""
        return True

    def for_family(self, family: Family) -> Self:
        """With the defaults that suit the backbone, for the settings that the spec left out."""
        return self

    def check(self, job: MethodRequest) -> None:
        """Raises `InputError` if the method cannot serve this backbone and these rows."""

    @abstractmethod
    def fit(self, trial: Trial) -> Fitted: ...

    @abstractmethod
    def fits(self, notion: Notion) -> int:
        """The most heads or networks that one run of `fit` trains."""

    def narrowed(self, fitted: Fitted) -> Self:
        """The method with its search already decided, for a trial with another seed."""
        return self

    def report_sections(
        self, context: FitContext, fitted: Fitted, report: dict[str, Any]
    ) -> dict[str, Any]:
        """What the method adds to a finished report."""
        return {}
