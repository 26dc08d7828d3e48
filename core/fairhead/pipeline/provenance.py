import platform
from importlib.metadata import version
from typing import Any

import torch

from fairhead.pipeline.prepare import Prepared
from fairhead.runtime import Runtime

_PACKAGES = ("fairhead", "torch", "timm", "numpy")


def describe_run(prepared: Prepared, runtime: Runtime) -> dict[str, Any]:
    """What it takes to run the job again."""
    plan, device = prepared.plan, runtime.device
    versions = {name: version(name) for name in _PACKAGES}
    return {
        "dataset_hash": plan.digest,
        "spec": plan.spec.model_dump(mode="json", exclude={"webhook"}),
        "seed": plan.spec.seed,
        "features": [feature.name for feature in plan.features],
        "versions": {"python": platform.python_version(), **versions},
        "device": torch.cuda.get_device_name(device) if device.type == "cuda" else device.type,
        "precision": runtime.precision,
    }
