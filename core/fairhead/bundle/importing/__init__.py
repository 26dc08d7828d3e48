"""Turns an uploaded model into a checked bundle. Loads and runs without torch."""

from pathlib import Path

from fairhead.bundle.importing.description import ModelDescription
from fairhead.bundle.importing.screening import screen
from fairhead.bundle.manifest import Manifest, read_manifest
from fairhead.common.isolated_calls import call_isolated
from fairhead.common.limits import DEFAULT_LIMITS, Limits

__all__ = ["ModelDescription", "import_model"]


def import_model(
    upload: Path,
    description: ModelDescription | None,
    target: Path,
    limits: Limits = DEFAULT_LIMITS,
) -> Manifest:
    """Writes a bundle at `target`, from safetensors weights with their description or a bundle.

    What needs torch runs in a process of its own, which takes some seconds.
    """
    screen(upload, description, limits)
    described = description.model_dump(mode="json") if description else None
    call_isolated(
        "fairhead.bundle.importing.conversion:convert",
        {"upload": str(upload), "description": described, "target": str(target)},
    )
    return read_manifest(target)
