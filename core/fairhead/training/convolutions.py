"""A way round a fault in the CPU's bfloat16 convolutions.

Where a map is narrower than the stride, oneDNN (as of torch 2.14) returns garbage for the gradient
of the weights: sometimes NaN, sometimes plausible. A ResNet meets this at 16 pixels.
"""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

from fairhead.runtime import Runtime


class _NarrowMapsInFloat32(TorchFunctionMode):
    """A mode and not a hook, as many of timm's layers call `conv2d` themselves."""

    def __torch_function__(
        self,
        func: Callable[..., Any],
        types: object,
        args: tuple[Any, ...] = (),
        kwargs: dict[str, Any] | None = None,
    ) -> Any:
        kwargs = kwargs or {}
        if func is not torch.conv2d or not _is_narrow(*args, **kwargs):
            return func(*args, **kwargs)
        exact: list[Any] = [each.float() if isinstance(each, Tensor) else each for each in args]
        with torch.autocast("cpu", enabled=False):
            return func(*exact, **kwargs)


def _is_narrow(
    maps: Tensor, weight: Tensor, bias: Any = None, stride: Any = 1, *_: Any, **__: Any
) -> bool:
    return min(maps.shape[-2:]) < (stride if isinstance(stride, int) else max(stride))


def sound_convolutions(runtime: Runtime) -> AbstractContextManager[object]:
    is_at_risk = runtime.precision == "bfloat16" and not runtime.is_gpu and torch.is_grad_enabled()
    return _NarrowMapsInFloat32() if is_at_risk else nullcontext()
