"""The marginal likelihood of a trial model whose group effects have no closed form, with no Markov chain.

Each trial's likelihood gets a Gaussian approximation. Under these the effects' posterior, given the
parameters, is Gaussian and serves as their proposal. That gives an unbiased estimate of the likelihood of
the parameters alone, which are few enough for importance sampling.
"""

import math
from collections.abc import Iterator

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.distribution import support_point
from pytensor.graph.replace import vectorize_graph
from scipy import special

from ...backend.numpy_program import Program
from ...data import Trials
from ...models.prior_listing import element_labels
from ...models.recipe import Arrays, recipe_of
from ...models.record import pick
from ...models.trial_family import TrialFamily
from ...parts.variables import stated_name
from ..fitted import sampled_persons
from ..sampling.geometry import Gaussian
from .effect_posteriors import EffectPosteriors
from .importance import ImportanceSampler, newton_step

_LINEAR = ("coefficients", "sd", "corr")
_MOST_OTHERS, _MOST_CROSSED = 1500, 20_000_000
_BATCH = 150_000  # numbers in the largest array, so that it stays in the processor's cache
_MOST_STEPS, _DAMPING, _SPREAD_DRAWS = 40, 0.7, 32
# The effects of each level are drawn in more mirrored pairs until the log weight has this variance.
_WEIGHT_VARIANCE, _MOST_PAIRS, _TUNING_DRAWS = 0.3, 32, 60
_WIDTHS = np.array([1.0, 1.15, 1.4, 1.8, 2.3])
_NODES, _NODE_WEIGHTS = np.polynomial.hermite_e.hermegauss(9)

type Given = dict[pt.TensorVariable, np.ndarray]


