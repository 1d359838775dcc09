"""Graphs with named axes, as `pymc.dims` makes them, in terms of plain tensors."""

from collections.abc import Sequence
from typing import Any

from pytensor.compile.ops import ViewOp
from pytensor.graph.rewriting.basic import in2out, node_rewriter
from pytensor.graph.rewriting.utils import rewrite_graph

from .aliases import Graph, Node

# PyTensor's package for these is loaded only by models that use it.
_PACKAGE = "pytensor.xtensor"


def has_named_axes(variable: Graph) -> bool:
    return hasattr(variable.type, "dims")


def needs_lowering(op: Any) -> bool:
    """Whether an operation has no implementation but as other operations."""
    return any(kind.__module__.startswith(_PACKAGE) and kind.__name__ == "XOp" for kind in type(op).__mro__)


def like(variable: Graph, plain: Graph) -> Graph:
    """A plain tensor, with the names of a variable's axes if that has any."""
    if not has_named_axes(variable):
        return plain
    from pytensor.xtensor.basic import xtensor_from_tensor

    return xtensor_from_tensor(plain, variable.type.dims)


@node_rewriter([ViewOp])
def _without_view(graph: Any, node: Node) -> list[Graph]:
    """A Deterministic is a view, which would keep a pair of conversions from cancelling."""
    return list(node.inputs)


def lowered(graphs: Sequence[Graph]) -> list[Graph]:
    """Plain tensors for some graphs, whose nodes are changed in place."""
    plain = [graph.values if has_named_axes(graph) else graph for graph in graphs]
    plain = rewrite_graph(plain, include=(), custom_rewrite=in2out(_without_view), clone=False)
    return list(rewrite_graph(plain, include=("lower_xtensor",), clone=False))


def lowered_node(node: Node) -> tuple[list[Any], list[Any]]:
    """New inputs for a node, and its outputs from these by plain operations."""
    inputs = [variable.type() for variable in node.inputs]
    return inputs, lowered(node.clone_with_new_inputs(inputs).outputs)
