"""A posterior in coordinates in which it is roughly standard normal, for importance sampling."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy import special

from ...priors import Prior
from ..evidence.estimation import Hypothesis
from ..evidence.importance import Proposal, adapted, effective_share
from ..evidence.reweighting import pareto_k
from ..sampling.geometry import Gaussian, Mirror, find_modes, rivals
from ..sampling.posterior import Posterior
from ..simulation import Simulation

# Importance sampling from one Gaussian fails in more dimensions than this, and its Hessian is then wasted.
_MAX_SIZE = 400
# A proposal that is fitted to fewer draws for each dimension is worse than the mode's Gaussian.
DRAWS_TO_ADAPT = 40
MAX_PARETO_K = 0.7
_MOST_ROUNDS = 6


def standard_proposal(size: int) -> Proposal:
    """Wider than the mode's Gaussian, as far as the dimension allows, to reach the long tails of log SDs."""
    return Proposal.around(Gaussian(np.zeros(size), (1 + 4 / max(size, 7)) * np.eye(size)))


def refitted(scores: np.ndarray, log_weights: np.ndarray) -> Proposal:
    """A little wider than the weighted draws, whose tails are thin for want of draws."""
    proposal = adapted(scores, log_weights)
    return replace(proposal, root=(1 + 1 / max(len(proposal.root), 7)) * proposal.root)


def gaussian_names(hypothesis: Hypothesis) -> list[str]:
    """The coefficients whose conditional posterior is exactly normal."""
    priors = hypothesis.recipe.record.priors
    return [
        name
        for name in hypothesis.recipe.gaussian
        if isinstance(prior := priors.get(name), Prior)
        and prior.distribution == "Normal"
        and prior.support == (-math.inf, math.inf)
    ]


@dataclass(frozen=True, eq=False)
class Integrand:
    """The joint density of data and parameters, as a function of scores under the mode's Gaussian.

    The scores stand for the flat positions `drawn`, each given the earlier ones. The positions `exact` are
    integrated out in closed form.
    """

    posterior: Posterior
    mode: Gaussian
    mirror: Mirror
    drawn: np.ndarray
    exact: np.ndarray
    root: np.ndarray  # of the covariance of the drawn positions

    @classmethod
    def of(
        cls,
        hypothesis: Hypothesis,
        simulation: Simulation,
        rng: np.random.Generator,
        first: Sequence[str] = (),
        exact: Sequence[str] = (),
    ) -> "Integrand | None":
        """With the variables `first` leading the scores. None unless one mode says where the mass is."""
        recipe, posterior = (
            hypothesis.recipe,
            Posterior(hypothesis.compiled, hypothesis.observations(simulation)),
        )
        if not recipe.has_mode or posterior.size > _MAX_SIZE:
            return None
        mirror = Mirror.of(posterior, rng)
        starts = [{}] if recipe.family is None else recipe.family.starts(simulation.data)
        # A linear model has one mode. Others may have rivals, which only further starts can show.
        modes = find_modes(posterior, starts, mirror, rng, **({"n_starts": 1} if recipe.gaussian else {}))
        if len(rivals(modes)) != 1:
            return None
        order = [name for name in dict.fromkeys([*first, *posterior.compiled.names]) if name not in exact]
        drawn, mode = posterior.places(order), modes[0].gaussian
        root = np.linalg.cholesky(mode.scale[drawn] @ mode.scale[drawn].T)
        return cls(posterior, mode, mirror, drawn, posterior.places(exact), root)

    @property
    def size(self) -> int:
        return len(self.drawn)

    def points(self, scores: np.ndarray) -> np.ndarray:
        points = np.tile(self.mode.centre, (len(scores), 1))
        points[:, self.drawn] += scores @ self.root.T
        return points

    def __call__(self, scores: np.ndarray) -> np.ndarray:
        """The log density, whose integral over the scores is the marginal likelihood."""
        points = self.points(scores)
        values, gradients = self.posterior.at(points)
        if self.exact.size:
            values = values + self._log_volume(points, gradients[:, self.exact])
        if self.mirror.places.size:
            values = np.where(self.mirror.opposes(points, self.mode.centre), -np.inf, values + math.log(2))
        return values + np.log(np.diag(self.root)).sum()

    def resampled(self, ess: int, rng: np.random.Generator) -> np.ndarray | None:
        """Posterior draws of that effective number; None if the weights are too uneven to give them."""
        proposal, count = standard_proposal(self.size), 2 * ess
        scores, logs = np.empty((0, self.size)), np.empty(0)
        for round_ in range(_MOST_ROUNDS):
            drawn, log_proposal = proposal.at(rng.standard_normal((count, self.size)))
            scores, logs = np.vstack([scores, drawn]), np.hstack([logs, self(drawn) - log_proposal])
            if not np.isfinite(logs).any():
                break
            weights, effective = special.softmax(logs), effective_share(logs) * len(logs)
            if effective >= ess and pareto_k(weights[None]) <= MAX_PARETO_K:
                chosen = np.searchsorted(weights.cumsum(), (np.arange(2 * count) + 0.5) / (2 * count))
                return self.points(scores[chosen])
            if not round_ and count >= DRAWS_TO_ADAPT * self.size:
                proposal, scores, logs = refitted(scores, logs), scores[:0], logs[:0]
            elif effective * _MOST_ROUNDS < ess * (round_ + 1) / 2:
                break
        return None

    def _log_volume(self, points: np.ndarray, slopes: np.ndarray) -> np.ndarray:
        """The integral over the exact positions, relative to the density at the points."""
        widths, precision = np.linalg.norm(self.mode.scale[self.exact], axis=1), []
        for place, width in zip(self.exact, widths, strict=True):
            # The gradient is linear in these variables, so a step of any length gives the curvature.
            moved = points.copy()
            moved[:, place] += width
            precision.append((slopes - self.posterior.at(moved)[1][:, self.exact]) / width)
        matrices = np.stack(precision, axis=1)
        signs, log_determinants = np.linalg.slogdet(matrices)
        matrices[signs <= 0] = np.eye(len(widths))
        squares = (slopes * np.linalg.solve(matrices, slopes[..., None])[..., 0]).sum(1)
        volumes = 0.5 * (squares - log_determinants + len(widths) * math.log(2 * math.pi))
        return np.where(signs > 0, volumes, -np.inf)
