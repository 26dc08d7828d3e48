"""A `predict` job: a stored model scores a dataset's rows."""

from dataclasses import asdict, dataclass

import numpy as np
import pyarrow as pa

from fairhead.bundle.model import Model, load
from fairhead.bundle.predictions import Predictions
from fairhead.common.arrays import Floats, Ints
from fairhead.common.cache import Cache
from fairhead.common.errors import Notice
from fairhead.common.progress import ProgressReporter, Stages
from fairhead.data.spellings import category_warnings
from fairhead.metrics.calibration import Calibration
from fairhead.modalities.image.grey_range import grey_range_warnings
from fairhead.modalities.image.resizing import ResizeAndCrop
from fairhead.modalities.table.encoding import TableEncoder
from fairhead.pipeline.images import image_extents, image_inputs, scanner
from fairhead.pipeline.provenance import describe_run
from fairhead.pipeline.result import Result, predictions_table
from fairhead.planning.plan import Planned, Sources
from fairhead.planning.scoring import plan_predict
from fairhead.report.build import VERSION
from fairhead.report.sections import count_parts
from fairhead.spec import PredictSpec
from fairhead.training.inputs import Inputs
from fairhead.training.network import embed_batch
from fairhead.training.runtime import Runtime


def predict(
    spec: PredictSpec, sources: Sources, cache: Cache, device: str, stages: Stages
) -> Result:
    with stages.run("prepare", until=0.1) as progress:
        plan = plan_predict(
            spec, sources, scanner(cache, progress, sources.limits.max_image_pixels)
        )
        scorer = _Scorer.of(load(sources.models[spec.model], device=device), plan)
    with stages.run("embed", until=0.95) as progress:
        logits = scorer.logits(progress)
    with stages.run("evaluate", until=1.0):
        report = {
            "version": VERSION,
            "kind": spec.kind,
            "rows": count_parts(plan.parts),
            "classes": scorer.model.classes,
            "warnings": [asdict(notice) for notice in (*plan.warnings, *scorer.warnings(cache))],
            "provenance": describe_run(plan, scorer.runtime, scorer.columns),
        }
        return Result(report, None, scorer.table(logits))


@dataclass(frozen=True)
class _Scorer:
    """A stored model on a job's rows, in float32, as `Model.predict` runs it."""

    model: Model
    plan: Planned
    encoder: TableEncoder | None
    features: pa.Table | None

    @classmethod
    def of(cls, model: Model, plan: Planned) -> "_Scorer":
        if model.manifest.encoder is None:
            return cls(model, plan, None, None)
        encoder = TableEncoder.from_json(model.manifest.encoder)
        return cls(model, plan, encoder, plan.table(encoder.columns))

    @property
    def runtime(self) -> Runtime:
        return Runtime(self.model.device)

    @property
    def columns(self) -> list[str]:
        return list(self.encoder.columns) if self.encoder else []

    def logits(self, progress: ProgressReporter) -> Floats:
        inputs, pieces = self._inputs(), []
        for rows in inputs.batches(np.arange(inputs.count)):
            features = embed_batch(self.model.backbone, inputs.read(rows), self.runtime)
            pieces.append(self.model.head.logits(features))
            progress((int(rows[-1]) + 1) / inputs.count)
        return np.concatenate(pieces)

    def table(self, logits: Floats) -> pa.Table:
        manifest = self.model.manifest
        calibration = Calibration.from_json(manifest.calibration) if manifest.calibration else None
        made = Predictions.from_logits(logits, manifest.classes, manifest.positive, calibration)
        return predictions_table(self.plan, made)

    def fingerprints(self) -> Ints:
        if self.encoder is None:
            return self.plan.images().fingerprints
        return self.encoder.fingerprints(self.features)

    def warnings(self, cache: Cache) -> list[Notice]:
        if self.encoder is None:
            grey_range = self.model.manifest.backbone.grey_range
            return grey_range_warnings(image_extents(self.plan, cache), grey_range)
        return category_warnings(self.encoder.new_values(self.features))

    def _inputs(self) -> Inputs:
        encoder, table = self.encoder, self.features
        if encoder is None or table is None:
            resizing = ResizeAndCrop.of(self.model.manifest.backbone)
            assert resizing is not None
            return image_inputs(self.plan, resizing)
        return Inputs(lambda rows: encoder.encode(table.take(rows)), len(table), self.plan.digest)
