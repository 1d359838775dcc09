"""What PyMC knows about a distribution but does not publish, and two things that it lacks."""

import math
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.continuous import SkewNormalRV
from pymc.distributions.distribution import support_point
from pymc.distributions.transforms import _default_transform
from pymc.logprob.abstract import _logcdf
from pytensor.graph.replace import graph_replace
from pytensor.graph.traversal import ancestors
from pytensor.tensor.random.op import RNGConsumerOp

from .aliases import Graph
from .named_axes import has_named_axes, lowered_node


def _plain(rv: Graph) -> tuple[list[Any], Any, Any]:
    """For a variable with named axes: new inputs, its plain value from these, and the draw within that."""
    inputs, outputs = lowered_node(rv.owner)
    parts = (part for part in ancestors([outputs[rv.index]]) if part.owner)
    return inputs, outputs[rv.index], next(part for part in parts if isinstance(part.owner.op, RNGConsumerOp))


def typical_value(rv: Graph) -> Graph:
    """The graph of a value in the middle of a distribution."""
    if not has_named_axes(rv):
        return support_point(rv)
    inputs, value, drawn = _plain(rv)
    typical = graph_replace(value.copy(), {drawn: support_point(drawn)})
    return graph_replace(typical, dict(zip(inputs, rv.owner.inputs, strict=True)), strict=False)


def default_transform(rv: Graph) -> Any:
    drawn = _plain(rv)[2] if has_named_axes(rv) else rv
    return _default_transform(drawn.owner.op, drawn)


def is_library_distribution(rv: Graph) -> bool:
    op = rv.owner.op
    return type(op).__module__.startswith(("pytensor.", "pymc.")) and "Custom" not in str(op)


class SymmetricBetaVariable(pt.random.op.RandomVariable):
    name, signature, dtype = "symmetric_beta", "()->()", "float64"
    _print_name = ("LKJ", r"\operatorname{LKJ}")

    @classmethod
    def rng_fn(cls, rng: np.random.Generator, eta: np.ndarray, size: Any) -> np.ndarray:
        return np.asarray(2 * rng.beta(eta, eta, size) - 1)


class SymmetricBeta(pm.distributions.continuous.BoundedContinuous):
    """The density (1 - r^2)^(eta - 1) on (-1, 1), normalised: LKJ for one correlation."""

    rv_op = SymmetricBetaVariable()
    bound_args_indices = (None, None)

    @classmethod
    def dist(cls, eta: Graph, **shape: Any) -> Graph:
        return super().dist([pt.as_tensor(eta)], **shape)

    def support_point(rv: Graph, size: Graph, eta: Graph) -> Graph:
        return pt.zeros_like(rv)

    def logp(value: Graph, eta: Graph) -> Graph:
        constant = pt.gammaln(eta + 0.5) - pt.gammaln(eta) - 0.5 * math.log(math.pi)
        density = pt.switch(abs(value) < 1, (eta - 1) * pt.log1p(-(value**2)) + constant, -np.inf)
        return pm.distributions.dist_math.check_parameters(density, eta > 0, msg="eta > 0")


@_default_transform.register(SymmetricBetaVariable)
def _correlation_transform(op: Any, variable: Graph) -> Any:
    return pm.distributions.transforms.Interval(-1.0, 1.0)


@_logcdf.register(SkewNormalRV)
def _skew_normal_logcdf(
    op: Any, value: Graph, rng: Graph, size: Graph, mu: Graph, sigma: Graph, alpha: Graph, **_: Any
) -> Graph:
    """`pm.Truncated` needs it."""
    z = (value - mu) / sigma
    return pt.log(pt.clip(0.5 * pt.erfc(-z / 2**0.5) - 2 * pt.owens_t(z, alpha), 0, 1))
