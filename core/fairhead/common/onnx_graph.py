"""Builds an ONNX graph node by node."""

from collections.abc import Sequence
from importlib import import_module
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from fairhead.common.cache import writing
from fairhead.common.errors import InputError

OPSET = 18
ML_DOMAIN = "ai.onnx.ml"
OUTPUTS = ("prediction", "score", "class_scores", "probability")
INNER_PREFIX = "fairhead/"
BATCH = "batch"
_IR_VERSION = 10
_MOST_BYTES = 2**31 - 2**24


class Graph:
    """A value is known by its name. Anything else that is passed as one becomes a constant."""

    def __init__(self) -> None:
        self.proto = _onnx().helper.make_graph([], "fairhead", [], [])

    def input(self, name: str, dtype: DTypeLike, shape: Sequence[int | str]) -> str:
        self.proto.input.append(_onnx().helper.make_tensor_value_info(name, _type(dtype), shape))
        return name

    def output(self, name: str, value: str, dtype: DTypeLike, shape: Sequence[int | str]) -> None:
        self.proto.node.append(_onnx().helper.make_node("Identity", [value], [name]))
        self.proto.output.append(_onnx().helper.make_tensor_value_info(name, _type(dtype), shape))

    def node(self, operator: str, *inputs: Any, **attributes: Any) -> str:
        names = [value if isinstance(value, str) else self._constant(value) for value in inputs]
        result = f"{INNER_PREFIX}{operator}_{len(self.proto.node)}"
        self.proto.node.append(_onnx().helper.make_node(operator, names, [result], **attributes))
        return result

    def cast(self, value: str, dtype: DTypeLike) -> str:
        return self.node("Cast", value, to=_type(dtype))

    def include(self, other: Any, value: str) -> str:
        """Runs a graph of one input and one output on `value`."""
        other = _onnx().compose.add_prefix_graph(other, f"{INNER_PREFIX}backbone/", inplace=True)
        self.proto.node.append(_onnx().helper.make_node("Identity", [value], [other.input[0].name]))
        self.proto.node.extend(other.node)
        self.proto.initializer.extend(other.initializer)
        return str(other.output[0].name)

    def save(self, target: Path, metadata: dict[str, str]) -> None:
        opsets = [_onnx().helper.make_opsetid("", OPSET)]
        if any(node.domain == ML_DOMAIN for node in self.proto.node):
            has_trees = any(node.op_type == "TreeEnsemble" for node in self.proto.node)
            opsets.append(_onnx().helper.make_opsetid(ML_DOMAIN, 5 if has_trees else 2))
        check_size(sum(len(each.raw_data) for each in self.proto.initializer))
        model = _onnx().helper.make_model(
            self.proto,
            opset_imports=opsets,
            ir_version=_IR_VERSION,
            producer_name="fairhead",
            producer_version=version("fairhead"),
        )
        _onnx().helper.set_model_props(model, metadata)
        with writing(target) as draft:
            draft.write_bytes(model.SerializeToString())

    def _constant(self, value: Any) -> str:
        name = f"{INNER_PREFIX}constant_{len(self.proto.initializer)}"
        self.proto.initializer.append(as_tensor(np.asarray(value), name))
        return name


def as_tensor(values: NDArray[Any], name: str | None = None) -> Any:
    return _onnx().numpy_helper.from_array(values, name)


def check_size(weight_bytes: int) -> None:
    if weight_bytes > _MOST_BYTES:
        raise InputError(
            "export_unsupported",
            "The weights do not fit into one ONNX file, which holds 2 GB.",
            field="format",
            hint="Export the model in the format of its own library.",
        )


def _type(dtype: DTypeLike) -> int:
    return int(_onnx().helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))


def _onnx() -> Any:
    """It takes a second to import, and most processes that load this module build no graph."""
    return import_module("onnx")
