from dataclasses import replace
from pathlib import Path
from typing import Any, Self, cast

import timm
import torch
from timm.models import group_parameters
from torch import nn

from fairhead.backbones.architecture import Architecture, BlockName, Interpolation, name_blocks
from fairhead.backbones.base import Pretraining
from fairhead.backbones.settings import BackboneSpec
from fairhead.backbones.vision.base import ImageBackbone
from fairhead.backbones.vision.published import find_published
from fairhead.common.errors import InputError
from fairhead.common.limits import Limits
from fairhead.training.checkpoint import load_sections, save_sections
from fairhead.training.network import weights_of


class TimmBackbone(ImageBackbone):
    def __init__(self, architecture: Architecture, published: Path | None = None) -> None:
        """`published` is a safetensors file of pretrained weights to start from."""
        super().__init__(architecture)
        self.adopt(self._create(0, published))
        if published:
            self.scale_pixels(self.model.pretrained_cfg["mean"], self.model.pretrained_cfg["std"])

    @classmethod
    def expected_inputs(
        cls, settings: BackboneSpec, limits: Limits
    ) -> tuple[Architecture, dict[str, Any] | None]:
        """Published weights see images as timm prepares them, and at another size uncropped."""
        architecture, _ = super().expected_inputs(settings, limits)
        if not settings.pretrained or not (config := timm.get_pretrained_cfg(architecture.name)):
            return architecture, None
        resize: tuple[int, ...] = ()
        if settings.image_size == (size := max(config.input_size[1:])):
            # A few configs pad the image. Here it fills the square.
            side = max(size, int(size / config.crop_pct))
            resize = (side, side) if config.crop_mode == "squash" else (side,)
        interpolation = cast(Interpolation, config.interpolation)
        return replace(architecture, resize=resize, interpolation=interpolation), None

    @classmethod
    def initial(cls, job: Pretraining) -> Self:
        """Weights from the model hub are cached too, so that a later job does without it."""
        if not job.settings.pretrained:
            return super().initial(job)
        architecture, folder, trainer = job.architecture, job.pretrained_folder, job.trainer
        cached = trainer.cache.path("published.safetensors", replace(architecture, grey_range=None))
        if folder is None and cached.exists():
            backbone = super().initial(job)
            backbone.load_state_dict(load_sections(cached)[0]["network"])
            return backbone
        with trainer.runtime.seeded(job.seed):
            backbone = cls(architecture, find_published(architecture.name, folder)).eval()
        if folder is None:
            save_sections(cached, {"network": weights_of(backbone)}, [])
        return backbone

    def blocks(self) -> dict[BlockName, list[nn.Parameter]]:
        matcher = self.model.group_matcher(coarse=True)
        layers = group_parameters(self.model, matcher)
        return {
            name: [self.model.get_parameter(member) for layer in block for member in layer]
            for name, block in name_blocks([layers[depth] for depth in sorted(layers)]).items()
        }

    @torch.no_grad()
    def last_layers(self) -> dict[str, nn.Module]:
        with torch.random.fork_rng([]):
            whole = self._create(2).eval()
        added, dropped = whole.load_state_dict(self.model.state_dict(), strict=False)
        names = dict.fromkeys(key.rpartition(".")[0] for key in added)
        layers = {name: whole.get_submodule(name) for name in names}
        if dropped or not all(
            isinstance(layer, nn.Linear | nn.Conv2d) and layer.weight.numel() == 2 * self.width
            for layer in layers.values()
        ):
            return {}
        # What `num_classes=0` leaves out differs between timm's families, so it is tried.
        weight = torch.linspace(-1, 2, 2 * self.width).view(2, -1)
        for layer in layers.values():
            layer.weight.copy_(weight.view(layer.weight.shape))
            if layer.bias is not None:
                layer.bias.zero_()
        images = self.sample_inputs(1)
        features, logits = self(images).cpu(), whole(self.scaled(images).cpu())
        error = (features @ weight.T - logits).abs().max()
        return layers if error <= 1e-3 * features.abs().sum() else {}

    def _create(self, outputs: int, published: Path | None = None) -> Any:
        name, options = self.architecture.name, dict[str, Any](num_classes=outputs)
        if published:
            options["pretrained_cfg_overlay"] = {"file": str(published), "custom_load": False}
        try:
            # A name with `hf-hub:` or `local-dir:` would have timm fetch or read anything.
            if ":" in name or not timm.is_model(name):
                raise RuntimeError("it has no such architecture")
            config = timm.get_pretrained_cfg(name)
            if config and config.fixed_input_size:
                options["img_size"] = self.architecture.image_size
            return timm.create_model(name, published is not None, **options)
        except (AssertionError, RuntimeError) as error:
            raise InputError(
                "backbone_unavailable", f"timm cannot build {name!r}: {error}", field="backbone"
            ) from error
