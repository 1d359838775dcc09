"""A PyMC random variable made from a density and a simulator."""

from collections.abc import Sequence
from typing import Any, Protocol

import numba
import numpy as np
import pytensor.tensor as pt
from pymc.distributions.distribution import _support_point
from pymc.logprob.abstract import _logprob
from pytensor.link.numba.dispatch import basic as dispatch
from pytensor.link.numba.dispatch.random import numba_core_rv_funcify
from pytensor.tensor.random.op import RandomVariable

from .aliases import Address, Graph
from .distributions import SymmetricBetaVariable


class Law(Protocol):
    """A distribution over arrays shaped like its first argument, `template`.

    For outcomes the template is the observed array, which also says which cells are missing.
    """

    def log_density(self, value: Any, template: Any, *arguments: Any) -> Any:
        """The graph of the normalised log density."""

    def draw(self, rng: np.random.Generator, template: Any, *arguments: Any) -> np.ndarray:
        """One draw, from NumPy arrays."""


class _LawVariable(RandomVariable):
    """Unlike `pm.CustomDist` this is one class for all models, so it pickles and keeps no model alive."""

    __props__ = (*RandomVariable.__props__, "law")

    def __init__(self, law: Law, **options: Any) -> None:
        super().__init__(**options)
        self.law = law
        self._print_name = (self.name, rf"\operatorname{{{self.name}}}")

    def rng_fn(self, rng: np.random.Generator, *arguments: Any) -> np.ndarray:
        *values, size = arguments
        if size is not None and len(size):
            raise NotImplementedError(f"{self.name} draws one array at a time.")
        return np.asarray(self.law.draw(rng, *values), self.dtype, order="C")


@_logprob.register(_LawVariable)
def _log_density(
    op: _LawVariable, values: Sequence[Any], rng: Graph, size: Graph, *arguments: Any, **_: Any
) -> Graph:
    return op.law.log_density(values[0], *arguments)


@_support_point.register(_LawVariable)
def _template(
    op: _LawVariable, variable: Graph, rng: Graph, size: Graph, template: Graph, *arguments: Graph
) -> Graph:
    return template


@numba_core_rv_funcify.register(_LawVariable)
def _compile_draw(op: _LawVariable, node: Any) -> tuple[Any, None]:
    result_type = numba.types.Array(numba.from_dtype(np.dtype(op.dtype)), node.outputs[1].ndim, "C")

    def draw(seed: int, arguments: Sequence[np.ndarray]) -> np.ndarray:
        return op.rng_fn(np.random.default_rng(seed), *map(np.asarray, arguments), None)

    @dispatch.numba_njit
    def draw_in_python(rng: Any, *arguments: Address) -> Any:
        seed = rng.integers(0, 2**62)
        with numba.objmode(result=result_type):
            result = draw(seed, arguments)
        return result  # noqa: RET504  (object mode hands over a name)

    return draw_in_python, None


@numba_core_rv_funcify.register(SymmetricBetaVariable)
def _compile_correlation(op: SymmetricBetaVariable, node: Any) -> Any:
    return dispatch.numba_njit(lambda rng, eta: 2 * rng.beta(eta, eta) - 1)


def random_variable(law: Law, template: Any, *arguments: Any) -> Graph:
    """An unregistered random variable that follows a law."""
    inputs = [pt.as_tensor(value) for value in (template, *arguments)]
    shapes = [f"({','.join(f'd{n}_{axis}' for axis in range(value.ndim))})" for n, value in enumerate(inputs)]
    signature = f"{','.join(shapes)}->{shapes[0]}"
    op = _LawVariable(law, name=type(law).__name__, signature=signature, dtype=inputs[0].dtype)
    return op(*inputs, rng=pt.random.shared_rng(seed=None), return_next_rng=True)[1]
