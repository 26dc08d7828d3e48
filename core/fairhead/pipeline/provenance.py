import platform
from collections.abc import Sequence
from importlib.metadata import version
from typing import Any

import torch

from fairhead.planning.plan import Planned
from fairhead.runtime import Runtime
from fairhead.spec import JobSpec

_PACKAGES = ("fairhead", "torch", "timm", "numpy")


def describe_run(plan: Planned, runtime: Runtime, features: Sequence[str]) -> dict[str, Any]:
    """What it takes to run the job again."""
    device = runtime.device
    versions = {name: version(name) for name in _PACKAGES}
    return {
        "dataset_hash": plan.digest,
        "spec": plan.spec.model_dump(mode="json", exclude={"webhook"}),
        "seed": plan.spec.seed if isinstance(plan.spec, JobSpec) else None,
        "features": list(features),
        "versions": {"python": platform.python_version(), **versions},
        "device": torch.cuda.get_device_name(device) if device.type == "cuda" else device.type,
        "precision": runtime.precision,
    }
