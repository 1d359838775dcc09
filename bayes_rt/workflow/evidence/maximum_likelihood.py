"""The maximum of a model's likelihood, with persons integrated out, for AIC and its relatives.

The likelihood is climbed from a posterior draw, held back by a ridge penalty that fades. Where a finite
maximum exists the parameters settle as it fades, and where none does they keep moving.
"""

import math
from dataclasses import dataclass

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
import xarray as xr
from pytensor.graph.traversal import ancestors
from scipy import linalg, optimize

from ...backend.numpy_program import Program
from ...backend.threads import one_blas_thread
from ...data.names import listing
from ...models.recipe import recipe_of
from ...priors import PLAIN_NUMPY
from ..fitted import element_names, posterior_draws, sampled_persons
from ..sampling.geometry import MAX_DENSE

_RIDGES = (1e-2, 1e-4, 1e-6)
# A parameter that the last fading moves by this share of its size, or of 1 if that is more, has no limit.
_DRIFT = 0.03
# A logit that rises by this much for one SD of a factor is a step, and its grid would grow without end.
_SLOPES, _STEEPEST = ("discrimination", "general_score_loading"), 25.0
_STEP = 1e-5


@dataclass(frozen=True)
class Maximum:
    """`log_likelihood` is NaN, and `note` says why, where there is no maximum to report."""

    n_parameters: float
    log_likelihood: float
    note: str = ""


