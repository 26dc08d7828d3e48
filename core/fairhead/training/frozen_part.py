"""Cuts a backbone below its moving weights, so that what lies under them runs once."""

from dataclasses import dataclass
from operator import attrgetter

import torch
from torch import Tensor, fx, nn

from fairhead.backbones.base import Backbone


@dataclass(frozen=True)
class Cut:
    """Both parts share the backbone's own layers."""

    below: nn.Module
    above: nn.Module


class _Tracer(fx.Tracer):
    def is_leaf_module(self, module: nn.Module, name: str) -> bool:
        """Looks only into modules that hold both frozen and moving layers."""
        kinds = {parameter.requires_grad for parameter in module.parameters()}
        return len(kinds) < 2 or super().is_leaf_module(module, name)


def cut_below_moving(backbone: Backbone, sample: Tensor) -> Cut | None:
    """None unless frozen layers hand the rest exactly one tensor, with an entry for each row."""
    try:
        nodes = list(_Tracer().trace(backbone.eval()).nodes)
    except Exception:  # Tracing runs the network's own code, which may raise anything.
        return None
    moving = (index for index, node in enumerate(nodes) if True in _weights_of(backbone, node))
    # Back to a place where only one value crosses: the start of a residual block, say.
    for end in range(next(moving, len(nodes) - 1), 1, -1):
        earlier = set(nodes[:end])
        crossing = [node for node in nodes[:end] if not earlier.issuperset(node.users)]
        if len(crossing) == 1 and any(_weights_of(backbone, node) for node in earlier):
            below = _part(backbone, nodes[0], nodes[1:end], crossing[0])
            above = _part(backbone, crossing[0], nodes[end:-1], nodes[-1].all_input_nodes[0])
            with torch.no_grad():
                handed = below(sample)
            if isinstance(handed, Tensor) and handed.shape[:1] == sample.shape[:1]:
                return Cut(below, above)
    return None


def _weights_of(backbone: Backbone, node: fx.Node) -> list[bool]:
    """Whether each weight that the node uses moves."""
    if node.op not in ("call_module", "get_attr"):
        return []
    target = attrgetter(str(node.target))(backbone)
    weights = target.parameters() if isinstance(target, nn.Module) else [target]
    return [weight.requires_grad for weight in weights if isinstance(weight, nn.Parameter)]


def _part(backbone: Backbone, start: fx.Node, nodes: list[fx.Node], result: fx.Node) -> nn.Module:
    graph = fx.Graph()
    copies = {start: graph.placeholder("values")}
    for node in nodes:
        copies[node] = graph.node_copy(node, copies.__getitem__)
    graph.output(copies[result])
    return fx.GraphModule(backbone, graph)
