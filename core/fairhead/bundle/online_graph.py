"""The ONNX graph that online prediction runs: a backbone and its head. Loads without torch."""

from pathlib import Path

import numpy as np

from fairhead.backbones.base import Backbone
from fairhead.bundle.manifest import Manifest
from fairhead.common.isolated_calls import call_isolated
from fairhead.common.onnx_graph import BATCH, Graph
from fairhead.heads.linear import Head

GRAPH_NAME = "online-1.onnx"
"""The file is kept with its model. Raise the number with any change to its inputs or outputs."""


def export_graph(bundle: Path, target: Path) -> None:
    """Exports in a process of its own, so that the caller loads no model's library."""
    arguments = {"bundle": str(bundle), "target": str(target)}
    call_isolated("fairhead.bundle.model:export_online_graph", arguments)


def write_graph(manifest: Manifest, backbone: Backbone, head: Head, target: Path) -> None:
    """From a batch of the preprocessor's to the logits."""
    graph = Graph()
    features = backbone.add_to_graph(graph, manifest.preprocessor().add_batch_input(graph))
    weight, bias = head.weight.T.astype(np.float64), head.bias.astype(np.float64)
    logits = graph.node("Add", graph.node("MatMul", graph.cast(features, np.float64), weight), bias)
    graph.output("logits", logits, np.float64, [BATCH, len(manifest.classes)])
    graph.save(target, {})
