"""Fair fine-tuning as a library. Start with `finetune`, `audit` or `load`.

Each name is imported on first use, so that importing the package does not load torch.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from fairhead.common.installation import is_full_install, needs_full_install

if TYPE_CHECKING:
    from fairhead.bundle.model import Model, load
    from fairhead.bundle.predictions import Predictions
    from fairhead.common.errors import InputError, InputWarning
    from fairhead.library import audit, compare, finetune, import_model
    from fairhead.pipeline.result import Result
    from fairhead.report.html import report_html
    from fairhead.spec import JobSpec

__all__ = [
    "InputError",
    "InputWarning",
    "JobSpec",
    "Model",
    "Predictions",
    "Result",
    "audit",
    "compare",
    "finetune",
    "import_model",
    "load",
    "report_html",
]

_HOMES = {
    "InputError": "common.errors",
    "InputWarning": "common.errors",
    "JobSpec": "spec",
    "Model": "bundle.model",
    "Predictions": "bundle.predictions",
    "Result": "pipeline.result",
    "audit": "library",
    "compare": "library",
    "finetune": "library",
    "import_model": "library",
    "load": "bundle.model",
    "report_html": "report.html",
}


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module 'fairhead' has no attribute {name!r}")
    if not (_HOMES[name].startswith("common.") or is_full_install()):
        raise ImportError(needs_full_install(f"fairhead.{name}"))
    return getattr(import_module(f"fairhead.{_HOMES[name]}"), name)
