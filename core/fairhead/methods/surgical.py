from __future__ import annotations

from typing import TYPE_CHECKING, Literal, Self

from fairhead.backbones.architecture import BlockName
from fairhead.backbones.family import Family
from fairhead.common.errors import InputError, suggest
from fairhead.methods.base import MethodRequest
from fairhead.methods.grid import Epochs, FitRows, Grid
from fairhead.methods.networks import PenalisedNetwork

if TYPE_CHECKING:
    from fairhead.methods.context import Trial
    from fairhead.training.loop import RateScales
    from fairhead.training.network import Network


class Surgical(PenalisedNetwork):
    """One block of the pretrained network, on a balanced sample under the notion's penalty."""

    name: Literal["surgical"] = "surgical"
    block: BlockName | Literal["auto_rgn"] = "auto_rgn"
    """`auto_rgn` moves every block, each tensor at a rate that follows its relative gradient."""
    epochs: Grid[Epochs] = 5

    def for_family(self, family: Family) -> Self:
        return self if self.block == "last_layer" else super().for_family(family)

    def check(self, job: MethodRequest) -> None:
        super().check(job)
        if (blocks := job.family.blocks(job.backbone)) is not None:
            self._require_block([*blocks, "last_layer"])

    @property
    def fit_rows(self) -> FitRows:
        return "balanced"

    def start(self, trial: Trial) -> Network:
        from fairhead.backbones.network import NetworkBackbone
        from fairhead.methods.auto_rgn import tunable_parameters

        network = super().start(trial)
        blocks = NetworkBackbone.of(network.backbone).blocks()
        blocks["last_layer"] = list(network.last_layer.parameters())
        self._require_block(list(blocks))
        moving = tunable_parameters(network) if self.block == "auto_rgn" else blocks[self.block]
        network.move_only(moving)
        return network

    def rate_scales(self) -> RateScales | None:
        from fairhead.methods.auto_rgn import relative_gradient_norms

        return relative_gradient_norms if self.block == "auto_rgn" else None

    def _require_block(self, blocks: list[str]) -> None:
        if self.block not in (*blocks, "auto_rgn"):
            raise InputError(
                "unknown_block",
                f"This backbone has no {self.block}.",
                field="method.block",
                hint=suggest("", [*blocks, "auto_rgn"]),
            )
