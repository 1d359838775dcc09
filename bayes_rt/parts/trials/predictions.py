"""Means and medians of outcomes, averaged over the effects of persons and items who were not observed."""

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from .families import BERNOULLI, Parameters
from .likelihood import State, TrialLikelihood

# Gauss-Hermite nodes in each direction, by the number of predictors that vary.
_NODES = (1, 41, 15, 7, 5)
_HALVINGS = 30


def predict(
    likelihood: TrialLikelihood,
    etas: Parameters,
    scalars: Parameters,
    varying: Sequence[str],
    covariance: np.ndarray,
    statistic: str,
) -> tuple[np.ndarray, np.ndarray]:
    """The outcome's mean or median, and the probability of a right answer.

    The predictors in `varying` are normal about their `etas`, with a `covariance` in its last two axes. A
    binary outcome always gets its probability.
    """
    nodes, weights = np.polynomial.hermite_e.hermegauss(_NODES[len(varying)])
    variances, directions = np.linalg.eigh(covariance)
    root = directions * np.sqrt(np.maximum(variances, 0))[..., None, :]

    def components() -> Iterator[tuple[Any, State]]:
        for places in itertools.product(range(len(nodes)), repeat=len(varying)):
            moves = root @ nodes[list(places)]
            moved = {name: etas[name] + moves[..., n] for n, name in enumerate(varying)}
            weight = math.prod(weights[list(places)] / weights.sum())
            for state in likelihood.states({**etas, **moved}, scalars):
                yield weight * np.exp(state.log_share), state

    mean: Any = 0.0
    accuracy: Any = 0.0
    for share, state in components():
        mean = mean + share * state.family.mean(state.parameters)
        accuracy = accuracy + share * BERNOULLI.mean(state.accuracy)
    if statistic == "mean" or likelihood.outcome.is_binary:
        return mean, accuracy
    centres = likelihood.states(etas, scalars)
    if len(centres) == 1 and "sigma" not in varying:  # the effects are symmetric about the predictor
        return likelihood.outcome.median(centres[0].parameters), accuracy
    low, high = np.full(mean.shape, np.inf), np.full(mean.shape, -np.inf)
    for _, state in components():
        median = state.family.median(state.parameters)
        low, high = np.minimum(low, median), np.maximum(high, median)
    for _ in range(_HALVINGS):
        middle = (low + high) / 2
        is_low = (
            sum(share * state.family.cdf(middle, state.parameters) for share, state in components()) < 0.5
        )
        low, high = np.where(is_low, middle, low), np.where(is_low, high, middle)
    return (low + high) / 2, accuracy
