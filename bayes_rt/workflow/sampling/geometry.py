"""Where a posterior's mass lies and what shape it has: modes, their Gaussians, and mirror images."""

import functools
import math
from dataclasses import dataclass

import numpy as np
from scipy import linalg, optimize

from ...backend.whitening import Affine
from .posterior import LogDensity, Posterior

# Beyond this the Hessian, and a product with it at every step, cost more than whitening saves.
MAX_DENSE = 2500
# A mode counts as a rival of the best one if it has this share of its mass.
_RIVAL_SHARE = 0.01
_N_STARTS = 4
# Chains cross a dip in the log density of this depth many times in a run.
_LOW_BARRIER = 3.0


@dataclass(frozen=True, eq=False)
class Gaussian:
    """The map x = centre + scale z, with a lower triangular scale."""

    centre: np.ndarray
    scale: np.ndarray

    @property
    def log_volume(self) -> float:
        return float(np.log(np.diag(self.scale)).sum())

    @functools.cached_property
    def conditional_sd(self) -> np.ndarray:
        """The SD of each coordinate when the others are held."""
        return 1 / np.linalg.norm(
            linalg.solve_triangular(self.scale, np.eye(len(self.scale)), lower=True), axis=0
        )

    def in_single_precision(self) -> tuple[Affine, "Gaussian"]:
        """Arrays for a chain, and their Gaussian. Any scale is valid, and this one takes half the cache."""
        centre, scale = np.ascontiguousarray(self.centre), np.ascontiguousarray(self.scale, np.float32)
        return (centre, scale), Gaussian(centre, scale.astype(float))

    def to_posterior(self, z: np.ndarray) -> np.ndarray:
        return self.centre + z @ self.scale.T

    def to_standard(self, x: np.ndarray) -> np.ndarray:
        flat = (x - self.centre).reshape(-1, len(self.centre))
        return linalg.solve_triangular(self.scale, flat.T, lower=True, check_finite=False).T.reshape(x.shape)


@dataclass(frozen=True, eq=False)
class Mode:
    gaussian: Gaussian
    log_density: float

    @property
    def least_plausible(self) -> float:
        """A log density below this is far less than its Gaussian gives any of its draws."""
        return self.log_density - 2 * len(self.gaussian.centre) - 10

    @property
    def log_mass(self) -> float:
        """By Laplace's approximation."""
        return (
            self.log_density
            + self.gaussian.log_volume
            + 0.5 * len(self.gaussian.centre) * math.log(2 * math.pi)
        )


