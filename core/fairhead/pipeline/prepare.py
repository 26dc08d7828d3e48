"""From a plan to the inputs of a backbone."""

from collections.abc import Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass, field, replace
from functools import lru_cache

import numpy as np
import pyarrow as pa

from fairhead.bundle.model import Model
from fairhead.common.arrays import Ints, Mask
from fairhead.common.cache import Cache, digest
from fairhead.common.errors import Notice
from fairhead.common.population import Part
from fairhead.data.options import CellFormat
from fairhead.data.profile import DatasetProfile
from fairhead.data.rows import formats_of, inherit_formats
from fairhead.data.spellings import category_warnings, respelled_warnings
from fairhead.modalities.image.grey_range import choose_grey_range, grey_range_warnings
from fairhead.modalities.image.resizing import ResizeAndCrop
from fairhead.modalities.table.encoding import TableEncoder
from fairhead.pipeline.images import image_extents, image_inputs
from fairhead.pipeline.seen_rows import seen_rows_warnings, unknown_rows_warnings
from fairhead.planning.plan import Plan
from fairhead.planning.stored_model import is_new_task
from fairhead.training.architecture import Architecture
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
    warnings: Sequence[Notice] = ()
    """About values that the model cannot read as it read those of its training."""
    formats: Mapping[str, CellFormat] = field(default_factory=dict)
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


def prepare(plan: Plan, stored: Model | None, uploaded: DatasetProfile, cache: Cache) -> Prepared:
    """`uploaded` is the profile of the main dataset."""
    spec = plan.spec
    used = {spec.label, *(f.name for f in plan.features), *(a.column for a in spec.attributes)}
    formats = inherit_formats(formats_of(uploaded, used), stored.manifest.formats if stored else {})
    return replace(_prepare_inputs(plan, stored, cache), formats=formats)


def _prepare_inputs(plan: Plan, stored: Model | None, cache: Cache) -> Prepared:
    backbone = plan.spec.backbone
    name, count = str(backbone.name), len(plan.population.labels)
    architecture = Architecture(name, image_size=backbone.image_size)
    original = None
    if stored:
        architecture = stored.manifest.backbone
        if not is_new_task(plan.spec, stored.manifest):
            original = deepcopy(stored) if backbone.epochs else stored
    if plan.kind == "images":
        extents = image_extents(plan, cache)
        if not stored:
            seen = plan.population.rows_in(Part.TRAIN, Part.VALIDATION)
            architecture = replace(architecture, grey_range=choose_grey_range(extents[seen]))
        resizing = ResizeAndCrop.of(architecture)
        assert resizing is not None
        inputs, fingerprints = image_inputs(plan, resizing), plan.images().fingerprints
        # Apart, since a few test images on another scale would be lost among the training ones.
        is_test = plan.parts == Part.TEST
        by_part = (
            grey_range_warnings(extents[r], resizing.grey_range) for r in (is_test, ~is_test)
        )
        warnings = next(filter(None, by_part), [])
        return Prepared(plan, stored, None, inputs, architecture, fingerprints, original, warnings)

    table = plan.table([feature.name for feature in plan.features])
    if stored and stored.manifest.encoder:
        encoder = TableEncoder.from_json(stored.manifest.encoder)
    else:
        encoder = TableEncoder.fit(table.take(plan.population.rows_in(Part.TRAIN)), plan.features)
    # Left until a row is needed: a job on cached features needs none.
    packed = lru_cache(lambda: encoder.pack(table))
    inputs = Inputs(
        lambda rows: packed().unpack(rows), count, digest(plan.digest, encoder.to_json())
    )
    architecture = Architecture(name, encoder.width, tuple(backbone.hidden or ()))
    fingerprints, warnings = (
        encoder.fingerprints(table),
        _about_values(plan, stored, encoder, table),
    )
    return Prepared(plan, stored, encoder, inputs, architecture, fingerprints, original, warnings)


def _about_values(
    plan: Plan, stored: Model | None, encoder: TableEncoder, table: pa.Table
) -> list[Notice]:
    """Among rows that are drawn at random, a few new categories are expected, and no news."""
    is_drawn = not stored and len(plan.dataset_rows) == 1 and plan.spec.split.column is None
    new_values = encoder.new_values(table)
    return respelled_warnings(new_values) if is_drawn else category_warnings(new_values)
