"""What the service learns about a job of any kind before it queues it."""

from dataclasses import dataclass

from fairhead.common.errors import Notice
from fairhead.planning.plan import Sources, make_plan
from fairhead.planning.scoring import AuditPlan, plan_audit, plan_predict
from fairhead.report.preview import Preview, preview
from fairhead.spec import AnySpec, AuditSpec, PredictSpec


@dataclass(frozen=True)
class Checked:
    spec: AnySpec
    """With its defaults filled in."""
    warnings: tuple[Notice, ...]
    preview: Preview | None
    """Only if it was asked for, and the job has groups to count."""


def check_job(spec: AnySpec, sources: Sources, *, with_preview: bool = False) -> Checked:
    """Raises `InputError` for a spec that cannot work on its data."""
    if isinstance(spec, PredictSpec):
        scoring = plan_predict(spec, sources)
        return Checked(scoring.spec, scoring.warnings, None)
    plan = plan_audit(spec, sources) if isinstance(spec, AuditSpec) else make_plan(spec, sources)
    periods = plan.periods if isinstance(plan, AuditPlan) else None
    counts = preview(plan.spec, plan.population, periods) if with_preview else None
    return Checked(plan.spec, plan.warnings, counts)