class _Likelihood:
    """The log likelihood as a function of the unconstrained variables that enter it directly.

    Variables further up a hierarchy stay at the starting draw. Nothing is compiled, since the climb takes
    fewer evaluations than would repay that.
    """

    def __init__(self, model: pm.Model, fit: xr.DataTree) -> None:
        recipe, posterior = recipe_of(model), fit["posterior"].to_dataset()
        parameters = {name: pt.as_tensor(graph) for name, graph in (recipe.parameters or {}).items()}
        used = set(ancestors(parameters.values(), blockers=model.free_RVs))
        direct = [rv for rv in model.free_RVs if rv in used]
        draws = posterior_draws(posterior, [rv.name for rv in model.free_RVs], 1)
        draw, start = {rv: draws[rv.name][0] for rv in model.free_RVs}, {}
        for rv in model.free_RVs:
            transform = model.rvs_to_transforms[rv]
            free = rv if transform is None else transform.forward(rv, *rv.owner.inputs)
            start[rv] = np.asarray(Program([free], draw)(draw)[0], float)

        variables = [model.rvs_to_values[rv] for rv in direct]
        self._held = [start[rv] for rv in model.free_RVs if rv not in used]
        self._shapes = [start[rv].shape for rv in direct]
        self._ends = np.cumsum([start[rv].size for rv in direct])[:-1]
        self.start = np.concatenate([start[rv].ravel() for rv in direct])
        self.labels: list[str] = []
        for rv in direct:
            names = element_names(posterior[rv.name])
            self.labels += names if len(names) == start[rv].size else [rv.name] * start[rv].size

        density = model.logp(model.observed_RVs, jacobian=False)
        natural = dict(zip(parameters, model.replace_rvs_by_values(list(parameters.values())), strict=True))
        slopes = [abs(natural[name]).max() for name in _SLOPES if name in natural]
        outputs = [
            density,
            pt.concatenate(
                [part.ravel() for part in pt.grad(density, variables, disconnected_inputs="ignore")]
            ),
            pt.concatenate([part.ravel() for part in natural.values()]),
            pt.max([0.0, *slopes]),
        ]
        inputs = [*variables, *(model.rvs_to_values[rv] for rv in model.free_RVs if rv not in used)]
        # A finer grid than sampling needs, since the value itself is reported.
        givens = {} if recipe.resolution is None else {model[recipe.resolution]: np.float64(1.5)}
        options = {"mode": PLAIN_NUMPY, "on_unused_input": "ignore"}
        self._density = pytensor.function(inputs, outputs[:2], givens=givens, **options)
        self._parameters = pytensor.function(inputs, outputs[2:], **options)

    def _inputs(self, point: np.ndarray) -> list[np.ndarray]:
        parts = zip(np.split(point, self._ends), self._shapes, strict=True)
        return [*(part.reshape(shape) for part, shape in parts), *self._held]

    def parameters(self, point: np.ndarray) -> np.ndarray:
        """The likelihood's own parameters, joined."""
        return self._parameters(*self._inputs(point))[0]

    def steepest(self, point: np.ndarray) -> float:
        return float(self._parameters(*self._inputs(point))[1])

    def __call__(self, point: np.ndarray) -> tuple[float, np.ndarray]:
        """The value and the gradient; minus infinity where either is undefined."""
        if self.steepest(point) < 2 * _STEEPEST:
            value, gradient = self._density(*self._inputs(point))
            if math.isfinite(value + gradient.sum()):
                return float(value), gradient
        return -math.inf, np.zeros(len(point))

    def jacobian(self, point: np.ndarray) -> np.ndarray:
        """Of the likelihood's parameters, with a row for each variable."""
        steps = _STEP * np.eye(len(point))
        return np.array([self.parameters(point + step) - self.parameters(point - step) for step in steps]) / (
            2 * _STEP
        )

    def curvature(self, point: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The sizes and directions of the principal curvatures."""
        gradient = self(point)[1]
        hessian = np.array([gradient - self(point + step)[1] for step in _STEP * np.eye(len(point))]) / _STEP
        sizes, directions = linalg.eigh(0.5 * (hessian + hessian.T))
        return np.abs(sizes), directions


def _climb(
    likelihood: _Likelihood, point: np.ndarray, ridge: np.ndarray, scale: np.ndarray
) -> tuple[np.ndarray, bool]:
    """Some steps up the penalised likelihood, and whether they reached the top."""
    height = likelihood(point)[0]

    def cost(z: np.ndarray) -> tuple[float, np.ndarray]:
        moved = point + scale @ z
        (value, gradient), away = likelihood(moved), moved - likelihood.start
        # The line search cannot interpolate through infinity, but backs away from a plain high value.
        return min(height - value, 1e3) + 0.5 * ridge @ away**2, (ridge * away - gradient) @ scale

    def stop_if_steep(z: np.ndarray) -> None:
        if likelihood.steepest(point + scale @ z) > _STEEPEST:
            raise StopIteration

    options = {"maxiter": 50 + len(point) // 2, "maxcor": 30, "ftol": 1e-12, "gtol": 1e-5}
    found = optimize.minimize(
        cost, np.zeros(len(point)), jac=True, method="L-BFGS-B", callback=stop_if_steep, options=options
    )
    return point + scale @ found.x, found.status != 1 and found.jac @ found.jac < 1e-3


def _maximise(likelihood: _Likelihood) -> Maximum:
    point = previous = likelihood.start
    # Redundant variables, such as step offsets before they are centred, add nothing to the rank.
    n_parameters = int(np.linalg.matrix_rank(likelihood.jacobian(point), tol=1e-6))
    sizes, directions = likelihood.curvature(point)
    for strength in _RIDGES:
        previous, ridge = point, strength / np.maximum(likelihood.start**2, 1)
        for _ in range(4):
            point, arrived = _climb(
                likelihood, point, ridge, directions / np.sqrt(sizes + ridge @ directions**2)
            )
            steep = likelihood.steepest(point) > _STEEPEST
            if arrived or steep:
                break
            sizes, directions = likelihood.curvature(point)
        if steep:
            break

    reached = likelihood.parameters(point)
    size = np.maximum(np.abs(reached), 1)
    drift = (reached - likelihood.parameters(previous)) / size
    moving = (np.abs(drift) > _DRIFT) & (np.abs(reached) > _STEEPEST if steep else True)
    if steep or moving.any():
        # The variables to name are those whose own motion accounts for the drift.
        parts = np.abs(likelihood.jacobian(point)[:, moving] / size[moving]).sum(1) * np.abs(point - previous)
        names = [likelihood.labels[n] for n in np.argsort(-parts) if parts[n] >= 0.2 * parts.max()]
        culprits = listing(dict.fromkeys(names), 3)
        note = f"No finite maximum exists: the likelihood keeps rising with the size of {culprits}."
        return Maximum(n_parameters, math.nan, note)
    if not arrived:
        return Maximum(n_parameters, math.nan, "The search for the likelihood's maximum did not converge.")
    # A variable that runs on while the parameters settle nears a bound, as a vanishing SD's log does.
    running = np.abs(point - previous) > _DRIFT * np.maximum(np.abs(point), 10)
    edge = dict.fromkeys(np.array(likelihood.labels)[running].tolist())
    note = f"The maximum lies on a bound of {listing(edge, 3)}." if edge else ""
    return Maximum(n_parameters, likelihood(point)[0], note)


def maximum_likelihood(model: pm.Model, fit: xr.DataTree) -> Maximum:
    """The maximum nearest to a fit of a builder's model, within the range that its priors allow."""
    if sampled_persons(model):
        return Maximum(math.nan, math.nan, "AIC and BIC do not apply: the persons cannot be integrated out.")
    likelihood = _Likelihood(model, fit)
    if len(likelihood.start) > MAX_DENSE:
        return Maximum(math.nan, math.nan, f"No maximum is sought for more than {MAX_DENSE:,} parameters.")
    with np.errstate(all="ignore"), one_blas_thread():
        return _maximise(likelihood)
