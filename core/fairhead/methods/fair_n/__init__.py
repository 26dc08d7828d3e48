from __future__ import annotations

from typing import TYPE_CHECKING, Any, Literal

from fairhead.common.arrays import Ints
from fairhead.common.errors import InputError
from fairhead.methods.base import MethodRequest
from fairhead.methods.grid import FitRows, Grid, Settings, Weight
from fairhead.methods.networks import NetworkMethod

if TYPE_CHECKING:
    from fairhead.methods.context import FitContext, Fitted, Trial
    from fairhead.training.loop import BatchLoss


class FairN(NetworkMethod):
    """FaiR-N (Sharma et al.): equal and large distances to the boundary, for tables."""

    name: Literal["fair_n"] = "fair_n"
    fairness_weight: Grid[Weight] = 0.5
    """Of the gap between the groups' mean distances."""
    robustness_weight: Grid[Weight] = 0.5
    """Of one over the mean distance."""
    rows: Literal["all", "unfavourable"] = "all"
    """Whose distances the gap compares: everyone's, or those with an unfavourable prediction."""
    distance: Literal["logit", "gradient_normalised"] = "logit"

    axes = ("learning_rate", "epochs", "fairness_weight", "robustness_weight")
    default_objective = "accuracy"

    def check(self, job: MethodRequest) -> None:
        super().check(job)
        if not job.family.has_numeric_inputs:
            raise InputError(
                "method_mismatch",
                "fair_n is a method for networks on tables.",
                field="method.name",
                hint='Use another method with the notion "recourse".',
            )
        if self.rows == "unfavourable" and job.population.favourable is None:
            raise InputError(
                "favourable_required",
                "fair_n cannot tell which predictions are unfavourable.",
                field="favourable",
                hint="Name the label value that people want.",
            )

    @property
    def fit_rows(self) -> FitRows:
        return "train"

    def loss(self, trial: Trial, rows: Ints, settings: Settings) -> BatchLoss:
        from fairhead.methods.fair_n.loss import FairNLoss, attribute_members

        population = trial.context.population
        weights = self.weights(population, rows)
        return FairNLoss(
            population.labels,
            population.grouping.codes,
            attribute_members(population.grouping),
            weights,
            trial.context.class_weights(rows, weights[rows]),
            settings["fairness_weight"],
            settings["robustness_weight"],
            favourable=population.favourable if self.rows == "unfavourable" else None,
            normalised=self.distance == "gradient_normalised",
        )

    def report_sections(
        self, context: FitContext, fitted: Fitted, report: dict[str, Any]
    ) -> dict[str, Any]:
        from fairhead.methods.fair_n.section import robustness_section

        return {"fair_n": robustness_section(context, fitted.classifier, report["test"])}
