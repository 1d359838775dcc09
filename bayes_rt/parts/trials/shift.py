"""The shift of a time that every trial must exceed."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
from pymc.logprob.transforms import Transform

from ...backend.aliases import Graph
from ...backend.random_variables import random_variable
from ...priors import Prior, PriorTable
from ..variables import POSITIVE, parameter


class _BelowTimes(Transform):
    """Onto the shifts that the data allow. The likelihood is 0 for all others, so the prior stays whole."""

    name, ndim_supp = "below", 0

    def forward(self, value: Graph, *inputs: Graph) -> Graph:
        lower, upper = inputs[3:5]
        return pt.log((value - lower) / (upper - value))

    def backward(self, value: Graph, *inputs: Graph) -> Graph:
        lower, upper = inputs[3:5]
        return lower + (upper - lower) * pt.sigmoid(value)

    def log_jac_det(self, value: Graph, *inputs: Graph) -> Graph:
        lower, upper = inputs[3:5]
        return pt.log(upper - lower) - pt.softplus(value) - pt.softplus(-value)


@dataclass(frozen=True)
class Shift:
    """A prior that carries the ends of what the data allow, for its transform."""

    def log_density(self, value: Graph, template: Graph, lower: Graph, upper: Graph, prior: Graph) -> Graph:
        return pm.logp(prior, value)

    def draw(
        self,
        rng: np.random.Generator,
        template: np.ndarray,
        lower: np.ndarray,
        upper: np.ndarray,
        prior: np.ndarray,
    ) -> np.ndarray:
        return prior


def shift_below(priors: PriorTable, times: Any) -> Graph:
    """The variable `shift`, sampled between its prior's lower end and the smallest time."""
    prior = priors["shift"]
    if not isinstance(prior, Prior) or prior.support[0] < 0:
        return parameter(priors, "shift", None, POSITIVE, closed=True)
    lower, upper = (
        pytensor.shared(prior.support[0]),
        pt.minimum(pytensor.shared(prior.support[1]), times.min()),
    )
    variable = random_variable(Shift(), (lower + upper) / 2, lower, upper, prior.dist())
    return pm.modelcontext(None).register_rv(variable, "shift", default_transform=_BelowTimes())
