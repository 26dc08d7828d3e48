"""What a family of models declares, so that a spec can be checked without loading torch."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any

from fairhead.backbones.architecture import BlockName, name_blocks
from fairhead.backbones.settings import BackboneSpec
from fairhead.common.limits import Limits

if TYPE_CHECKING:
    from fairhead.backbones.base import Backbone

NETWORK_FORMATS = {"onnx": "onnx", "safetensors": "safetensors"}
TRAINING_DEFAULTS = {"patience": 3, "learning_rate": 1e-3, "balanced": False}


@dataclass(frozen=True)
class Family:
    name: str
    """The backbone's name or, if it is empty or ends in `/`, how its members' names begin."""
    backbone: str
    """Its `Backbone` class, as `module:name`."""
    defaults: Mapping[str, Any]
    """Every setting that the family accepts."""
    has_gradients: bool = True
    """Whether a method can train the layers under the head."""
    has_numeric_inputs: bool = False
    """Whether its inputs are quantities, so that a distance between two rows has a meaning."""
    is_large: bool = False
    """Whether it takes most of a job's time. It then trains in bfloat16 where that is faster."""
    takes_uploads: bool = False
    """Whether a team's own model can be of this family."""
    gives_reasons: bool = False
    """Whether its backbone can `explain` a row's score by its inputs."""
    has_trees: bool = False
    """Whether it takes numbers unscaled and categories as codes, and its features are margins."""
    formats: Mapping[str, str] = field(default_factory=NETWORK_FORMATS.copy)
    """The formats that it exports to, each with the ending of its file."""
    packages: tuple[str, ...] = ()
    """Further ones whose versions a report records."""
    method_defaults: Mapping[str, Any] = field(default_factory=dict)
    """For the methods that train the network, where their own defaults would wreck it."""

    def load(self) -> type["Backbone"]:
        backbone: type[Backbone] = resolve_name(self.backbone)
        return backbone

    @property
    def is_one_model(self) -> bool:
        return self.name[-1:] not in ("", "/")

    def covers(self, name: str) -> bool:
        return name == self.name if self.is_one_model else name.startswith(self.name)

    def members(self, like: str) -> Sequence[str]:
        """The valid names among which `like` would be."""
        return [self.name]

    def defaults_for(self, rows: int, given: Mapping[str, Any]) -> Mapping[str, Any]:
        """For a job with so many rows, whose spec has the `given` settings."""
        return self.defaults

    def check(self, settings: BackboneSpec, limits: Limits) -> None:
        """Raises `InputError` if a new backbone with these resolved settings cannot be made."""

    def blocks(self, settings: BackboneSpec) -> list[BlockName] | None:
        """Those of surgical tuning, or None if only the built network can tell."""
        return None if self.is_large else list(name_blocks(settings.hidden or []))


LINEAR = Family(
    "none", "fairhead.backbones.mlp:Mlp", {}, has_numeric_inputs=True, gives_reasons=True
)
MLP = Family(
    "mlp",
    "fairhead.backbones.mlp:Mlp",
    {**TRAINING_DEFAULTS, "hidden": [128, 64], "epochs": 30, "batch_size": 256},
    has_numeric_inputs=True,
    gives_reasons=True,
)
