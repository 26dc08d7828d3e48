"""The fields that several kinds of job share."""

import unicodedata
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, JsonValue, model_validator

from fairhead.backbones.settings import BackboneSpec
from fairhead.common.population import LabelValue
from fairhead.common.schema import Schema
from fairhead.spec.fairness import Fairness, MetricName, Requirement
from fairhead.spec.rows import SensitiveColumn

MAX_NAME_LENGTH = 200


def _one_line(name: str) -> str:
    if any(unicodedata.category(character) in ("Cc", "Zl", "Zp") for character in name):
        raise ValueError("a name cannot hold line breaks or other control characters")
    return name


Name = Annotated[str, Field(min_length=1, max_length=MAX_NAME_LENGTH), AfterValidator(_one_line)]
"""What a user calls a job, a dataset or a model."""


class Spec(Schema):
    kind: str
    dataset: str
    id_column: str | None = None
    """A column that identifies each row in the predictions. It also keeps a row in the same part
    of the split as the data grows."""
    unreadable_images: Literal["refuse", "skip"] = "refuse"
    """`skip` leaves out the rows whose image is missing or damaged, and counts them."""
    priority: int = Field(0, ge=-100, le=100)
    """Jobs with a higher priority start first."""
    queue: Literal["any", "cpu", "gpu"] = "any"
    """Which workers may take the job."""
    time_limit_seconds: float | None = Field(None, gt=0, le=10**8)
    """The job fails once its attempts together have run this long. The operator sets the default
    and the maximum."""
    webhook: str | None = Field(None, max_length=2000)
    """A URL that gets a POST when the job ends."""
    name: Name | None = None
    """A name to find the job by. It need not be unique, and has no effect on the results."""
    metadata: dict[str, JsonValue] = {}
    """Kept with the job and otherwise unused."""

    @property
    def dataset_fields(self) -> dict[str, str]:
        """Each dataset's id under the field that names it, in the order of their rows."""
        return {"dataset": self.dataset}

    @property
    def stored_models(self) -> dict[str, str]:
        """Each stored model's id under the field that names it."""
        return {}

    @property
    def input_settings(self) -> BackboneSpec:
        """What the job changes about how a stored model reads its rows."""
        return BackboneSpec()


class JudgedSpec(Spec):
    """A job whose report compares groups."""

    label: str | None
    label_map: dict[str, LabelValue] = {}
    """Label values to read as others, such as `{">50K.": ">50K"}`."""
    label_threshold: float | None = None
    """Makes a numeric label true where it is at least this value, and false elsewhere."""
    positive: LabelValue | None = None
    """The label value that counts as positive. It is inferred for 0/1, true/false and yes/no."""
    favourable: LabelValue | None = None
    """The outcome that people want, for impact ratios and recourse. By default `positive`."""
    sensitive: list[str | SensitiveColumn] = Field(min_length=1, max_length=16)
    """The columns that define the groups. `fairness.across` says how several combine."""
    categorical: list[str] = []
    """Numeric columns whose values are codes."""
    sample_weight: str | None = None
    """A column that says how much each row counts, in training and in metrics."""
    fairness: Fairness = Fairness()
    require: dict[MetricName, Requirement] = {}
    """Bounds on test metrics. The verdict checks them, but they do not affect training."""

    @property
    def attributes(self) -> list[SensitiveColumn]:
        return [SensitiveColumn(column=s) if isinstance(s, str) else s for s in self.sensitive]

    @property
    def sensitive_columns(self) -> list[str]:
        return [column for attribute in self.attributes for column in attribute.columns]

    @property
    def notions(self) -> list[str]:
        return [self.fairness.notion]

    @model_validator(mode="after")
    def _check_label(self) -> Self:
        if self.label_map and self.label_threshold is not None:
            raise ValueError("give label_map or label_threshold, not both")
        return self

    @model_validator(mode="after")
    def _check_titles(self) -> Self:
        titles = [attribute.title for attribute in self.attributes]
        for attribute in self.attributes:
            if attribute.flags and titles.count(attribute.title) > 1:
                raise ValueError(f"two attributes are called {attribute.title!r}; rename the flags")
        return self
