"""Where tensors live, and in which precision large products run."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from dataclasses import dataclass
from typing import Any, Literal

import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.overrides import TorchFunctionMode

Precision = Literal["float32", "bfloat16"]
Batch = NDArray[Any] | Tensor


@dataclass(frozen=True)
class Runtime:
    device: torch.device
    precision: Precision = "float32"
    """Of training. Features, and so all that a report counts, are always computed in float32."""

    @property
    def exact(self) -> "Runtime":
        """The same device in float32, as a downloaded model runs."""
        return Runtime(self.device)

    @property
    def dtype(self) -> torch.dtype:
        return torch.bfloat16 if self.precision == "bfloat16" else torch.float32

    @property
    def is_gpu(self) -> bool:
        return self.device.type == "cuda"

    def tensor(self, array: Batch, dtype: torch.dtype | None = None) -> Tensor:
        if isinstance(array, Tensor):
            return array.to(self.device, dtype)
        on_host = torch.tensor(array, dtype=dtype)
        # From pinned memory the copy joins the GPU's queue, and the host goes on.
        return (on_host.pin_memory() if self.is_gpu else on_host).to(self.device, non_blocking=True)

    @contextmanager
    def numerics(self) -> Iterator[None]:
        """Makes cuDNN repeatable, and float32 exact even if the caller has allowed TF32."""
        backends: Any = torch.backends
        cuda, cudnn, mkldnn = backends.cuda, backends.cudnn, backends.mkldnn
        # Not `cudnn.flags`, which raises once a host program has set any `fp32_precision`.
        kernels = cuda.matmul, cudnn.conv, cudnn.rnn, mkldnn.matmul, mkldnn.conv
        wanted: list[tuple[object, str, object]] = [(k, "fp32_precision", "ieee") for k in kernels]
        wanted += [(cudnn, "deterministic", True), (cudnn, "benchmark", False)]
        with ExitStack() as restoring:
            for owner, name, value in wanted:
                restoring.callback(setattr, owner, name, getattr(owner, name))
                setattr(owner, name, value)
            yield

    def autocast(self) -> torch.autocast:
        reduced = self.precision == "bfloat16"
        return torch.autocast(self.device.type, torch.bfloat16, enabled=reduced)

    @contextmanager
    def seeded(self, seed: int) -> Iterator[None]:
        """Seeds torch's global generators, and leaves them to the caller as they were."""
        with torch.random.fork_rng([self.device] if self.device.type == "cuda" else []):
            torch.manual_seed(seed)
            yield


def fastest_precision(device: torch.device) -> Precision:
    if device.type == "cuda":
        # `is_bf16_supported` takes no device, and asks the current one.
        native = torch.cuda.get_device_capability(device)[0] >= 8
    else:
        capabilities = torch.cpu.get_capabilities()
        native = any(capabilities.get(name) for name in ("avx512_bf16", "amx_bf16", "bf16"))
    return "bfloat16" if native else "float32"


class _NarrowMapsInFloat32(TorchFunctionMode):
    """Runs convolutions on very narrow feature maps in float32.

    It is a mode and not a hook, because many of timm's layers call `conv2d` directly.
    """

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


def sound_gradients(runtime: Runtime) -> AbstractContextManager[object]:
    """Keeps a forward pass off the kernels whose gradients are wrong, or differ between runs."""
    if not torch.is_grad_enabled():
        return nullcontext()
    if runtime.is_gpu:
        # The fused attention kernels add up their gradients in no fixed order.
        return sdpa_kernel(SDPBackend.MATH)
    return _NarrowMapsInFloat32() if runtime.precision == "bfloat16" else nullcontext()
