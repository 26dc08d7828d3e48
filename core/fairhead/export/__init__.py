"""Writes a model in a form that runs without Fairhead. Loads and runs without torch."""

from pathlib import Path

import safetensors.numpy

from fairhead.bundle.exports import ExportFormat, Outputs, check_options
from fairhead.bundle.manifest import WEIGHTS, read_manifest, read_member
from fairhead.common.isolated_calls import call_isolated

__all__ = ["ExportFormat", "Outputs", "export_model"]


def export_model(
    bundle: Path, format: ExportFormat, target: Path, *, outputs: Outputs | None = None
) -> None:
    """An image model needs torch, so it is exported in a process of its own."""
    manifest = read_manifest(bundle)
    check_options(manifest, format, outputs)
    if manifest.kind == "table":
        from fairhead.export.tables import export_table

        weights = safetensors.numpy.load(read_member(bundle, WEIGHTS))
        export_table(manifest, weights, format, target, outputs)
    else:
        call_isolated(
            "fairhead.export.images:export_bundle",
            {"bundle": str(bundle), "format": format, "target": str(target), "outputs": outputs},
        )
