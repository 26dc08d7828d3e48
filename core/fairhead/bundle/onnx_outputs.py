"""Ends an ONNX graph in the outputs of `Model.predict`."""

import numpy as np

from fairhead.bundle.manifest import Manifest
from fairhead.common.onnx_graph import BATCH, Graph
from fairhead.heads.linear import Head
from fairhead.metrics.calibration import Calibration


def add_head(graph: Graph, features: str, head: Head, manifest: Manifest) -> None:
    """What `Head.logits` and `Predictions.from_logits` do, in float64 as they do it."""
    weight, bias = head.weight.T.astype(np.float64), head.bias.astype(np.float64)
    logits = graph.node("Add", graph.node("MatMul", graph.cast(features, np.float64), weight), bias)
    scores, count = graph.node("Softmax", logits, axis=1), len(manifest.classes)
    classes = np.array(manifest.classes)
    classes = classes.astype(object) if classes.dtype.kind == "U" else classes
    chosen = graph.node("ArgMax", logits, axis=1, keepdims=0)
    graph.output("prediction", graph.node("Gather", classes, chosen), classes.dtype, [BATCH])

    def output(name: str, value: str, *further_axes: int) -> None:
        graph.output(name, graph.cast(value, np.float32), np.float32, [BATCH, *further_axes])

    positive = manifest.positive if count == 2 else None
    if positive is None:
        output("score", graph.node("ReduceMax", scores, [1], keepdims=0))
    else:
        output("score", graph.node("Gather", scores, positive, axis=1))
    output("class_scores", scores, count)
    if positive is not None and manifest.calibration:
        calibration = Calibration.from_json(manifest.calibration)
        ours, theirs = (graph.node("Gather", logits, i, axis=1) for i in (positive, 1 - positive))
        scaled = graph.node("Mul", graph.node("Sub", ours, theirs), calibration.slope)
        output(
            "probability", graph.node("Sigmoid", graph.node("Add", scaled, calibration.intercept))
        )
