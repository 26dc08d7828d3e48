"""A GPU for machines without one: tensors of the CPU, tagged, that refuse to mix with others."""

from contextlib import contextmanager, nullcontext
from unittest.mock import MagicMock

import pytest
import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves, tree_map

GPU, CPU = torch.device("cuda", 0), torch.device("cpu")
_MAY_MIX = {"copy_", "__set__", "view_as", "expand_as", "_has_compatible_shallow_copy_type"}


def _tensors(*values):
    return [leaf for leaf in tree_leaves(values) if isinstance(leaf, Tensor)]


def _is_tagged(tensor):
    # On the storage, so that views and `parameter.data = ...` carry the tag as they would a device.
    return tensor.layout == torch.strided and hasattr(tensor.untyped_storage(), "on_gpu")


def _tag(result):
    for tensor in _tensors(result):
        tensor.untyped_storage().on_gpu = True
    return result


class _Tagging(TorchFunctionMode):
    calls_on_gpu = 0

    def __torch_function__(self, func, types, args=(), kwargs=None):
        kwargs, name = kwargs or {}, getattr(func, "__name__", "")
        if name in ("_parse_to", "device"):
            return func(*args, **kwargs)
        tensors = _tensors(args, kwargs)
        on_gpu = any(map(_is_tagged, tensors))
        if name == "__get__" and on_gpu:
            return self._attribute(func, args[0])
        if name in ("to", "cpu", "cuda"):
            return self._move(name, *args, **kwargs)
        if name == "pin_memory":
            return args[0]
        if on_gpu and name in ("numpy", "__array__") and not kwargs.get("force"):
            raise TypeError("can't convert a cuda:0 tensor to numpy")
        if on_gpu and name not in _MAY_MIX:
            self._require_one_device(name, args, kwargs)
        if kwargs.get("device") is not None:
            on_gpu = torch.device(kwargs["device"]).type == "cuda"
            kwargs = kwargs | {"device": CPU} if on_gpu else kwargs
        result = func(*args, **kwargs)
        if not on_gpu or name == "copy_":
            return result.copy() if name == "numpy" and on_gpu else result
        self.calls_on_gpu += 1
        # A factory such as `as_tensor` may hand back the caller's own memory.
        given = {each.untyped_storage() for each in tensors if not _is_tagged(each)}
        is_given = lambda each: isinstance(each, Tensor) and each.untyped_storage() in given  # noqa: E731
        if any(map(is_given, tree_leaves(result))):
            result = tree_map(lambda each: each.clone() if is_given(each) else each, result)
        return result.copy() if name == "numpy" else _tag(result)

    def _attribute(self, getter, tensor):
        facts = {"device": GPU, "is_cuda": True, "is_cpu": False}
        name = getattr(getter.__self__, "__name__", "")
        return facts[name] if name in facts else _tag(getter(tensor))

    def _move(self, name, tensor, *args, copy=False, **kwargs):
        if name != "to":
            args = (name,)
        device, dtype, _, layout = torch._C._nn._parse_to(*args, **kwargs)
        like = _tensors(args)
        on_gpu = _is_tagged((like or [tensor])[0]) if like or not device else device.type == "cuda"
        moved = tensor.to(
            dtype=dtype,
            copy=copy or on_gpu != _is_tagged(tensor),
            memory_format=layout or torch.preserve_format,
        )
        return _tag(moved) if on_gpu else moved

    def _require_one_device(self, name, args, kwargs):
        """As on CUDA, a number may come from the host, and so may an index into a GPU's tensor."""
        if name in ("__getitem__", "__setitem__") and _is_tagged(args[0]):
            args = args[2:]
        if any(each.ndim and not _is_tagged(each) for each in _tensors(args, kwargs)):
            raise RuntimeError(f"{name} expected all tensors to be on the same device")


@contextmanager
def simulated_gpu():
    answers = {
        "device_count": 1,
        "get_device_name": "A simulated GPU",
        "get_device_capability": (9, 0),
        "mem_get_info": (2**30, 2**30),
        "get_rng_state": None,
        "set_rng_state": None,
        "device": nullcontext(),
        "stream": nullcontext(),
        "current_stream": MagicMock(),
        "Stream": MagicMock(),
        "CUDAGraph": None,
    }
    with pytest.MonkeyPatch.context() as patch, _Tagging() as mode:
        for name, answer in answers.items():
            patch.setattr(torch.cuda, name, lambda *_, answer=answer, **__: answer)
        patch.setattr(torch.cuda, "graph", MagicMock(side_effect=RuntimeError("it is simulated")))
        yield mode
