"""Chooses a device, and tries it: a GPU that torch can count is not always one that it can use."""

import logging
import warnings

import torch

from fairhead.common.errors import InputError, UnreachableError

logger = logging.getLogger(__name__)


def choose_device(name: str = "auto") -> tuple[torch.device, str | None]:
    """The device and, if `auto` has passed over a GPU, why."""
    if name == "cpu" or (name == "auto" and not torch.cuda.device_count()):
        return torch.device("cpu"), None
    if ("cuda:0" if name in ("auto", "cuda") else name) not in gpu_names():
        raise _no_such_device(name)
    device = torch.device("cuda" if name == "auto" else name)
    if not (fault := _fault_of(device)):
        return device, None
    if name == "auto":
        return torch.device("cpu"), f"{fault} Jobs run on the CPU."
    raise UnreachableError("device_unavailable", fault, hint="Use 'auto' or 'cpu' until it works.")


def pick_device(name: str = "auto") -> torch.device:
    device, notice = choose_device(name)
    if notice:
        logger.warning("%s", notice)
    return device


def gpu_names() -> list[str]:
    return [f"cuda:{number}" for number in range(torch.cuda.device_count())]


def why_no_gpu() -> str:
    if torch.version.cuda or torch.version.hip:
        return "No GPU is visible to this process."
    return f"torch {torch.__version__} was built for the CPU only."


def _no_such_device(name: str) -> InputError:
    cause = f"The GPUs are {', '.join(gpu_names())}." if gpu_names() else why_no_gpu()
    message = f"There is no device {name!r} here. {cause}"
    return InputError("device_unavailable", message, hint="Use 'auto' or 'cpu'.")


def _fault_of(device: torch.device) -> str | None:
    """Runs a kernel of torch's own and one of cuBLAS, and reads the result back."""
    # torch names a card that it has no kernels for in a warning, and not in the error.
    with warnings.catch_warnings(record=True) as remarks:
        try:
            ones = torch.ones(8, 8, device=device)
            (ones @ ones).sum().item()
            return None
        except (RuntimeError, torch.cuda.DeferredCudaCallError) as error:
            causes = [str(error).strip().partition("\n")[0], *(str(r.message) for r in remarks)]
    said = " ".join(f"{' '.join(cause.split()).rstrip('.')}." for cause in causes)
    build = f"torch {torch.__version__}, which was built for CUDA {torch.version.cuda}"
    return f"The GPU ({device}) cannot run {build}. {said}"
