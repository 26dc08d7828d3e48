"""Fills in a spec's backbone, and finds the modality and the family that it belongs to."""

from collections.abc import Mapping, Sequence
from typing import Any

from fairhead.backbones.family import Family
from fairhead.backbones.settings import BackboneSpec
from fairhead.backbones.transformers.families import EXAMPLE
from fairhead.bundle.manifest import Manifest
from fairhead.common.errors import InputError, suggest
from fairhead.common.limits import DEFAULT_LIMITS, Limits
from fairhead.data.profile import DatasetKind
from fairhead.modalities.base import Feature, Modality
from fairhead.modalities.registry import check_name, default_modality, find_family
from fairhead.spec import JobSpec

_HINTS = {
    **dict.fromkeys(("new_task", "unseen"), "It goes with `model`."),
    "text_column": f"It goes with a table and a text model, such as {EXAMPLE!r}.",
}


def resolve_backbone(
    spec: BackboneSpec,
    kind: DatasetKind,
    stored: Manifest | None,
    limits: Limits = DEFAULT_LIMITS,
    rows: int = 0,
) -> tuple[BackboneSpec, Modality, Family]:
    """`stored` is the manifest of the spec's `model`. Refuses a backbone that does not fit."""
    given, default = spec.model_dump(exclude_none=True), default_modality(kind)
    if stored is not None:
        given |= _stored_settings(stored, given)
        given = stored.preprocessor().settings | given
    name = given.setdefault("name", default.default_backbone)
    modality, family = (stored.modality, stored.family) if stored else find_family(name, kind)
    if spec.name is not None and stored is None:
        check_name(name, family, "backbone.name")
    if modality.dataset_kind != kind:
        raise InputError(
            "backbone_mismatch",
            f"The backbone {name!r} takes {modality.noun}, not {default.noun}.",
            field="backbone.model" if stored else "backbone.name",
            hint=f"Leave the backbone out to get {default.default_backbone!r}.",
        )
    general = {"name", "model", "new_task", "unseen"} if stored else {"name"}
    # A stored booster is never trained further, so its training settings would be ignored.
    defaults = {} if stored and family.has_trees else family.defaults_for(rows, given)
    accepted = (defaults.keys() | general) - ({"revision"} if stored else set())
    for setting in sorted(given.keys() - accepted):
        raise InputError(
            "backbone_mismatch",
            f"The {'stored ' if stored else ''}backbone {name!r} has no setting {setting!r}.",
            field=f"backbone.{setting}",
            hint=_HINTS.get(setting, "Leave it out."),
        )
    settings = {**defaults, **given}
    if "epochs" not in given and "epochs" in settings and (stored or settings.get("pretrained")):
        settings["epochs"] = 0
    resolved = BackboneSpec(**settings)
    if stored is None:
        family.check(resolved, limits)
    return resolved, modality.reading(resolved.text_columns), family


def with_method_defaults(spec: JobSpec, family: Family) -> JobSpec:
    methods = [method.for_family(family) for method in spec.methods]
    if spec.compare is None:
        return spec.model_copy(update={"method": methods[0]})
    return spec.model_copy(update={"compare": spec.compare.model_copy(update={"methods": methods})})


def _stored_settings(manifest: Manifest, given: Mapping[str, Any]) -> dict[str, Any]:
    stored = manifest.backbone
    fixed = {"name": stored.name, "hidden": list(stored.hidden), "image_size": stored.image_size}
    settable = {"name", *manifest.family.defaults}
    settings = {setting: value for setting, value in fixed.items() if value and setting in settable}
    for setting, value in settings.items():
        if given.get(setting, value) != value:
            raise InputError(
                "backbone_mismatch",
                f"The stored model's {setting} is {value!r}.",
                field=f"backbone.{setting}",
                hint="Leave it out.",
            )
    return settings


def check_monotone(backbone: BackboneSpec, features: Sequence[Feature], class_count: int) -> None:
    numeric = [feature.name for feature in features if feature.kind == "numeric"]
    for column in backbone.monotone or {}:
        if class_count > 2:
            message, hint = "Only a score of two classes can be monotone.", "Leave `monotone` out."
        elif column not in numeric:
            message = f"{column!r} is not among the numeric columns that the model reads."
            hint = suggest(column, numeric) if numeric else "Leave `monotone` out."
        else:
            continue
        raise InputError("invalid_monotone", message, field="backbone.monotone", hint=hint)
