"""From a plan to the inputs of a backbone, and the warnings that follow from the data alone."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from fairhead.bundle.model import Model, load
from fairhead.common.arrays import Floats, Ints
from fairhead.common.cache import Cache
from fairhead.common.errors import Notice
from fairhead.common.population import Part
from fairhead.data.options import CellFormat
from fairhead.data.profile import DatasetProfile
from fairhead.data.rows import formats_of, inherit_formats
from fairhead.metrics.wording import listed
from fairhead.modalities.base import JobRows, Preprocessor, Truncation
from fairhead.pipeline.seen_rows import count_seen, seen_rows_warnings, unknown_rows_warnings
from fairhead.planning.plan import Plan, Planned, Sources
from fairhead.report.leaks import column_values, leak_warnings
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
    truncation: Truncation | None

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

    @property
    def unseen_parts(self) -> list[Part]:
        """As declared or, unless the model was uploaded, as its record of fitted rows shows."""
        stored, declared = self.stored, self.plan.spec.backbone.unseen or []
        is_recorded = stored is not None and stored.manifest.origin is None
        return [
            part
            for part in (Part.TRAIN, Part.VALIDATION)
            if part.name.lower() in declared
            or (stored and is_recorded and not count_seen(stored, self._fingerprints_in(part)))
        ]

    def overlap_warnings(self) -> list[Notice]:
        if self.stored is None:
            return []
        test, unseen = self._fingerprints_in(Part.TEST), self.plan.spec.backbone.unseen or []
        return [*seen_rows_warnings(self.stored, test), *unknown_rows_warnings(self.stored, unseen)]

    def _fingerprints_in(self, *parts: Part) -> Ints:
        return self.fingerprints[self.plan.population.rows_in(*parts)]


def load_stored(plan: Planned, sources: Sources, device: str = "cpu") -> Model:
    """The model that the job names, with the manifest that the plan has adapted."""
    (name,), manifest = plan.spec.stored_models.values(), plan.stored
    assert manifest is not None
    return replace(load(sources.models[name], device=device), manifest=manifest)


def prepare(plan: Plan, stored: Model | None, uploaded: DatasetProfile, cache: Cache) -> Prepared:
    """`uploaded` is the profile of the main dataset."""
    spec, job = plan.spec, JobRows(plan.rows, plan.parts, cache)
    preprocessor = stored.preprocessor if stored else plan.modality.fit(spec, plan.features, job)
    if settled := preprocessor.settings:
        spec = spec.model_copy(update={"backbone": spec.backbone.model_copy(update=settled)})
        plan = replace(plan, spec=spec)
    is_drawn = not stored and len(plan.dataset_rows) == 1 and spec.split.column is None
    used = {spec.label, *(f.name for f in plan.features), *spec.sensitive_columns}
    return Prepared(
        plan,
        stored,
        preprocessor,
        preprocessor.inputs(job),
        preprocessor.fingerprints(plan.rows),
        preprocessor.warnings(job, is_drawn=is_drawn),
        inherit_formats(formats_of(uploaded, used), stored.manifest.formats if stored else {}),
        preprocessor.truncation(job),
    )


def data_warnings(prepared: Prepared) -> list[Notice]:
    return [*prepared.plan.warnings, *prepared.overlap_warnings(), *_about_features(prepared)]


def _about_features(prepared: Prepared) -> list[Notice]:
    plan = prepared.plan
    sensitive = set(plan.spec.sensitive_columns)
    plain = ("numeric", "categorical")
    features = [f for f in plan.features if f.name not in sensitive and f.kind in plain]
    if not features:
        return []
    table = plan.rows.table([feature.name for feature in features])
    columns = {feature.name: column_values(table[feature.name], feature) for feature in features}
    categorical = [feature.name for feature in features if feature.kind == "categorical"]
    extreme = [name for name in columns if name not in categorical and _has_extremes(columns[name])]
    warnings = leak_warnings(columns, categorical, plan.population)
    if extreme and not plan.family.has_trees:
        message = (
            f"A few values dwarf all the others in {listed([repr(name) for name in extreme])}, so "
            "the model can make little use of the rest. If they are slips, or stand for a missing "
            "value, empty those cells. If they are real, take the column's logarithm."
        )
        warnings.append(Notice("extreme_values", message))
    return warnings


def _has_extremes(values: Floats) -> bool:
    """Whether the furthest half per cent of the values make 95% of the standard deviation."""
    values = values[~np.isnan(values)]
    if len(values) < 20:
        return False
    kept = len(values) - max(1, len(values) // 200)
    rest = values[np.argpartition(np.abs(values - np.median(values)), kept)[:kept]]
    return bool(np.ptp(rest) > 0 and rest.std() < 0.05 * values.std())
