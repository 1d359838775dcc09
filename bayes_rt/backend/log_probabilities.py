"""What tables of log probabilities need: to stay finite, and their grid to stay out of the gradient."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pytensor import scalar
from pytensor.graph.basic import Apply
from pytensor.graph.op import Op
from pytensor.graph.rewriting.basic import dfs_rewriter, node_rewriter
from pytensor.graph.rewriting.utils import rewrite_graph
from pytensor.link.numba.dispatch import basic as dispatch
from pytensor.tensor.elemwise import Elemwise

from .aliases import Graph, Node


class WithoutGradient(Op):
    """Like `disconnected_grad`, which the rewrites before differentiation remove."""

    __props__ = ()

    def make_node(self, value: Graph) -> Node:
        return Apply(self, [value], [value.type()])

    def perform(self, node: Node, inputs: Sequence[np.ndarray], outputs: Any) -> None:
        outputs[0][0] = np.array(inputs[0])

    def connection_pattern(self, node: Any) -> list[list[bool]]:
        return [[False]]


@dispatch.register_funcify_default_op_cache_key(WithoutGradient)
def _compile_copy(op: WithoutGradient, node: Any, **_: Any) -> Any:
    return dispatch.numba_njit(lambda value: value.copy())


without_gradient = WithoutGradient()

# The smallest argument of each logarithm. The square of the first is still a number.
_FLOORS = {scalar.Log: 1e-150, scalar.Log1p: np.nextafter(-1.0, 0.0)}


@node_rewriter([Elemwise])
def _floor_logarithm(graph: Any, node: Node) -> list[pt.TensorVariable] | None:
    floor = _FLOORS.get(type(node.op.scalar_op))
    if floor is None or getattr(node.inputs[0].tag, "floored", False):
        return None
    argument = pt.maximum(node.inputs[0], floor)
    argument.tag.floored = True
    return [node.op(argument)]


def stabilised(graphs: Sequence[pt.TensorVariable]) -> list[pt.TensorVariable]:
    """Log probabilities that stay finite, as do their gradients, where a probability rounds to 0."""
    stable = rewrite_graph(list(graphs), include=("canonicalize", "stabilize"))
    return list(rewrite_graph(stable, include=(), custom_rewrite=dfs_rewriter(_floor_logarithm)))
