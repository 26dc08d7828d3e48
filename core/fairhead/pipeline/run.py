"""The stages of a job, in order."""

from dataclasses import dataclass
from importlib import import_module
from pathlib import Path

import torch

from fairhead.bundle.model import load
from fairhead.cache import Cache
from fairhead.pipeline.compare import compare
from fairhead.pipeline.finetune import finetune
from fairhead.pipeline.prepare import Prepared, prepare
from fairhead.pipeline.pretrain import pretrain
from fairhead.pipeline.provenance import describe_run
from fairhead.pipeline.result import Result
from fairhead.planning.plan import Sources, make_plan
from fairhead.progress import OnProgress, Stages
from fairhead.runtime import Runtime, fastest_precision, pick_device
from fairhead.spec import AnySpec, JobSpec
from fairhead.training.checkpoint import History
from fairhead.training.trainer import Trainer
from fairhead.workbench import Workbench


def run_job(
    spec: AnySpec,
    sources: Sources,
    *,
    cache: Path | Cache,
    device: str = "auto",
    on_progress: OnProgress | None = None,
) -> Result:
    """Runs a job. Any number of processes may share the `cache` folder."""
    if not isinstance(spec, JobSpec):
        raise NotImplementedError(spec.kind)
    stages = Stages(on_progress)
    setup = set_up(spec, sources, cache, device, stages)
    provenance = describe_run(setup.prepared, setup.bench.runtime)
    run = compare if spec.compare else finetune
    result = run(setup.prepared, setup.bench, provenance, stages)
    result.report["training"]["pretrain"] = setup.history
    result.report.update(timings=stages.timings, provenance=provenance)
    return result


@dataclass(frozen=True)
class Setup:
    prepared: Prepared
    bench: Workbench
    history: History


def set_up(
    spec: JobSpec, sources: Sources, cache: Path | Cache, device: str, stages: Stages
) -> Setup:
    """The stages that do not depend on the method or the notion."""
    kept = cache if isinstance(cache, Cache) else Cache(cache)
    with stages.run("prepare", until=0.03):
        plan = make_plan(spec, sources)
        stored = load(sources.models[spec.backbone.model]) if spec.backbone.model else None
        prepared = prepare(plan, stored)
        trainer = Trainer(prepared.inputs, _runtime(spec, plan.kind, device), kept)
    is_images, is_trained = plan.kind == "images", bool(plan.spec.backbone.epochs)
    pretrained_at = (0.75 if is_images else 0.4) if is_trained else 0.05
    with stages.run("pretrain", until=pretrained_at) as meter:
        backbone, history = pretrain(prepared, trainer, meter)
    embedding_share = 0.5 if is_images else 0.05
    with stages.run("embed", until=pretrained_at + (1 - pretrained_at) * embedding_share) as meter:
        features = trainer.embed_all(backbone, meter)
    bench = Workbench(
        plan.population,
        spec.objective,
        trainer,
        backbone,
        is_trained,
        features,
        prepared.movable_inputs,
    )
    return Setup(prepared, bench, history)


def _runtime(spec: JobSpec, kind: str, device_name: str) -> Runtime:
    device = pick_device(device_name)
    if spec.precision != "auto":
        return Runtime(device, spec.precision)
    return Runtime(device, fastest_precision(device) if kind == "images" else "float32")


def warm_up() -> None:
    """Pays for the imports that a first job would wait for. It does not touch the GPU."""
    import_module("fairhead.backbones.vision")
    # The first optimiser that is built loads torch's compiler stack.
    torch.optim.AdamW([torch.zeros(1, requires_grad=True)])
