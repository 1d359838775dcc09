"""The marginal likelihood of a trial model whose group effects have no closed form, with no Markov chain.

Each trial's likelihood gets a Gaussian approximation. Under these the effects' posterior, given the
parameters, is Gaussian and serves as their proposal. That gives an unbiased estimate of the likelihood of
the parameters alone, which are few enough for importance sampling.
"""

import math
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.distribution import support_point
from pytensor.graph.replace import vectorize_graph
from scipy import sparse

from ...backend.graphs import Program
from ...data import Trials
from ...models.recipe import Arrays, recipe_of
from ...models.record import pick
from ..fitted import sampled_persons
from ..sampling.geometry import Gaussian
from .effect_posteriors import EffectPosteriors
from .importance import ImportanceSampler, newton_step

_LINEAR = ("coefficients", "sd", "corr")
_MOST_OTHERS, _MOST_CROSSED = 1500, 20_000_000
_BATCH = 150_000  # numbers in the largest array, so that it stays in the processor's cache
_MOST_STEPS, _DAMPING, _SPREAD_DRAWS = 40, 0.7, 32
# The effects of each level are drawn in more mirrored pairs until the log weight has this variance.
_WEIGHT_VARIANCE, _MOST_PAIRS = 0.5, 32
_NODES, _NODE_WEIGHTS = np.polynomial.hermite_e.hermegauss(9)


