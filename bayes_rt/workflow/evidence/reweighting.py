"""Marginal likelihoods under other priors, as ratios to that of one run."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from pytensor.graph.traversal import ancestors
from scipy import special

from ...priors import Prior
from ..sampling.runs import Run
from .bridge import Estimate, relative_error

# Above this the weights' variance is in doubt, and with it the error that would be reported.
MAX_PARETO_K = 0.5
_MAX_DRAWS = 64_000


def _normal(prior: object) -> tuple[float, float] | None:
    """The mean and SD of a plain normal prior."""
    if (
        isinstance(prior, Prior)
        and prior.distribution == "Normal"
        and set(prior.parameters) <= {"mu", "sigma"}
    ):
        return float(np.squeeze(prior.parameters.get("mu", 0))), float(
            np.squeeze(prior.parameters.get("sigma", 1))
        )
    return None


class Ratio(NamedTuple):
    """The log of a ratio of marginal likelihoods, and the largest Pareto k of the weights behind it."""

    estimate: Estimate
    pareto_k: float


class Reweighting:
    """Importance weights that turn one run's priors into others.

    Where the log likelihood is quadratic in some coefficients, as a mixed model's is, they are integrated
    out exactly at each draw. Any normal prior or fixed value for them is then within reach. Fixing one
    gives the Savage-Dickey ratio from its exact conditional density.
    """

    def __init__(self, run: Run) -> None:
        posterior, recipe = run.posterior, run.posterior.compiled.recipe
        self.run, self.priors = run, recipe.record.priors
        self._step = -(-len(run.chains.rows) // _MAX_DRAWS)
        self._shape = run.chains.points[:, :: self._step].shape[:2]
        self._exact = [name for name in recipe.gaussian if _normal(self.priors[name])]
        if self._exact:
            points = run.chains.points[:, :: self._step].reshape(-1, posterior.size)
            places = posterior.places(self._exact)
            mean, sd = np.array([_normal(self.priors[name]) for name in self._exact]).T
            self._values = points[:, places]
            gradient = posterior.at(points)[1][:, places]
            # The gradient is linear in these variables, so a step of any length gives the curvature.
            steps = np.eye(posterior.size)[places] * self._values.std(0)[:, None]
            columns = [(gradient - posterior.at(points + step)[1][:, places]) / step.sum() for step in steps]
            self._precision = np.stack(columns, axis=1) - np.diag(sd**-2.0)
            self._slope = gradient + (self._values - mean) / sd**2
            self._fitted_integral = self._log_integral(self.priors)

    def _log_integral(self, priors: Mapping[str, Any]) -> np.ndarray:
        """At each draw: the likelihood integrated over the coefficients' priors, over its value there."""
        stated = [_normal(priors[name]) or (float(np.squeeze(priors[name])), 0.0) for name in self._exact]
        mean, sd = np.array(stated).T
        shift = mean - self._values
        pull = np.einsum("nab,nb->na", self._precision, shift)
        at_mean = ((self._slope - 0.5 * pull) * shift).sum(1)
        inner = np.eye(len(sd)) + self._precision * np.outer(sd, sd)
        slope = (self._slope - pull) * sd
        return at_mean + 0.5 * (
            (slope * np.linalg.solve(inner, slope[..., None])[..., 0]).sum(1) - np.linalg.slogdet(inner)[1]
        )

    def _prior_ratio(self, name: str, new: object) -> np.ndarray | None:
        """The log ratio of priors, if the variable has just the old prior, which covers the new."""
        model, old = self.run.posterior.compiled.model, self.priors.get(name)
        if not (
            isinstance(old, Prior) and isinstance(new, Prior) and name in self.run.posterior.compiled.names
        ):
            return None
        values = self.run.variables[name][:, :: self._step]
        covered = old.support[0] <= new.support[0] and new.support[1] <= old.support[1]
        fits = all(
            np.size(value) in (1, values[0, 0].size)
            for prior in (old, new)
            for value in prior.parameters.values()
        )
        if not (covered and fits and set(model.free_RVs).isdisjoint(ancestors(model[name].owner.inputs))):
            return None
        return (new.log_density(values) - old.log_density(values)).reshape(math.prod(self._shape), -1).sum(1)

    def log_weights(self, priors: Mapping[str, Any]) -> np.ndarray | None:
        """Chains by draws; None if these priors cannot be reached by reweighting."""
        changed = {name: prior for name, prior in priors.items() if prior != self.priors.get(name)}
        exact = {name: prior for name, prior in changed.items() if name in self._exact}
        total = np.zeros(math.prod(self._shape))
        if exact and all(_normal(prior) or not isinstance(prior, Prior) for prior in exact.values()):
            total += self._log_integral(self.priors | exact) - self._fitted_integral
            changed = {name: prior for name, prior in changed.items() if name not in exact}
        for name, prior in changed.items():
            if (ratio := self._prior_ratio(name, prior)) is None:
                return None
            total += ratio
        return (
            total.reshape(self._shape)
            if set(priors) == set(self.priors) and np.isfinite(total.max())
            else None
        )

    def ratio(self, above: Mapping[str, Any], below: Mapping[str, Any] | None = None) -> Ratio | None:
        """The marginal likelihood under one set of priors over that under another, by default the run's."""
        both = (above, self.priors if below is None else below)
        first, second = map(self.log_weights, both)
        return None if first is None or second is None else mean_ratio(first, second)

    def conditional_masses(
        self, name: str, lower: float, upper: float
    ) -> tuple[np.ndarray, np.ndarray] | None:
        """At each draw, the log probability that a coefficient lies outside an interval, and inside it.

        These are exact given the parameters that are not integrated out. None for any other name.
        """
        if name not in self._exact:
            return None
        place = self._exact.index(name)
        mean, sd = np.array([_normal(self.priors[key]) for key in self._exact]).T
        row = np.linalg.inv(self._precision + np.diag(sd**-2.0))[:, place]
        centre = self._values[:, place] + (row * (self._slope - (self._values - mean) / sd**2)).sum(1)
        low, high = ((end - centre) / np.sqrt(row[:, place]) for end in (lower, upper))
        outside = np.logaddexp(special.log_ndtr(low), special.log_ndtr(-high))
        # Mirrored so that the interval lies in the lower tail, where the log of the CDF keeps its digits.
        near, far = special.log_ndtr(np.where(low + high > 0, [-low, -high], [high, low]))
        return outside.reshape(self._shape), (near + np.log(-np.expm1(far - near))).reshape(self._shape)


def mean_ratio(above: np.ndarray, below: np.ndarray) -> Ratio:
    """The ratio of two means over the same chains by draws, from the logs of their terms."""
    first, second = np.exp(above - above.max()), np.exp(below - below.max())
    value = float(above.max() - below.max()) + math.log(first.mean() / second.mean())
    # Both means come from the same draws, so to first order the error is that of their difference.
    error = relative_error(1 + first / first.mean() - second / second.mean())
    return Ratio(Estimate(value, error), max(pareto_k(first), pareto_k(second)))


def pareto_k(weights: np.ndarray) -> float:
    """The shape of the weights' upper tail; minus infinity if they are too even to have one."""
    if weights.max() < 5 * weights.mean():
        return -math.inf
    from arviz_stats.base import array_stats  # it takes half a second to load

    with np.errstate(all="ignore"):
        return float(np.nan_to_num(array_stats.pareto_khat(weights, r_eff=1.0, tail="right"), nan=math.inf))
