"""A `ResizeAndCrop` as ONNX nodes, for images of any size.

ONNX's own Resize differs from Pillow's by a grey level here and there, which moves scores. So each
axis is multiplied by a matrix of Pillow's weights, and rounded as Pillow's integers are.
"""

import math
from collections.abc import Callable

import numpy as np

from fairhead.backbones.vision.resizing import ResizeAndCrop
from fairhead.common.onnx_graph import BATCH, Graph

_UNIT = float(2**22)
"""Pillow's weights are whole multiples of its inverse."""


def add_input(graph: Graph, resizing: ResizeAndCrop) -> str:
    """With a grey range, the graph takes the files' own values and does what `to_levels` does."""
    shape: list[int | str] = [BATCH, "height", "width", 3]
    if resizing.grey_range is None:
        return graph.input("image", np.uint8, shape)
    black, white = map(float, resizing.grey_range)
    values = graph.cast(graph.input("image", np.float32, shape), np.float64)
    levels = graph.node("Mul", graph.node("Sub", values, black), 256 / (white - black))
    return graph.cast(graph.node("Floor", graph.node("Clip", levels, 0.0, 255.0)), np.uint8)


def add_resizing(graph: Graph, images: str, resizing: ResizeAndCrop) -> str:
    """From uint8 [image, y, x, RGB] to the same, `resizing.size` on each side."""
    node = graph.node
    shape = graph.cast(node("Shape", images), np.float64)
    height, width = (node("Gather", shape, axis) for axis in (1, 2))
    if len(resizing.sides) == 2:
        new_height, new_width = (node("Identity", float(side)) for side in resizing.sides)
    else:
        shorter, wanted = node("Min", height, width), float(resizing.sides[0])
        new_height, new_width = (
            node("Floor", node("Div", node("Mul", side, wanted), shorter))
            for side in (height, width)
        )
    pixels = graph.cast(node("Transpose", images, perm=[0, 3, 1, 2]), np.float64)
    across = _weights(graph, width, new_width, resizing)
    down = node("Transpose", _weights(graph, height, new_height, resizing))

    def mix(left: str, right: str) -> str:
        return node(
            "Clip", node("Floor", node("Add", node("MatMul", left, right), 0.5)), 0.0, 255.0
        )

    # Both round after each axis. Pillow takes the height first if that shrinks by far more.
    cropped = mix(down, mix(pixels, across))
    if not resizing.on_tensors:
        narrowing = node("Max", node("Mul", node("Sub", width, new_width), 2.0), 0.0)
        height_first = node("Greater", node("Sub", height, new_height), narrowing)
        cropped = node("Where", height_first, mix(mix(down, pixels), across), cropped)
    return node("Transpose", graph.cast(cropped, np.uint8), perm=[0, 2, 3, 1])


def _weights(graph: Graph, old: str, new: str, resizing: ResizeAndCrop) -> str:
    """[pixel of the image, pixel of the crop] along one axis."""
    node = graph.node
    scale = node("Div", old, new)
    margin = node("Div", node("Sub", new, float(resizing.size)), 2.0)
    start = node("Floor" if resizing.on_tensors else "Round", margin)
    kept = graph.cast(node("Add", np.arange(resizing.size, dtype=np.float64), start), np.int64)
    sources = node("Unsqueeze", node("Range", 0.0, old, 1.0), [1])
    if resizing.interpolation == "nearest":
        # Pillow finds the centres by adding up steps, and the rounding errors decide ties.
        steps = node("Min", node("Range", 0.5, new, 1.0), 1.0)
        centres = node("CumSum", node("Mul", steps, scale), 0)
        nearest = node("Floor", node("Gather", centres, kept))
        return graph.cast(node("Equal", sources, nearest), np.float64)
    centres = node("Mul", node("Range", 0.5, new, 1.0), scale)
    offsets = node("Add", node("Sub", sources, centres), 0.5)
    distances = node("Abs", node("Div", offsets, node("Max", scale, 1.0)))
    weights = _FILTERS[resizing.interpolation](graph, distances)
    weights = node("Div", weights, node("ReduceSum", weights, [0]))
    unit = _finest_unit(graph, weights) if resizing.on_tensors else node("Identity", _UNIT)
    weights = node("Gather", weights, kept, axis=1)
    return node("Div", node("Round", node("Mul", weights, unit)), unit)


def _finest_unit(graph: Graph, weights: str) -> str:
    """torch scales its weights by the largest power of two that leaves them 16-bit integers."""
    room = graph.node("Div", 2**15 - 0.5, graph.node("ReduceMax", weights, keepdims=0))
    bits = graph.node("Floor", graph.node("Div", graph.node("Log", room), math.log(2)))
    return graph.node("Min", graph.node("Pow", 2.0, bits), _UNIT)


def _triangle(graph: Graph, distances: str) -> str:
    return graph.node("Max", graph.node("Sub", 1.0, distances), 0.0)


def _cubic(graph: Graph, distances: str) -> str:
    """Keys' kernel with a = -0.5."""

    def polynomial(*coefficients: float) -> str:
        value = graph.node("Identity", coefficients[0])
        for coefficient in coefficients[1:]:
            value = graph.node("Add", graph.node("Mul", value, distances), coefficient)
        return value

    outer = _within(graph, distances, 2.0, polynomial(-0.5, 2.5, -4.0, 2.0))
    inner = polynomial(1.5, -2.5, 0.0, 1.0)
    return graph.node("Where", graph.node("Less", distances, 1.0), inner, outer)


def _lanczos(graph: Graph, distances: str) -> str:
    def sinc(stretch: float) -> str:
        angles = graph.node("Max", graph.node("Mul", distances, math.pi / stretch), 1e-20)
        return graph.node("Div", graph.node("Sin", angles), angles)

    return _within(graph, distances, 3.0, graph.node("Mul", sinc(1), sinc(3)))


def _within(graph: Graph, distances: str, support: float, weights: str) -> str:
    return graph.node("Where", graph.node("Less", distances, support), weights, 0.0)


_FILTERS: dict[str, Callable[[Graph, str], str]] = {
    "bilinear": _triangle,
    "bicubic": _cubic,
    "lanczos": _lanczos,
}
