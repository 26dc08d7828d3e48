"""The names that timm and torchvision know, read off their source: importing either loads torch."""

import re
from functools import cache
from importlib.metadata import distribution
from pathlib import Path

from fairhead.backbones.families import FAMILIES, TORCHVISION, TORCHVISION_PREFIX, family_of
from fairhead.common.errors import InputError, suggest

_TAG = r"[\w.-]+"


def check_name(name: str, field: str) -> None:
    """Also keeps out timm's `hf-hub:` and `local-dir:`, which would fetch or read anything."""
    if name in FAMILIES:
        return
    architecture, _, tag = name.partition(".")
    if family_of(name) is TORCHVISION:
        wanted, known = name.removeprefix(TORCHVISION_PREFIX), sorted(torchvision_names())
    elif tag and architecture in timm_names():
        tagged = sorted(n for n in timm_weight_names() if n.startswith(f"{architecture}."))
        # A few architectures compute their tags, which only timm itself can then check.
        if not tagged and re.fullmatch(_TAG, tag):
            return
        wanted, known = name, [*tagged, architecture]
    else:
        wanted, known = name, [*FAMILIES, *sorted(timm_names())]
    if wanted not in known:
        hint = suggest(wanted, known, most=5)
        raise InputError(
            "unknown_backbone", f"No backbone is named {name!r}.", field=field, hint=hint
        )


@cache
def timm_names() -> frozenset[str]:
    return _find("timm", rb"^@register_model\s+def (\w+)")


@cache
def timm_weight_names() -> frozenset[str]:
    """Architectures, alone and with each tag of their published weights."""
    tagged = _find("timm", rb"""^ +['"](\w+\.[\w.-]+)\*?['"] *:""")
    return timm_names() | {name for name in tagged if name.partition(".")[0] in timm_names()}


@cache
def torchvision_names() -> frozenset[str]:
    """Its image classifiers. Models of other kinds lie in folders further down."""
    return _find("torchvision", rb"^@register_model\(\)\n(?:[@ )].*\n)*def (\w+)")


def _find(package: str, pattern: bytes) -> frozenset[str]:
    folder = Path(str(distribution(package).locate_file(f"{package}/models")))
    sources = (path.read_bytes() for path in folder.glob("*.py"))
    expression = re.compile(pattern, re.MULTILINE)
    return frozenset(name.decode() for source in sources for name in expression.findall(source))
