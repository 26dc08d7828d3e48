"""Turns an uploaded model into a checked bundle. Loads and runs without torch."""

from pathlib import Path

from fairhead.bundle.importing.description import Description
from fairhead.bundle.importing.screening import screen
from fairhead.bundle.manifest import Manifest, read_manifest
from fairhead.common.errors import InputError
from fairhead.common.isolated_calls import CrashError, call_isolated
from fairhead.common.limits import DEFAULT_LIMITS, Limits


def import_model(
    upload: Path,
    description: Description | None,
    target: Path,
    limits: Limits = DEFAULT_LIMITS,
) -> Manifest:
    """Writes a bundle at `target`, from a library's file with its description or from a bundle.

    What needs torch or a native parser runs in a process of its own, which takes some seconds.
    """
    screen(upload, description, limits)
    described = description.model_dump(mode="json") if description else None
    arguments = {"upload": str(upload), "description": described, "target": str(target)}
    try:
        call_isolated("fairhead.bundle.importing.conversion:convert", arguments)
    except CrashError as error:
        message = "The file is damaged: it crashed the library that reads it."
        hint = "Save and upload it again."
        raise InputError("invalid_model", message, field="file", hint=hint) from error
    manifest = read_manifest(target)
    if (count := len(manifest.preprocessor().features)) > limits.max_columns:
        message = f"The model takes {count:,} columns, and the limit is {limits.max_columns:,}."
        raise InputError("too_many_columns", message, field="file")
    return manifest
