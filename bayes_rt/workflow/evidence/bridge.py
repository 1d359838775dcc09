"""Bridge sampling (Meng and Wong 1996) with the third warp of Meng and Schilling (2002)."""

import math
from typing import NamedTuple

import numpy as np
from scipy import optimize, special

from ...measurement.diagnostics import diagnostics, effective_size
from ...models.record import spaced
from ..sampling.geometry import MAX_DENSE, fit_gaussian
from ..sampling.runs import Run


class Estimate(NamedTuple):
    """A logarithm and its Monte Carlo standard error."""

    value: float
    error: float


def relative_error(terms: np.ndarray) -> float:
    """The relative standard error of the mean of terms, chains by draws, that may be autocorrelated."""
    if np.ptp(terms) == 0:
        return 0.0
    # Antithetic chains can claim more than independent draws, which is too unsure to rely on.
    size = min(effective_size(terms), terms.size)
    return float(terms.std() / terms.mean() / math.sqrt(size))


def _optimal_bridge(at_posterior: np.ndarray, at_proposal: np.ndarray) -> Estimate:
    """From the log ratios of target to proposal at each one's draws; the posterior's are chains by draws."""
    effective = (
        min(float(diagnostics(at_posterior[None])[1][0]), at_posterior.size) if np.ptp(at_posterior) else 1.0
    )
    tilt = math.log(effective / at_proposal.size)

    def terms(log_value: float) -> tuple[np.ndarray, np.ndarray]:
        return special.expit(log_value - at_posterior - tilt), special.expit(at_proposal + tilt - log_value)

    def imbalance(log_value: float) -> float:
        from_posterior, from_proposal = terms(log_value)
        return effective * from_posterior.mean() - from_proposal.sum()

    # Meng and Wong's fixed point is the root of this rising function, which bisection cannot miss.
    finite = np.concatenate([at_posterior.ravel(), at_proposal[np.isfinite(at_proposal)]])
    value = optimize.brentq(imbalance, finite.min() - 50, finite.max() + 50)
    from_posterior, from_proposal = terms(value)
    if not from_proposal.mean() > 1e-15:
        return Estimate(value, math.inf)
    independent = from_proposal.std() / from_proposal.mean() / math.sqrt(from_proposal.size)
    return Estimate(value, math.hypot(relative_error(from_posterior), independent))


def bridge(run: Run, rng: np.random.Generator) -> Estimate:
    """The log marginal likelihood. Half of each chain shapes the proposal, and the rest is bridged."""
    posterior, mirror = run.posterior, run.mirror
    if posterior.size > MAX_DENSE:
        raise ValueError(
            f"Bridge sampling takes at most {MAX_DENSE:,} parameters, and this model has {posterior.size:,}. "
            "Integrate the persons out."
        )
    shaping, kept = np.array_split(run.chains.points, 2, axis=1)
    shaping = shaping.reshape(-1, posterior.size)
    reference = mirror.axis(run.chains.points)
    proposal = fit_gaussian(shaping := shaping[spaced(len(shaping), 4000)], posterior.at(shaping)[1], None)

    def log_ratio(z: np.ndarray) -> np.ndarray:
        """The target, made symmetric about the proposal's centre, over the standard normal."""
        sides = []
        for points in (proposal.to_posterior(z), proposal.to_posterior(-z)):
            sides.append(np.where(mirror.opposes(points, reference), -np.inf, posterior.at(points)[0]))
        standard = -0.5 * ((z**2).sum(1) + posterior.size * math.log(2 * math.pi))
        return np.logaddexp(*sides) - math.log(2) + proposal.log_volume - standard

    z = proposal.to_standard(kept).reshape(-1, posterior.size)
    estimate = _optimal_bridge(log_ratio(z).reshape(kept.shape[:2]), log_ratio(rng.standard_normal(z.shape)))
    # The draws were folded onto one of two mirror halves, and the target was cut to that half.
    return Estimate(estimate.value + (math.log(2) if mirror.places.size else 0.0), estimate.error)
