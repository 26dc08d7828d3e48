"""The stages of a job, in order."""

from dataclasses import dataclass
from importlib import import_module
from pathlib import Path

import pyarrow as pa
import torch

from fairhead.backbones.base import Pretraining
from fairhead.common.cache import Cache
from fairhead.common.progress import History, OnProgress, Stages
from fairhead.data.classes import class_places
from fairhead.methods.context import FitContext
from fairhead.modalities.base import Scan
from fairhead.pipeline.audit import audit
from fairhead.pipeline.compare import compare
from fairhead.pipeline.finetune import finetune
from fairhead.pipeline.predict import predict
from fairhead.pipeline.prepare import Prepared, load_stored, prepare
from fairhead.pipeline.provenance import ANONYMOUS, Identity, describe_run, identified
from fairhead.pipeline.result import Result
from fairhead.planning.plan import Plan, Sources, make_plan
from fairhead.report.sections import add_truncation
from fairhead.report.warnings import warnings_json
from fairhead.spec import AnySpec, AuditSpec, JobSpec, PredictSpec
from fairhead.training.devices import pick_device
from fairhead.training.runtime import Runtime, fastest_precision
from fairhead.training.trainer import Trainer


def run_job(
    spec: AnySpec,
    sources: Sources,
    *,
    cache: Path | Cache,
    device: str = "auto",
    on_progress: OnProgress | None = None,
    identity: Identity = ANONYMOUS,
) -> Result:
    """Runs a job. Any number of processes may share the `cache` folder."""
    stages, kept = Stages(on_progress), cache if isinstance(cache, Cache) else Cache(cache)
    if isinstance(spec, PredictSpec):
        result = predict(spec, sources, kept, device, stages)
    elif isinstance(spec, AuditSpec):
        result = audit(spec, sources, kept, device, stages)
    else:
        result = _train(spec, sources, kept, device, stages)
    result.report["timings"] = dict(stages.timings.items())
    return identified(result, spec, sources, identity)


def _train(spec: JobSpec, sources: Sources, cache: Cache, device: str, stages: Stages) -> Result:
    setup = set_up(spec, sources, cache, device, stages)
    plan, context = setup.prepared.plan, setup.context
    provenance = describe_run(plan, context.runtime, setup.prepared.preprocessor)
    run = compare if spec.compare else finetune
    result = run(setup.prepared, context, provenance, stages)
    result.report["training"]["pretrain"] = setup.history
    warnings = [*setup.prepared.warnings, *context.trainer.warnings]
    result.report["warnings"] += warnings_json(dict.fromkeys(warnings))
    result.report["provenance"] = provenance
    add_truncation(result.report, plan.population, setup.prepared.truncation)
    return result


@dataclass(frozen=True)
class Setup:
    prepared: Prepared
    context: FitContext
    history: History


def set_up(spec: JobSpec, sources: Sources, cache: Cache, device: str, stages: Stages) -> Setup:
    """The stages that do not depend on the method or the notion."""
    with stages.run("prepare", until=0.03) as progress:
        plan = make_plan(spec, sources, Scan(cache, progress))
        stored = load_stored(plan, sources) if plan.stored else None
        prepared = prepare(plan, stored, sources.datasets[spec.dataset].profile, cache)
        runtime = _runtime(plan, device)
        trainer = Trainer(prepared.inputs.sized_for(runtime.device.type), runtime, cache)
    preprocessor, settings = prepared.preprocessor, plan.spec.backbone
    is_large, trains = plan.family.is_large, settings.epochs or settings.num_iterations
    pretrained_at = (0.75 if is_large else 0.4) if trains else 0.05
    with stages.run("pretrain", until=pretrained_at) as progress:
        folder = sources.limits.pretrained_folder
        job = Pretraining(
            preprocessor.architecture,
            settings,
            plan.population,
            spec.seed,
            trainer,
            folder,
            preprocessor.tree_columns,
            class_places(stored.classes, plan.classes) if stored else None,
            prepared.unseen_parts,
        )
        backbone, history = plan.family.load().pretrain(
            job, stored.backbone if stored else None, progress
        )
    embedded_at = pretrained_at + (1 - pretrained_at) * (0.5 if is_large else 0.05)
    with stages.run("embed", until=embedded_at) as progress:
        features = backbone.embed_all(trainer, progress)
        unseen = backbone.unseen_features(job, features, progress)
    context = FitContext(
        plan.population,
        spec.objective,
        trainer,
        backbone,
        prepared.backbone_saw_train_rows,
        features,
        preprocessor.movable_inputs(set(spec.sensitive_columns)),
        unseen,
        margin_count=backbone.width if plan.family.has_trees else 0,
    )
    return Setup(prepared, context, history)


def _runtime(plan: Plan, device_name: str) -> Runtime:
    device, precision = pick_device(device_name), plan.spec.precision
    if precision != "auto":
        return Runtime(device, precision)
    return Runtime(device, fastest_precision(device) if plan.family.is_large else "float32")


def warm_up() -> None:
    """Pays for the imports that a first job would wait for. It does not touch the GPU."""
    for name in ("backbones.vision.timm_models", "backbones.mlp", "methods.auto.search"):
        import_module(f"fairhead.{name}")
    import_module("fairhead.methods.auto.added_trees")
    import_module("pyarrow.dataset")
    import_module("pyarrow.acero")
    pa.array([0])  # The first array loads pandas, where it is installed.
    # The first optimiser that is built loads torch's compiler stack.
    torch.optim.AdamW([torch.zeros(1, requires_grad=True)])