class _Likelihood:
    """Unbiased estimates of the likelihood of one data set, with the group effects integrated out."""

    def __init__(self, family: TrialFamily, data: Trials) -> None:
        self._family, self._data, self._posteriors = family, data, EffectPosteriors(data)
        self._batch = max(_BATCH // self._posteriors.numbers_a_draw, 1)
        # The factor whose levels are drawn anew, in how many pairs, and how much wider each second pair is.
        self._redrawn, self._pairs = 0, 1
        self._widths = [np.ones((factor.shape[1], 1)) for factor in self._posteriors.factors]

    def _by_trial(self, etas: np.ndarray, parameters: Arrays) -> np.ndarray:
        """Trials by draws, from rows by draws."""
        blocks = etas.reshape(len(self._data.predictors), len(self._data.outcome), -1).mT
        scalars = {name: values[:, None] for name, values in parameters.items() if name not in _LINEAR}
        return self._family.log_density(
            self._data, dict(zip(self._data.predictors, blocks, strict=True)), scalars
        ).T

    def _redraw(self, parameters: Arrays, rng: np.random.Generator, count: int) -> tuple[np.ndarray, ...]:
        """The approximate log evidence; then, by pair, level and draw, log corrections and squared radii.

        `count` is the number of draws that get noise of their own: all, or 1 for the same noise.
        """
        posteriors, n = self._posteriors, len(self._data.outcome)
        factor, logs = posteriors.factors[self._redrawn], []
        # The pairs have a stream of their own, so that two models with unequal numbers stay in step.
        noise, stream = (
            rng.standard_normal((posteriors.size, count)),
            np.random.default_rng(rng.integers(2**63)),
        )
        draw = posteriors.draw(parameters, noise)
        noise = stream.standard_normal((self._pairs, *factor.shape, count))
        noise[1::2] *= self._widths[self._redrawn]
        for etas in posteriors.redraws(draw, self._redrawn, noise):
            approximate = posteriors.log_likelihood(etas).reshape(-1, n, etas.shape[1]).sum(0)
            logs.append(factor.trials @ (self._by_trial(etas, parameters) - approximate))
        # In a mirrored pair the skew of the likelihood cancels.
        return draw.log_evidence, np.logaddexp(logs[::2], logs[1::2]) - math.log(2), (noise**2).sum(1)

    def _over_wider(self, squares: np.ndarray, width: np.ndarray | float) -> np.ndarray:
        """The log ratio of a level's Gaussian to its even mixture with a wider one."""
        size = self._posteriors.factors[self._redrawn].shape[0]
        return math.log(2) - np.logaddexp(0, 0.5 * squares * (1 - 1 / width**2) - size * np.log(width))

    def _estimate(self, parameters: Arrays, rng: np.random.Generator, count: int) -> np.ndarray:
        """Given the other effects a factor's levels are independent, so each has its own mean weight."""
        log_evidence, logs, squares = self._redraw(parameters, rng, count)
        logs = logs + self._over_wider(squares, self._widths[self._redrawn])
        top = logs.max(0)
        return log_evidence + (top + np.log(np.exp(logs - top).mean(0))).sum(0)

    def _widen(self, parameters: Arrays, rng: np.random.Generator) -> None:
        """Give each level the width with the least variance. One that is always right has a long tail."""
        size, levels = self._posteriors.factors[self._redrawn].shape
        self._pairs, self._widths[self._redrawn] = 4, np.full((levels, 1), _WIDTHS[-1])
        parts = [self._redraw(batch, rng, len(batch["sd"]))[1:] for batch in self._batches(parameters)]
        logs, squares = np.concatenate(parts, axis=-1)
        drawn = self._over_wider(squares, _WIDTHS[-1])
        logs -= special.logsumexp(logs + drawn, 0) - special.logsumexp(drawn, 0)
        # Each second moment is known for a Gaussian level, and only the departure from that is estimated.
        radii = special.chdtri(size, np.linspace(0.001, 0.999, 500))
        moments = [
            special.logsumexp(2 * logs + (gaussian := drawn + self._over_wider(squares, width)), (0, 2))
            - special.logsumexp(gaussian, (0, 2))
            + special.logsumexp(self._over_wider(radii, width))
            for width in _WIDTHS
        ]
        self._widths[self._redrawn] = _WIDTHS[np.argmin(moments, axis=0), None]

    def tune(self, parameters: Arrays, rng: np.random.Generator) -> None:
        """Redraw the factor that leaves the least variance, in as many pairs as repay their cost."""

        def variance(redrawn: int, pairs: int) -> float:
            self._redrawn, self._pairs = redrawn, pairs
            return float(np.var([self(parameters, rng) for _ in range(3)], axis=0, ddof=1).mean())

        place = self._redrawn = int(np.argmin([variance(n, 2) for n in range(len(self._posteriors.factors))]))
        self._widen(parameters, rng)
        pairs, least = 2, variance(place, 2)
        while (
            least > _WEIGHT_VARIANCE
            and pairs < _MOST_PAIRS
            and (more := variance(place, 2 * pairs)) < 0.85 * least
        ):
            pairs, least = 2 * pairs, more
        self._pairs = pairs

    def _batches(self, parameters: Arrays) -> Iterator[Arrays]:
        starts = range(0, len(parameters["sd"]), self._batch)
        return (pick(parameters, slice(start, start + self._batch)) for start in starts)

    def __call__(self, parameters: Arrays, rng: np.random.Generator | None = None) -> np.ndarray:
        """The log estimates. Without `rng` every draw gets the same noise, which makes them smooth."""
        return np.hstack(
            [
                self._estimate(batch, rng or np.random.default_rng(0), len(batch["sd"]) if rng else 1)
                for batch in self._batches(parameters)
            ]
        )

    def approximate(self, parameters: Arrays, share: float) -> None:
        """Move each row's approximation toward the parabola that fits best where its posterior lies."""
        posteriors, rng, count = self._posteriors, np.random.default_rng(0), min(self._batch, _SPREAD_DRAWS)
        centre = posteriors.draw(parameters, np.zeros((posteriors.size, 1))).etas
        repeated = pick(parameters, np.zeros(count, int))
        etas = [
            posteriors.draw(repeated, rng.standard_normal((posteriors.size, count))).etas
            for _ in range(0, _SPREAD_DRAWS, count)
        ]
        spread = np.sqrt(((np.hstack(etas) - centre) ** 2).mean(1)).clip(1e-3)
        # Before any data are seen, the spread is the prior's, which a wide prior would make absurd.
        spread = spread if posteriors.sites.any() else spread.clip(max=0.1)
        owner = np.repeat(np.arange(len(self._data.predictors)), len(self._data.outcome))
        values = np.vstack(
            [
                self._by_trial(centre + np.outer(spread * (owner == n), _NODES), parameters)
                for n in range(len(self._data.predictors))
            ]
        ) * (_NODE_WEIGHTS / _NODE_WEIGHTS.sum())
        weight = np.maximum(values @ (1 - _NODES**2) / spread**2, 0)
        sites = np.nan_to_num([values @ _NODES / spread + weight * centre[:, 0], weight], posinf=0, neginf=0)
        posteriors.observe(posteriors.sites + share * (sites - posteriors.sites))


def _labels(model: pm.Model, name: str, shape: tuple[int, ...]) -> list[str]:
    """Names by which two models' parameters can be matched."""
    labels = element_labels(model, name)
    return (
        [f"{stated_name(name)}[{label}]" for label in labels or range(math.prod(shape))] if shape else [name]
    )


class EffectsIntegral:
    """A model's parameters apart from its group effects, as functions of flat, unconstrained points."""

    def __init__(self, model: pm.Model, family: TrialFamily) -> None:
        recipe, effects = recipe_of(model), sampled_persons(model)
        self._model, self._family = model, family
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
        self._shapes = [np.shape(value) for value in self._start({})]
        self._labels = [
            name
            for rv, shape in zip(self._free, self._shapes, strict=True)
            for name in _labels(model, rv.name, shape)
        ]

    @classmethod
    def of(cls, model: pm.Model) -> "EffectsIntegral | None":
        """None unless the effects are sampled, and each trial's log likelihood is concave in them."""
        recipe = recipe_of(model)
        if not isinstance(recipe.family, TrialFamily) or recipe.family.integrates or recipe.family.guesses:
            return None
        *others, main = sorted([0, *(len(g.levels) * len(g.terms) for g in recipe.record.data.groups)])
        fits = main and sum(others) <= _MOST_OTHERS and sum(others) * main <= _MOST_CROSSED
        return (
            cls(model, recipe.family) if fits and len(model.free_RVs) > len(sampled_persons(model)) else None
        )

    def _start(self, given: Given) -> list[np.ndarray]:
        graphs = []
        for rv in self._free:
            value, transform = support_point(rv), self._model.rvs_to_transforms[rv]
            graphs.append(value if transform is None else transform.forward(value, *rv.owner.inputs))
        return Program(graphs)(given, np.random.default_rng(0))

    def _at(self, points: np.ndarray, given: Given) -> tuple[np.ndarray, Arrays]:
        """The log prior with its Jacobian, and the likelihood's parameters."""
        parts = np.split(points, np.cumsum(list(map(math.prod, self._shapes)))[:-1], axis=1)
        shaped = [part.reshape(len(points), *shape) for part, shape in zip(parts, self._shapes, strict=True)]
        log_prior, *values = self._program(given | dict(zip(self._inputs, shaped, strict=True)))
        return log_prior, {
            name: np.broadcast_to(value, (len(points), *np.shape(value)[np.ndim(value) - ndim :]))
            for (name, ndim), value in zip(self._ndims.items(), values, strict=True)
        }

    def sampler(self, data: Trials, rng: np.random.Generator) -> ImportanceSampler:
        """Climb to the mode, fitting the approximations on the way, and adapt a proposal there."""
        given = {self._model[name]: values for name, values in self._family.observations(data).items()}
        likelihood = _Likelihood(self._family, data)

        def log_density(points: np.ndarray, noise: np.random.Generator | None = None) -> np.ndarray:
            log_prior, parameters = self._at(points, given)
            values = np.full(len(points), -np.inf)
            # Beyond this SD rounding breaks the algebra, and no posterior has mass there.
            if (valid := np.isfinite(log_prior) & (parameters["sd"] < largest_sd).all(1)).any():
                with np.errstate(all="ignore"):
                    values[valid] = log_prior[valid] + likelihood(pick(parameters, valid), noise)
            return np.where(np.isfinite(values), values, -np.inf)

        start = np.hstack([np.ravel(value) for value in self._start(given)])
        around = Gaussian(start, 1e-2 * np.eye(len(start)))
        largest_sd = 1e4 * self._at(start[None], given)[1]["sd"] + 1e-300
        for step in range(_MOST_STEPS):
            with np.errstate(all="ignore"):
                likelihood.approximate(self._at(around.centre[None], given)[1], _DAMPING if step else 1.0)
            around, gain = newton_step(log_density, around)
            if step > 2 and gain < 0.05:
                break
        typical = around.to_posterior(rng.standard_normal((_TUNING_DRAWS, len(start))).clip(-2, 2))
        draws = pick(self._at(typical, given)[1], np.isfinite(log_density(typical)))
        # Too wide a proposal costs less than too narrow a one, so the approximations suit rather large SDs.
        at_mode = self._at(around.centre[None], given)[1] | {"sd": np.quantile(draws["sd"], [0.8], axis=0)}
        with np.errstate(all="ignore"):
            for _ in range(2):
                likelihood.approximate(at_mode, _DAMPING)
            likelihood.tune(draws, rng)
        return ImportanceSampler(log_density, around, self._labels, rng)
