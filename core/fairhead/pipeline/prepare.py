"""From a plan to the inputs of a backbone."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from fairhead.bundle.model import Model
from fairhead.common.arrays import Ints
from fairhead.common.cache import Cache
from fairhead.common.errors import Notice
from fairhead.common.population import Part
from fairhead.data.options import CellFormat
from fairhead.data.profile import DatasetProfile
from fairhead.data.rows import formats_of, inherit_formats
from fairhead.modalities.base import JobRows, Preprocessor
from fairhead.pipeline.seen_rows import seen_rows_warnings, unknown_rows_warnings
from fairhead.planning.plan import Plan
from fairhead.training.inputs import Inputs


@dataclass(frozen=True)
class Prepared:
    plan: Plan
    stored: Model | None
    """The model whose backbone the job starts from. Training leaves it as it came."""
    preprocessor: Preprocessor
    inputs: Inputs
    fingerprints: Ints
    """A hash of each row as the model sees it."""
    warnings: Sequence[Notice]
    """About values that the model cannot read as it read those of its training."""
    formats: Mapping[str, CellFormat]
    """How the columns that the job uses were read."""

    @property
    def fitted_rows(self) -> Ints:
        """This job's, and those of every model that it descends from."""
        own = self._fingerprints_in(Part.TRAIN, Part.VALIDATION)
        return np.union1d(own, self.stored.fitted_rows if self.stored else own)

    @property
    def repeated_test_share(self) -> float:
        """How often a new row equals a fitted one by chance, as different people's rows can."""
        own = self._fingerprints_in(Part.TRAIN, Part.VALIDATION)
        return float(np.isin(self._fingerprints_in(Part.TEST), own).mean())

    @property
    def backbone_saw_train_rows(self) -> bool:
        """Whether the validation rows are newer to the backbone than the train rows are."""
        backbone = self.plan.spec.backbone
        unseen = backbone.unseen or []
        return bool(backbone.epochs) or ("validation" in unseen and "train" not in unseen)

    def overlap_warnings(self) -> list[Notice]:
        if self.stored is None:
            return []
        test, unseen = self._fingerprints_in(Part.TEST), self.plan.spec.backbone.unseen or []
        return [*seen_rows_warnings(self.stored, test), *unknown_rows_warnings(self.stored, unseen)]

    def _fingerprints_in(self, *parts: Part) -> Ints:
        return self.fingerprints[self.plan.population.rows_in(*parts)]


def prepare(plan: Plan, stored: Model | None, uploaded: DatasetProfile, cache: Cache) -> Prepared:
    """`uploaded` is the profile of the main dataset."""
    spec, job = plan.spec, JobRows(plan.rows, plan.parts, cache)
    preprocessor = stored.preprocessor if stored else plan.modality.fit(spec, plan.features, job)
    is_drawn = not stored and len(plan.dataset_rows) == 1 and spec.split.column is None
    used = {spec.label, *(f.name for f in plan.features), *(a.column for a in spec.attributes)}
    return Prepared(
        plan,
        stored,
        preprocessor,
        preprocessor.inputs(job),
        preprocessor.fingerprints(plan.rows),
        preprocessor.warnings(job, is_drawn=is_drawn),
        inherit_formats(formats_of(uploaded, used), stored.manifest.formats if stored else {}),
    )