class _Likelihood:
    """Unbiased estimates of the likelihood of one data set, with the group effects integrated out."""

    def __init__(self, family: Any, data: Trials) -> None:
        self._family, self._data, self._posteriors = family, data, EffectPosteriors(data)
        main, n = self._posteriors.main, len(data.outcome)
        self._by_level = sparse.csr_array((np.ones(n), (main.codes, np.arange(n))), (len(main.levels), n))
        self._sites = np.zeros((2, len(data.predictors) * n))
        self._posteriors.observe(*self._sites)
        others = self._posteriors.n_others
        size = max(self._sites.shape[1], others * math.prod(self._posteriors.main_shape), others**2)
        self._batch, self.pairs = max(_BATCH // size, 1), 1

    def _by_trial(self, etas: np.ndarray, parameters: Arrays) -> np.ndarray:
        """Trials by draws, from rows by draws."""
        blocks = etas.reshape(len(self._data.predictors), len(self._data.outcome), -1).mT
        scalars = {name: values[:, None] for name, values in parameters.items() if name not in _LINEAR}
        return self._family.log_density(
            self._data, dict(zip(self._data.predictors, blocks, strict=True)), scalars
        ).T

    def _estimate(self, parameters: Arrays, rng: np.random.Generator, count: int) -> np.ndarray:
        """`count` is the number of draws that get noise of their own: all, or 1 for the same noise."""
        posteriors = self._posteriors
        given = posteriors.conditional(
            *map(parameters.get, _LINEAR), rng.standard_normal((count, posteriors.n_others))
        )
        # Given the other effects the levels are independent, so each has its own mean weight. In a mirrored
        # pair the skew of the likelihood cancels.
        total: Any = -np.inf
        for _ in range(self.pairs):
            noise = rng.standard_normal((*posteriors.main_shape, count))
            step = (given.inverse_root * noise[:, None]).sum(0)
            moved = posteriors.main_etas(given.root, step)
            for sign in (1, -1):
                log_ratio = 0.5 * (noise**2 - (given.mean + sign * step) ** 2).sum(0)
                by_level = self._by_level @ self._by_trial(given.etas + sign * moved, parameters)
                total = np.logaddexp(total, by_level + log_ratio)
        return given.log_ratio + (total - math.log(2 * self.pairs)).sum(0)

    def __call__(self, parameters: Arrays, rng: np.random.Generator | None = None) -> np.ndarray:
        """The log estimates. Without `rng` every draw gets the same noise, which makes them smooth."""
        total = len(parameters["sd"])
        logs = []
        for start in range(0, total, self._batch):
            batch = pick(parameters, slice(start, start + self._batch))
            count = 1 if rng is None else len(batch["sd"])
            logs.append(self._estimate(batch, rng or np.random.default_rng(0), count))
        return np.hstack(logs)

    def approximate(self, parameters: Arrays, share: float) -> None:
        """Move each row's approximation toward the parabola that fits best where its posterior lies."""
        posteriors, rng, etas = self._posteriors, np.random.default_rng(0), []
        for _ in range(0, _SPREAD_DRAWS, count := min(self._batch, _SPREAD_DRAWS)):
            linear = [np.repeat(parameters[name], count, 0) for name in _LINEAR]
            given = posteriors.conditional(*linear, rng.standard_normal((count, posteriors.n_others)))
            step = (given.inverse_root * rng.standard_normal(given.mean.shape)[:, None]).sum(0)
            etas.append(given.etas + posteriors.main_etas(given.root, step))
        centre = posteriors.conditional(
            *map(parameters.get, _LINEAR), np.zeros((1, posteriors.n_others))
        ).etas
        spread = np.sqrt(((np.hstack(etas) - centre) ** 2).mean(1)).clip(1e-3)
        # Before any data are seen, the spread is the prior's, which a wide prior would make absurd.
        spread = spread if self._sites.any() else spread.clip(max=0.1)
        owner = np.repeat(np.arange(len(self._data.predictors)), len(self._data.outcome))
        values = np.vstack(
            [
                self._by_trial(centre + np.outer(spread * (owner == n), _NODES), parameters)
                for n in range(len(self._data.predictors))
            ]
        ) * (_NODE_WEIGHTS / _NODE_WEIGHTS.sum())
        weight = np.maximum(values @ (1 - _NODES**2) / spread**2, 0)
        sites = np.nan_to_num([values @ _NODES / spread + weight * centre[:, 0], weight], posinf=0, neginf=0)
        self._sites += share * (sites - self._sites)
        posteriors.observe(*self._sites)


class EffectsIntegral:
    """A model's parameters apart from its group effects, as functions of flat, unconstrained points."""

    def __init__(self, model: pm.Model) -> None:
        recipe, effects = recipe_of(model), sampled_persons(model)
        self._model, self._family = model, recipe.family
        self._free = [rv for rv in model.free_RVs if rv.name not in effects]
        values = [model.rvs_to_values[rv] for rv in self._free]
        graphs = {
            name: pt.as_tensor(graph)
            for name, graph in (recipe.parameters or {}).items()
            if name != "effects"
        }
        outputs = [model.logp(self._free), *model.replace_rvs_by_values(list(graphs.values()))]
        self._inputs = [pt.tensor(dtype=value.dtype, shape=(None, *value.type.shape)) for value in values]
        self._program = Program(vectorize_graph(outputs, dict(zip(values, self._inputs, strict=True))))
        self._ndims = {name: graph.ndim for name, graph in graphs.items()}
        self._shapes = [np.shape(value) for value in self._unconstrained({})]

    @classmethod
    def of(cls, model: pm.Model) -> "EffectsIntegral | None":
        """None unless the effects are sampled, and each trial's log likelihood is concave in them."""
        recipe = recipe_of(model)
        if "effects" not in (recipe.parameters or {}) or getattr(recipe.family, "guesses", True):
            return None
        *others, main = sorted([0, *(len(g.levels) * len(g.terms) for g in recipe.record.data.groups)])
        fits = main and sum(others) <= _MOST_OTHERS and sum(others) * main <= _MOST_CROSSED
        return cls(model) if fits and len(model.free_RVs) > len(sampled_persons(model)) else None

    def _unconstrained(self, start: Arrays) -> list[np.ndarray]:
        graphs = []
        for rv in self._free:
            value, transform = support_point(rv), self._model.rvs_to_transforms[rv]
            value = pt.full_like(value, start[rv.name]) if rv.name in start else value
            graphs.append(value if transform is None else transform.forward(value, *rv.owner.inputs))
        return Program(graphs)({}, np.random.default_rng(0))

    def _at(self, points: np.ndarray) -> tuple[np.ndarray, Arrays]:
        """The log prior with its Jacobian, and the likelihood's parameters."""
        parts = np.split(points, np.cumsum(list(map(math.prod, self._shapes)))[:-1], axis=1)
        shaped = [part.reshape(len(points), *shape) for part, shape in zip(parts, self._shapes, strict=True)]
        log_prior, *values = self._program(dict(zip(self._inputs, shaped, strict=True)))
        return log_prior, {
            name: np.broadcast_to(value, (len(points), *np.shape(value)[np.ndim(value) - ndim :]))
            for (name, ndim), value in zip(self._ndims.items(), values, strict=True)
        }

    def sampler(self, data: Trials, rng: np.random.Generator) -> ImportanceSampler:
        """Climb to the mode, fitting the approximations on the way, and adapt a proposal there."""
        assert self._family is not None
        likelihood = _Likelihood(self._family, data)

        def log_density(points: np.ndarray, noise: np.random.Generator | None = None) -> np.ndarray:
            log_prior, parameters = self._at(points)
            values = np.full(len(points), -np.inf)
            # Beyond this SD rounding breaks the algebra, and no posterior has mass there.
            if (valid := np.isfinite(log_prior) & (parameters["sd"] < largest_sd).all(1)).any():
                with np.errstate(all="ignore"):
                    values[valid] = log_prior[valid] + likelihood(pick(parameters, valid), noise)
            return np.where(np.isfinite(values), values, -np.inf)

        start = np.hstack([np.ravel(value) for value in self._unconstrained(self._family.starts(data)[0])])
        around = Gaussian(start, 1e-2 * np.eye(len(start)))
        largest_sd = 1e4 * self._at(start[None])[1]["sd"] + 1e-300
        for step in range(_MOST_STEPS):
            with np.errstate(all="ignore"):
                likelihood.approximate(self._at(around.centre[None])[1], _DAMPING if step else 1.0)
            around, gain = newton_step(log_density, around)
            if step > 2 and gain < 0.05:
                break
        at_mode = np.tile(around.centre, (30, 1))
        while likelihood.pairs < _MOST_PAIRS and log_density(at_mode, rng).var() > _WEIGHT_VARIANCE:
            likelihood.pairs *= 2
        return ImportanceSampler(lambda points: log_density(points, rng), around, rng)
