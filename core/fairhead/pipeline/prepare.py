"""From a plan to the inputs of a backbone."""

from dataclasses import dataclass
from functools import cache

import numpy as np

from fairhead.arrays import Ints, Mask
from fairhead.backbones.architecture import Architecture
from fairhead.backbones.framing import Framing
from fairhead.bundle.model import Model
from fairhead.cache import digest
from fairhead.data.encoding import TableEncoder
from fairhead.notices import Notice
from fairhead.planning.plan import Plan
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
        numeric = [feature.name for feature in self.encoder.features if feature.kind == "numeric"]
        movable = self.encoder.numeric_mask.copy()
        movable[self.encoder.numeric_mask] = [name not in sensitive for name in numeric]
        return movable

    def overlap_warnings(self) -> list[Notice]:
        if self.stored is None:
            return []
        test = self._fingerprints_in(Part.TEST)
        seen, total = int(np.isin(test, self.stored.fitted_rows).sum()), len(test)
        by_chance = total * self.stored.manifest.provenance["repeated_test_share"]
        if seen <= by_chance + 3 * by_chance**0.5:
            return []
        message = (
            f"{seen:,} of the {total:,} test rows are among those that the stored model was "
            "trained on, so the test figures are too hopeful. Test on rows that it never saw."
        )
        return [Notice("test_rows_seen", message)]

    def _fingerprints_in(self, *parts: Part) -> Ints:
        return self.fingerprints[self.plan.population.rows_in(*parts)]


def prepare(plan: Plan, stored: Model | None) -> Prepared:
    backbone = plan.spec.backbone
    name, count = str(backbone.name), len(plan.population.labels)
    architecture = Architecture(name, image_size=backbone.image_size)
    if stored:
        architecture = stored.manifest.backbone
    if framing := Framing.of(architecture):
        images = plan.images()
        identity = digest(images.fingerprints, framing)
        inputs = Inputs(lambda rows: images.read(rows, framing), count, identity, framing.size)
        return Prepared(plan, stored, None, inputs, architecture, images.fingerprints)

    table = plan.table([feature.name for feature in plan.features])
    if stored and stored.manifest.encoder:
        encoder = TableEncoder.from_json(stored.manifest.encoder)
    else:
        encoder = TableEncoder.fit(table.take(plan.population.rows_in(Part.TRAIN)), plan.features)
    # Left until a row is needed: a job on cached features needs none.
    encoded = cache(lambda: encoder.encode(table))
    inputs = Inputs(lambda rows: encoded()[rows], count, digest(plan.digest, encoder.to_json()))
    architecture = Architecture(name, encoder.width, tuple(backbone.hidden or ()))
    return Prepared(plan, stored, encoder, inputs, architecture, encoder.fingerprints(table))
