"""The formats in which a model runs without Fairhead. Loads without torch."""

import json
from typing import Any, Literal, get_args

from fairhead.bundle.manifest import Manifest
from fairhead.common.errors import InputError, suggest

ExportFormat = Literal["onnx", "safetensors"]
Outputs = Literal["per_class", "one_logit"]


def check_options(manifest: Manifest, format: ExportFormat, outputs: Outputs | None) -> None:
    for field, value, choices in (("format", format, ExportFormat), ("outputs", outputs, Outputs)):
        if value not in get_args(choices) and (field, value) != ("outputs", None):
            hint = suggest(str(value), get_args(choices))
            raise InputError(
                "invalid_export", f"{value!r} is not on offer.", field=field, hint=hint
            )
    if outputs is not None and format == "onnx":
        message = "An ONNX file always has the same outputs."
    elif outputs == "one_logit" and (len(manifest.classes) > 2 or manifest.positive is None):
        message = "One logit takes a model of two classes, one of them positive."
    else:
        return
    raise InputError("invalid_export", message, field="outputs", hint="Leave `outputs` out.")


def output_classes(manifest: Manifest, outputs: Outputs | None) -> list[int]:
    """Each exported output's class. By default, as the team's network had them."""
    own = manifest.origin.outputs if manifest.origin else []
    if own and outputs in (None, "one_logit" if len(own) == 1 else "per_class"):
        return own
    if outputs == "one_logit" and manifest.positive is not None:
        return [manifest.positive]
    return list(range(len(manifest.classes)))


def metadata(manifest: Manifest, order: list[int], **further: Any) -> dict[str, str]:
    """Both formats hold only text, so each value is JSON."""
    classes, positive = manifest.classes, manifest.positive
    fields = {
        "label": manifest.label,
        "classes": classes if len(order) == 1 else [classes[index] for index in order],
        "outputs": [classes[index] for index in order],
        "positive": None if positive is None else classes[positive],
        "calibration": manifest.calibration,
        **further,
    }
    return {name: json.dumps(value) for name, value in fields.items()}
