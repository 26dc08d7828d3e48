"""From a plan to the inputs of a backbone."""

from copy import deepcopy
from dataclasses import dataclass
from functools import cache

import numpy as np

from fairhead.arrays import Ints, Mask
from fairhead.backbones.architecture import Architecture
from fairhead.backbones.framing import Framing
from fairhead.bundle.model import Model
from fairhead.bundle.overlap import seen_rows_warnings, unknown_rows_warnings
from fairhead.cache import digest
from fairhead.data.encoding import TableEncoder
from fairhead.notices import Notice
from fairhead.pipeline.images import image_inputs
from fairhead.planning.plan import Plan
from fairhead.planning.stored_model import is_new_task
from fairhead.population import Part
from fairhead.training.inputs import Inputs


@dataclass(frozen=True)
class Prepared:
    plan: Plan
    stored: Model | None
    """The model whose backbone the job starts from."""
    encoder: TableEncoder | None
    inputs: Inputs
    architecture: Architecture
    fingerprints: Ints
    """A hash of each row as the model sees it."""
    original: Model | None = None
    """The stored model as it came, if it predicts this job's label. Training leaves it alone."""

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
    def movable_inputs(self) -> Mask | None:
        if self.encoder is None:
            return None
        sensitive = {attribute.column for attribute in self.plan.spec.attributes}
        return self.encoder.continuous_mask(without=sensitive)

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


def prepare(plan: Plan, stored: Model | None) -> Prepared:
    backbone = plan.spec.backbone
    name, count = str(backbone.name), len(plan.population.labels)
    architecture = Architecture(name, image_size=backbone.image_size)
    original = None
    if stored:
        architecture = stored.manifest.backbone
        if not is_new_task(plan.spec, stored.manifest):
            original = deepcopy(stored) if backbone.epochs else stored
    if framing := Framing.of(architecture):
        inputs, fingerprints = image_inputs(plan, framing), plan.images().fingerprints
        return Prepared(plan, stored, None, inputs, architecture, fingerprints, original)

    table = plan.table([feature.name for feature in plan.features])
    if stored and stored.manifest.encoder:
        encoder = TableEncoder.from_json(stored.manifest.encoder)
    else:
        encoder = TableEncoder.fit(table.take(plan.population.rows_in(Part.TRAIN)), plan.features)
    # Left until a row is needed: a job on cached features needs none.
    packed = cache(lambda: encoder.pack(table))
    inputs = Inputs(
        lambda rows: packed().unpack(rows), count, digest(plan.digest, encoder.to_json())
    )
    architecture = Architecture(name, encoder.width, tuple(backbone.hidden or ()))
    return Prepared(
        plan, stored, encoder, inputs, architecture, encoder.fingerprints(table), original
    )
