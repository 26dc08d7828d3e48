"""The `provenance` section: which model and data a report is about, and how the job ran."""

import hashlib
import platform
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from importlib import import_module
from importlib.metadata import version
from pathlib import Path

import torch

from fairhead.backbones.base import WEIGHTS
from fairhead.bundle.manifest import read_manifest, read_member
from fairhead.modalities.base import Preprocessor
from fairhead.modalities.registry import find_family
from fairhead.pipeline.result import Result
from fairhead.planning.plan import Planned, Sources
from fairhead.report.html.card import model_card
from fairhead.report.schema import ModelIdentity, Provenance
from fairhead.spec import AnySpec, JobSpec
from fairhead.training.runtime import Runtime

_PACKAGES = ("fairhead", "torch", "timm", "lightgbm", "numpy")


@dataclass(frozen=True)
class Identity:
    """What the caller knows a job and its files by. Only the service has ids."""

    job_id: str | None = None
    """With it, the spec's names for datasets and models are taken to be ids too."""
    model_id: str | None = None
    """The id under which a `finetune` job's model will be stored."""
    filenames: Mapping[str, str] = field(default_factory=dict)
    """Each dataset's file name, by what the spec calls the dataset."""


ANONYMOUS = Identity()


def describe_run(plan: Planned, runtime: Runtime, inputs: Preprocessor | None) -> Provenance:
    """What it takes to run the job again."""
    device = runtime.device
    versions, features = (
        {name: version(name) for name in _PACKAGES},
        inputs.features if inputs else (),
    )
    if inputs is not None:
        _, family = find_family(inputs.architecture.name, plan.rows.kind)
        # Asked of the module, since XGBoost comes in two distributions.
        versions |= {name: import_module(name).__version__ for name in family.packages}
    provenance: Provenance = {
        "dataset_hash": plan.rows.digest,
        "spec": plan.spec.model_dump(mode="json", exclude={"webhook"}),
        "seed": plan.spec.seed if isinstance(plan.spec, JobSpec) else None,
        "features": [feature.name for feature in features],
        "versions": {"python": platform.python_version(), **versions},
        "device": torch.cuda.get_device_name(device) if device.type == "cuda" else device.type,
        "precision": runtime.precision,
    }
    is_uploaded = plan.stored is not None and plan.stored.origin is not None
    if inputs and inputs.architecture.revision and not is_uploaded:
        provenance["hub_revision"] = inputs.architecture.revision
    return provenance


def identified(result: Result, spec: AnySpec, sources: Sources, identity: Identity) -> Result:
    """Adds to the report which job, data and model it is about, and gives a new model its card.

    None of this enters the model's manifest, so the same job still makes the same manifest.
    """

    def id_of(name: str) -> str | None:
        return name if identity.job_id else None

    stored = {
        place: _stored_model(id_of(name), sources.models[name])
        for place, name in spec.stored_models.items()
    }
    model = stored.get("model")
    if result.model is not None:
        weights = result.model.backbone.to_files(result.model.head)[WEIGHTS]
        model = _model(identity.model_id, weights, result.report["method"]["name"])
    result.report["provenance"] |= {
        "job_id": identity.job_id,
        "date": datetime.now(UTC).date().isoformat(),
        "model": model,
        "backbone_model": stored.get("backbone.model"),
        "datasets": [
            {
                "field": place,
                "id": id_of(name),
                "filename": identity.filenames.get(name),
                "digest": sources.datasets[name].profile.digest,
            }
            for place, name in spec.dataset_fields.items()
        ],
    }
    if result.model is None:
        return result
    card = model_card(result.report, result.model.manifest.modality.task)
    return replace(result, model=replace(result.model, card=card))


def _stored_model(model_id: str | None, bundle: Path) -> ModelIdentity:
    method: str | None = None
    # An uploaded bundle may hold any JSON here, and an uploaded network names no method.
    match read_manifest(bundle).provenance:
        case {"spec": {"method": {"name": str(name)}}}:
            method = name
    return _model(model_id, read_member(bundle, WEIGHTS), method)


def _model(model_id: str | None, weights: bytes, method: str | None) -> ModelIdentity:
    """`weights` is the bundle's weights file. The card is another file, so it can name the hash."""
    return {"id": model_id, "weights_sha256": hashlib.sha256(weights).hexdigest(), "method": method}
