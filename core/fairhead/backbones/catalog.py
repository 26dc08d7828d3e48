"""The backbones that a spec can name, and their defaults. Loads without torch."""

import re
from collections.abc import Mapping
from functools import cache
from importlib.metadata import distribution
from pathlib import Path
from typing import Any

from fairhead.backbones.architecture import DataKind
from fairhead.backbones.families import FAMILIES, TIMM, family_of
from fairhead.bundle.manifest import read_manifest
from fairhead.errors import InputError, suggest
from fairhead.spec.backbone import BackboneSpec

DEFAULT_NAMES: dict[DataKind, str] = {"table": "mlp", "images": "resnet18"}


def resolve_backbone(
    spec: BackboneSpec, kind: DataKind, models: Mapping[str, Path]
) -> BackboneSpec:
    """Fills in the defaults for this kind of data, and refuses a backbone that does not fit it."""
    given = spec.model_dump(exclude_none=True)
    if spec.model is not None:
        given |= _stored_settings(spec.model, given, models)
    name = given.setdefault("name", DEFAULT_NAMES[kind])
    family = family_of(name)
    if family is TIMM and name.partition(".")[0] not in timm_names():
        hint = suggest(name, [*FAMILIES, *timm_names()], most=len(FAMILIES))
        raise InputError(
            "unknown_backbone", f"No backbone is named {name!r}.", field="backbone.name", hint=hint
        )
    if family.kind != kind:
        raise InputError(
            "backbone_mismatch",
            f"The backbone {name!r} takes {_PHRASES[family.kind]}, not {_PHRASES[kind]}.",
            field="backbone.model" if spec.model else "backbone.name",
            hint=f"Leave the backbone out to get {DEFAULT_NAMES[kind]!r}.",
        )
    for setting in sorted(given.keys() - family.defaults.keys() - {"name", "model"}):
        raise InputError(
            "backbone_mismatch",
            f"The backbone {name!r} has no setting {setting!r}.",
            field=f"backbone.{setting}",
            hint="Leave it out.",
        )
    settings = {**family.defaults, **given}
    if "epochs" not in given and "epochs" in settings and _starts_trained(settings):
        settings["epochs"] = 0
    return BackboneSpec(**settings)


_PHRASES: dict[DataKind, str] = {"table": "a table", "images": "images"}


def _starts_trained(settings: Mapping[str, Any]) -> bool:
    return bool(settings.get("pretrained") or settings.get("model"))


def _stored_settings(
    model: str, given: Mapping[str, Any], models: Mapping[str, Path]
) -> dict[str, Any]:
    if model not in models:
        raise InputError("unknown_model", f"There is no model {model!r}.", field="backbone.model")
    stored = read_manifest(models[model]).backbone
    settings: dict[str, Any] = {"name": stored.name}
    if stored.hidden:
        settings["hidden"] = list(stored.hidden)
    if stored.image_size:
        settings["image_size"] = stored.image_size
    for setting, value in settings.items():
        if given.get(setting, value) != value:
            raise InputError(
                "backbone_mismatch",
                f"The stored model's {setting} is {value!r}.",
                field=f"backbone.{setting}",
                hint="Leave it out.",
            )
    return settings


@cache
def timm_names() -> frozenset[str]:
    """The installed timm's architectures, read off its source: importing it would load torch."""
    folder = Path(str(distribution("timm").locate_file("timm/models")))
    registered = re.compile(rb"^@register_model\s+def (\w+)", re.MULTILINE)
    sources = (path.read_bytes() for path in folder.glob("*.py"))
    return frozenset(name.decode() for source in sources for name in registered.findall(source))
