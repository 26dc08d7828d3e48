"""A `predict` job: a stored model scores a dataset's rows."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from fairhead.bundle.model import Model
from fairhead.bundle.predictions import predict_batches
from fairhead.bundle.reasons import Explainer
from fairhead.common.arrays import Floats
from fairhead.common.cache import Cache
from fairhead.common.errors import Notice
from fairhead.common.progress import ProgressReporter, Stages
from fairhead.modalities.base import JobRows, Scan, Truncation
from fairhead.pipeline.prepare import load_stored
from fairhead.pipeline.provenance import describe_run
from fairhead.pipeline.result import Result, predictions_table
from fairhead.planning.plan import Planned, Sources
from fairhead.planning.scoring import plan_predict
from fairhead.report.schema import VERSION, Provenance, Report
from fairhead.report.sections import count_parts
from fairhead.report.warnings import warnings_json
from fairhead.spec import PredictSpec
from fairhead.training.runtime import Runtime


def predict(
    spec: PredictSpec, sources: Sources, cache: Cache, device: str, stages: Stages
) -> Result:
    with stages.run("prepare", until=0.1) as progress:
        plan = plan_predict(spec, sources, Scan(cache, progress))
        model = load_stored(plan, sources, device)
    with stages.run("embed", until=0.95) as progress:
        scored = score_rows(model, plan, cache, progress, plan.explainer)
    with stages.run("evaluate", until=1.0):
        report: Report = {
            "version": VERSION,
            "kind": spec.kind,
            "rows": count_parts(plan.parts),
            "classes": model.classes,
            "warnings": warnings_json([*plan.warnings, *scored.warnings]),
            "provenance": scored.provenance,
        }
        return Result(report, None, scored.table)


@dataclass(frozen=True)
class ScoredRows:
    logits: Floats
    scores: Floats
    table: pa.Table
    warnings: list[Notice]
    provenance: Provenance
    truncation: Truncation | None


def score_rows(
    model: Model,
    plan: Planned,
    cache: Cache,
    progress: ProgressReporter,
    explainer: Explainer | None = None,
) -> ScoredRows:
    """Runs a stored model on a job's rows, as `Model.predict` would."""
    preprocessor, job = model.preprocessor, JobRows(plan.rows, plan.parts, cache)
    inputs = preprocessor.inputs(job).sized_for(model.device.type)
    rows = inputs.batches(np.arange(inputs.count))
    batches = zip(map(inputs.read, rows), progress.split(*map(len, rows)), strict=True)
    logits, made = predict_batches(model.manifest, model.backbone, model.head, batches, explainer)
    truncation = preprocessor.truncation(job)
    return ScoredRows(
        logits,
        made.score,
        predictions_table(plan, made),
        preprocessor.warnings(job, is_drawn=False),
        describe_run(plan, Runtime(model.device), preprocessor),
        truncation,
    )