@dataclass(frozen=True, eq=False)
class Mirror:
    """A flip of signs that leaves the posterior as it is. With no places it does nothing."""

    places: np.ndarray
    leading: np.ndarray  # the places whose sum is to be positive

    @classmethod
    def of(cls, posterior: Posterior, rng: np.random.Generator) -> "Mirror":
        """The recipe's mirror, if the priors and fixed values are symmetric too."""
        names = [name for name in posterior.compiled.recipe.mirror if name in posterior.compiled.names]
        mirror = cls(posterior.places(names), posterior.places(names[:1]))
        if names:
            point = posterior.flatten({}) + rng.uniform(-0.3, 0.3, posterior.size)
            if math.isclose(posterior(point)[0], posterior(mirror.flip(point, True))[0], rel_tol=1e-9):
                return mirror
        return cls(np.zeros(0, int), np.zeros(0, int))

    def flip(self, points: np.ndarray, where: np.ndarray | bool) -> np.ndarray:
        flipped = points.copy()
        flipped[..., self.places] *= np.where(where, -1.0, 1.0)[..., None]
        return flipped

    def opposes(self, points: np.ndarray, reference: np.ndarray) -> np.ndarray:
        return points[..., self.places] @ reference[self.places] < 0

    def fold(self, points: np.ndarray, reference: np.ndarray) -> np.ndarray:
        """Turn each point toward the reference."""
        return self.flip(points, self.opposes(points, reference)) if self.places.size else points

    def axis(self, points: np.ndarray) -> np.ndarray:
        """The reference that orients draws: their main direction, turned so that the leading sum is positive.

        Near one mode this is the mode's direction. Unlike that, it also serves where there are several.
        """
        reference = np.zeros(points.shape[-1])
        if self.places.size:
            rows = points.reshape(-1, len(reference))
            own = rows[:: max(len(rows) // 1000, 1), self.places]
            reference[self.places] = linalg.svd(own, full_matrices=False, lapack_driver="gesvd")[2][0]
            if self.fold(rows, reference)[:, self.leading].sum() < 0:
                reference = -reference
        return reference


def _climb(posterior: Posterior, start: np.ndarray, scale: np.ndarray) -> tuple[np.ndarray, float]:
    """Climb from a point, in units that are the columns of a matrix or the entries of a vector."""
    ceiling, times = -posterior(start)[0], np.matmul if scale.ndim > 1 else np.multiply

    def cost(z: np.ndarray) -> tuple[float, np.ndarray]:
        value, gradient = posterior(start + times(scale, z))
        # The line search cannot interpolate through infinity, but backs away from a plain high value.
        if not -value < ceiling + 1e6 + abs(ceiling):
            return ceiling + 1e6 + abs(ceiling), np.zeros(len(z))
        return -value, -times(gradient, scale)

    options = {"maxiter": max(100, min(2 * len(start), 600)), "ftol": 1e-11, "gtol": 3e-3}
    found = optimize.minimize(cost, np.zeros(len(start)), jac=True, method="L-BFGS-B", options=options)
    return start + times(scale, found.x), -found.fun


def _curvature(
    posterior: Posterior, point: np.ndarray, around: Gaussian | None
) -> tuple[Gaussian, bool] | None:
    """The Gaussian with the posterior's curvature at a point, and whether the point is a mode."""
    scale = np.eye(posterior.size) if around is None else around.scale
    step = 1e-4 if around is None else 1e-2
    gradient = posterior(point)[1] @ scale
    values, gradients = posterior.at(point + step * scale.T)
    if not np.isfinite(values).all():
        return None
    hessian = (gradient - gradients @ scale) / step
    curvatures, directions = linalg.eigh(0.5 * (hessian + hessian.T))
    root = directions / np.sqrt(np.maximum(np.abs(curvatures), 1e-8))
    # The factor comes from a QR decomposition, since squaring the root would square its condition.
    upper = linalg.qr((scale @ root).T, mode="r")[0]
    is_mode = curvatures[0] > 1e-8 and np.sum((gradient @ root) ** 2) < 0.05
    return Gaussian(point, np.ascontiguousarray(upper.T * np.sign(np.diag(upper)))), bool(is_mode)


def about(posterior: Posterior, point: np.ndarray, rough: Gaussian) -> Gaussian:
    """The Gaussian with the curvature at a point that need not be a mode, or failing that `rough`."""
    shape = _curvature(posterior, point, rough)
    return rough if shape is None else shape[0]


def _is_typical(posterior: Posterior, mode: Mode, rng: np.random.Generator) -> bool:
    """Whether the density falls away from a mode at all as its Gaussian says; on a boundary it does not."""
    z = 0.5 * rng.standard_normal((9, posterior.size))
    fall = mode.log_density - posterior.at(mode.gaussian.to_posterior(z))[0]
    return bool(0.1 < np.median(fall / (0.5 * (z**2).sum(1))) < 30)


def misfit(posterior: LogDensity, gaussian: Gaussian, rng: np.random.Generator) -> float:
    """How far the posterior's gradient is from a Gaussian's at that one's draws: 0 if they are the same."""
    z = rng.standard_normal((15, posterior.size))
    values, gradients = posterior.at(gaussian.to_posterior(z))
    return float(
        np.median(np.where(np.isfinite(values), ((gradients @ gaussian.scale + z) ** 2).mean(1), np.inf))
    )


def recentred(posterior: LogDensity, gaussian: Gaussian, rng: np.random.Generator) -> Gaussian:
    """Moved from the mode toward the mean, where the gradients at its draws cancel."""
    z = rng.standard_normal((12, posterior.size))
    values, gradients = posterior.at(gaussian.to_posterior(np.concatenate([z, -z])))
    pull = (gradients @ gaussian.scale).mean(0)
    # A pull of more than an SD is that of a few draws on a wall.
    sound = np.isfinite(values).all() and np.abs(pull).max() < 1.5
    return Gaussian(gaussian.to_posterior(pull), gaussian.scale) if sound else gaussian


def starting_points(
    posterior: Posterior, stated: list[dict], rng: np.random.Generator, count: int
) -> np.ndarray:
    """Points of finite density, scattered around the stated ones."""
    centres, points = [posterior.flatten(values) for values in stated], []
    for n in range(count + len(centres) - 1):
        # A stated start is kept nearly as it is; further ones roam, unless that leaves the support.
        for spread in (0.1 if n < len(centres) else 1.0) * 0.7 ** np.arange(30):
            point = centres[n % len(centres)] + rng.uniform(-spread, spread, posterior.size)
            if math.isfinite(posterior(point)[0]):
                points.append(point)
                break
    if not points:
        raise ValueError(
            "The model's density is zero or undefined at its starting point and around it. "
            "Check that the data are possible under the priors and fixed values; model.debug() may say more."
        )
    return np.array(points)


def find_modes(
    posterior: Posterior,
    stated: list[dict],
    mirror: Mirror,
    rng: np.random.Generator,
    n_starts: int = _N_STARTS,
) -> list[Mode]:
    """The modes reached from several starts, heaviest first. Mirror images count as one."""
    modes: list[Mode] = []
    for start in starting_points(posterior, stated, rng, n_starts):
        around, point = modes[0].gaussian if modes else None, start
        # The first climb takes only its units from a known mode, so that the mode does not draw it in.
        scale = np.ones(posterior.size) if around is None else around.conditional_sd
        for _ in range(8):
            point, value = _climb(posterior, point, scale)
            nearest = [mode.gaussian.to_standard(mirror.fold(point, mode.gaussian.centre)) for mode in modes]
            if any(np.sum(z**2) < 1 for z in nearest) or not (shape := _curvature(posterior, point, around)):
                break
            around, scale, mode = shape[0], shape[0].scale, Mode(shape[0], value)
            if shape[1]:
                modes += [mode] if _is_typical(posterior, mode, rng) else []
                break
    return _distinct(posterior, sorted(modes, key=lambda mode: -mode.log_mass), mirror)


def _distinct(posterior: Posterior, modes: list[Mode], mirror: Mirror) -> list[Mode]:
    """Leave out a mode that is only a bump on the way to a heavier one, which any chain would cross."""
    kept: list[Mode] = []
    for mode in modes:
        start, shares = mode.gaussian.centre, np.linspace(0, 1, 41)[:, None]
        paths = (start + shares * (mirror.fold(other.gaussian.centre, start) - start) for other in kept)
        if not any(posterior.at(path)[0].min() > mode.log_density - _LOW_BARRIER for path in paths):
            kept.append(mode)
    return kept


def rivals(modes: list[Mode]) -> list[Mode]:
    """The heaviest mode, and those of comparable mass."""
    return [mode for mode in modes if mode.log_mass > modes[0].log_mass + math.log(_RIVAL_SHARE)]


def fit_gaussian(
    points: np.ndarray, gradients: np.ndarray, around: Gaussian | None, weight: float = 5
) -> Gaussian:
    """The Gaussian whose scores best match the posterior's at its draws.

    Its covariance is the geometric mean of the draws' covariance and the inverse of their gradients'.
    The two err in opposite ways, so for a nearly Gaussian posterior far fewer draws suffice than for
    either alone. `around` is a rough fit, toward which it shrinks as if that had given `weight` draws.
    """
    if around is None:
        spread = np.sqrt(points.std(0) / np.maximum(gradients.std(0), 1e-100))
        around = Gaussian(points.mean(0), np.diag(np.maximum(spread, 1e-100)))
    n, size = points.shape

    def covariance(values: np.ndarray) -> np.ndarray:
        centred = values - values.mean(0)
        return (centred.T @ centred + weight * np.eye(size)) / (n + weight)

    z, scores = around.to_standard(points), gradients @ around.scale
    root = linalg.cholesky(covariance(scores), lower=True)
    values, vectors = linalg.eigh(root.T @ covariance(z) @ root)
    factor = linalg.solve_triangular(root.T, vectors * values**0.25)
    middle = factor @ factor.T
    centre = around.to_posterior(z.mean(0) + middle @ scores.mean(0))
    return Gaussian(centre, around.scale @ linalg.cholesky(middle, lower=True))
