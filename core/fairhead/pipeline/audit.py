"""An `audit` job: the report on a stored model, or on a column of decisions."""

from fairhead.common.cache import Cache
from fairhead.common.progress import Stages
from fairhead.modalities.base import Scan
from fairhead.pipeline.predict import score_rows
from fairhead.pipeline.prepare import load_stored
from fairhead.pipeline.provenance import describe_run
from fairhead.pipeline.result import Result
from fairhead.pipeline.seen_rows import seen_rows_warnings
from fairhead.planning.decisions import unmeasurable
from fairhead.planning.plan import Sources
from fairhead.planning.scoring import plan_audit
from fairhead.report.build import build_audit_report
from fairhead.report.drift import drift_section
from fairhead.report.sections import add_truncation
from fairhead.report.warnings import warnings_json
from fairhead.spec import AuditSpec
from fairhead.training.devices import pick_device
from fairhead.training.runtime import Runtime


def audit(spec: AuditSpec, sources: Sources, cache: Cache, device: str, stages: Stages) -> Result:
    with stages.run("prepare", until=0.1) as progress:
        plan = plan_audit(spec, sources, Scan(cache, progress))
        model = None if spec.model is None else load_stored(plan, sources, device)
    population, warnings = plan.population, list(plan.warnings)
    if model is None:
        assert plan.decisions is not None
        outputs, scores, predictions = plan.decisions.logits, plan.decisions.scores, None
        provenance = describe_run(plan, Runtime(pick_device("cpu")), None)
        truncation = None
    else:
        with stages.run("embed", until=0.9) as progress:
            scored, test = score_rows(model, plan, cache, progress), population.evaluated_rows
        outputs, scores, predictions = scored.logits[test], None, scored.table
        fingerprints, provenance = model.preprocessor.fingerprints(plan.rows), scored.provenance
        truncation = scored.truncation
        warnings += [*scored.warnings, *seen_rows_warnings(model, fingerprints[test])]
    with stages.run("evaluate", until=1.0):
        reasons = unmeasurable(spec)
        report = build_audit_report(
            plan.spec, population, outputs, scores, reasons, warnings, plan.periods
        )
        add_truncation(report, population, truncation)
        if model is not None:
            report["input_drift"], about_drift = drift_section(
                plan, scored.scores, len(model.fitted_rows)
            )
            report["warnings"] += warnings_json(about_drift)
    return Result({**report, "provenance": provenance}, None, predictions)
