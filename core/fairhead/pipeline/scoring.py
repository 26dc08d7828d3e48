"""The stages of the jobs that train nothing: `predict` and `audit`."""

from dataclasses import asdict, dataclass

import numpy as np
import pyarrow as pa

from fairhead.arrays import Floats, Ints
from fairhead.backbones.framing import Framing
from fairhead.backbones.grey_range import grey_range_warnings
from fairhead.bundle.model import Model, load
from fairhead.bundle.overlap import seen_rows_warnings
from fairhead.bundle.predictions import Predictions
from fairhead.cache import Cache
from fairhead.data.encoding import TableEncoder
from fairhead.metrics.calibration import Calibration
from fairhead.notices import Notice
from fairhead.pipeline.images import image_extents, image_inputs, scanner
from fairhead.pipeline.provenance import describe_run
from fairhead.pipeline.result import Result, predictions_table
from fairhead.planning.decisions import unmeasurable
from fairhead.planning.plan import Planned, Sources
from fairhead.planning.scoring import plan_audit, plan_predict
from fairhead.progress import Meter, Stages
from fairhead.report.build import VERSION, build_audit_report
from fairhead.report.counts import count_parts
from fairhead.runtime import Runtime, pick_device
from fairhead.spec import AuditSpec, PredictSpec
from fairhead.spellings import category_warnings
from fairhead.training.inputs import Inputs
from fairhead.training.network import embed_batch


def predict(
    spec: PredictSpec, sources: Sources, cache: Cache, device: str, stages: Stages
) -> Result:
    with stages.run("prepare", until=0.1) as meter:
        plan = plan_predict(spec, sources, scanner(cache, meter, sources.limits.max_image_pixels))
        scorer = _Scorer.of(load(sources.models[spec.model], device=device), plan)
    with stages.run("embed", until=0.95) as meter:
        logits = scorer.logits(meter)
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


def audit(spec: AuditSpec, sources: Sources, cache: Cache, device: str, stages: Stages) -> Result:
    with stages.run("prepare", until=0.1) as meter:
        plan = plan_audit(spec, sources, scanner(cache, meter, sources.limits.max_image_pixels))
        model = None if spec.model is None else load(sources.models[spec.model], device=device)
    population, warnings = plan.population, list(plan.warnings)
    if model is None:
        assert plan.decisions is not None
        outputs, scores, predictions = plan.decisions.logits, plan.decisions.scores, None
        provenance = describe_run(plan, Runtime(pick_device("cpu")), [])
    else:
        with stages.run("embed", until=0.9) as meter:
            scorer, test = _Scorer.of(model, plan), population.evaluated_rows
            logits = scorer.logits(meter)
        outputs, scores, predictions = logits[test], None, scorer.table(logits)
        warnings += [
            *scorer.warnings(cache),
            *seen_rows_warnings(model, scorer.fingerprints()[test]),
        ]
        provenance = describe_run(plan, scorer.runtime, scorer.columns)
    with stages.run("evaluate", until=1.0):
        reasons = unmeasurable(spec)
        report = build_audit_report(plan.spec, population, outputs, scores, reasons, warnings)
    return Result({**report, "provenance": provenance}, None, predictions)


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

    def logits(self, meter: Meter) -> Floats:
        inputs, pieces = self._inputs(), []
        for rows in inputs.batches(np.arange(inputs.count)):
            features = embed_batch(self.model.backbone, inputs.read(rows), self.runtime)
            pieces.append(self.model.head.logits(features))
            meter((int(rows[-1]) + 1) / inputs.count)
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
            framing = Framing.of(self.model.manifest.backbone)
            assert framing is not None
            return image_inputs(self.plan, framing)
        return Inputs(lambda rows: encoder.encode(table.take(rows)), len(table), self.plan.digest)
