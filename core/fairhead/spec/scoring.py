"""The kinds of job that train nothing."""

from typing import Literal, Self

from pydantic import model_validator

from fairhead.spec.common import JudgedSpec, Spec


class PredictSpec(Spec):
    kind: Literal["predict"]
    model: str
    """The stored model that scores the rows."""

    @property
    def stored_models(self) -> dict[str, str]:
        return {"model": self.model}


class AuditSpec(JudgedSpec):
    kind: Literal["audit"]
    label: str | None = None
    """The true outcome. Without one, the audit gives selection rates, impact ratios and the parity
    gap, and the notion is `demographic_parity`."""
    model: str | None = None
    """A stored model to judge on these rows."""
    prediction_column: str | None = None
    """In place of `model`: a column of anyone's decisions or, with `threshold`, scores."""
    threshold: float | None = None
    """A score from this value up is a positive decision."""
    group_by: str | None = None
    """A column whose equal values, such as one person's rows, are not independent."""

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
