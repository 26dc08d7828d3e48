"""Auto-RGN (Lee et al., 2022): a tensor learns as fast as its gradient is large for its size."""

from collections.abc import Callable

import torch
from torch import Tensor, nn

from fairhead.common.arrays import Ints
from fairhead.training.network import Network

PROBE_BATCHES = 5


def tunable_parameters(network: Network) -> list[nn.Parameter]:
    """All but those of normalisation layers, which timm defines in many classes of its own."""
    return [
        parameter
        for module in network.modules()
        if not any("Norm" in kind.__name__ for kind in type(module).__mro__)
        for parameter in module.parameters(recurse=False)
    ]


def relative_gradient_norms(
    network: Network, loss_on: Callable[[Ints], Tensor], batches: list[Ints]
) -> dict[Tensor, float]:
    moving = [weight for weight in network.parameters() if weight.requires_grad]
    gradient_norms = torch.zeros(len(moving), device=network.runtime.device)
    for batch in batches[:PROBE_BATCHES]:
        gradients = torch.autograd.grad(loss_on(batch), moving, materialize_grads=True)
        gradient_norms += torch.stack([gradient.norm() for gradient in gradients])
    weight_norms = torch.stack([weight.detach().norm() for weight in moving])
    # An all-zero tensor has no relative size. Counting it would stop every other one.
    ratios = (gradient_norms / weight_norms).where(weight_norms > 0, 0.0)
    if ratios.max() > 0:
        ratios /= ratios.max()
    return dict(zip(moving, ratios.tolist(), strict=True))
