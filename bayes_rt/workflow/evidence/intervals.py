"""The Bayes factor of a quantity outside an interval against inside it.

Each hypothesis takes the model's prior, restricted to its side. The factor is then the posterior odds of
the sides over their prior odds (Klugkist, Kato and Hoijtink 2005).
"""

import itertools
import math
from dataclasses import replace

import numpy as np
from pytensor.graph.traversal import ancestors
from scipy import integrate, special
from tqdm import tqdm

from ...backend.numpy_program import Program
from ...models.prior_listing import prior_of
from ...priors import Prior
from ..sampling.runs import Run
from ..sampling.settings import Settings
from .bridge import Estimate, relative_error
from .estimation import Evidence, Hypothesis, difference, marginal, refined, run_problems
from .nulls import Interval
from .reweighting import MAX_PARETO_K, Reweighting, mean_ratio

# With fewer draws on a side, the error of their share is itself too unsure.
_FEWEST_DRAWS = 20
_PRIOR_BATCH, _MOST_PRIOR_DRAWS = 2000, 200_000

type Piece = tuple[float, float]


def _odds(inside: np.ndarray) -> Estimate:
    """The log odds of outside to inside, from chains by draws of whether each is inside."""
    share = inside.mean()
    if min(share, 1 - share) * inside.size < _FEWEST_DRAWS:
        return Estimate(-special.logit((inside.sum() + 0.5) / (inside.size + 1)), math.inf)
    return Estimate(-special.logit(share), relative_error(inside.astype(float)) / (1 - share))


def _log_mass(prior: Prior, piece: Piece) -> float:
    """By quadrature, split at some of the prior's own draws so that no narrow peak is missed."""
    (drawn,) = Program([prior.dist(shape=(20,))])({}, np.random.default_rng(0))
    ends = np.unique(np.clip([*piece, *drawn], *piece))
    parts = integrate.tanhsinh(prior.log_density, ends[:-1], ends[1:], log=True, rtol=math.log(1e-6))
    return float(special.logsumexp(parts.integral.real))


class IntervalEstimator:
    """Estimates the factor by the cheapest route that is accurate enough."""

    def __init__(self, hypothesis: Hypothesis, interval: Interval) -> None:
        self.hypothesis, self.interval, self.prior = (
            hypothesis,
            interval,
            self._stated_prior(hypothesis, interval),
        )
        if self.prior is None:
            return
        low, high = self.prior.support
        ends = np.clip([low, interval.lower, interval.upper, high], low, high).tolist()
        below, inside, above = ([piece] if piece[0] < piece[1] else [] for piece in itertools.pairwise(ends))
        if not inside or not below + above:
            raise ValueError(
                f"The prior of {interval.key}, {self.prior}, lies wholly {'inside' if inside else 'outside'} "
                "the interval, so one hypothesis is impossible. Change the interval or the prior."
            )
        # The log prior mass of each piece of the outside, and of the inside.
        self.sides = [
            {piece: _log_mass(self.prior, piece) for piece in side} for side in (below + above, inside)
        ]

    @staticmethod
    def _stated_prior(hypothesis: Hypothesis, interval: Interval) -> Prior | None:
        """The quantity's prior, if it is stated outright and can be replaced."""
        prior = prior_of(hypothesis.model, interval.key)
        if prior is None:
            return None
        if not isinstance(prior, Prior):
            raise ValueError(f"{interval.key} is fixed in this model. Give it a prior to test an interval.")
        try:
            model = hypothesis.recipe.rebuild({interval.key: prior})
        except ValueError:
            return None
        variable, free = model[interval.key], set(model.free_RVs)
        return prior if variable in free and free.isdisjoint(ancestors(variable.owner.inputs)) else None

    def _prior_odds(self, target: float, rng: np.random.Generator) -> Estimate:
        if self.prior is not None:
            outside, inside = (special.logsumexp(list(side.values())) for side in self.sides)
            return Estimate(float(outside - inside), 0.0)
        program, values = Program([self.hypothesis.model[self.interval.variable]]), list[float]()
        while True:
            values += [np.ravel(program({}, rng)[0])[self.interval.place] for _ in range(_PRIOR_BATCH)]
            found = _odds(self.interval.holds(np.array([values])))
            if found.error <= target or len(values) >= _MOST_PRIOR_DRAWS:
                return found
            if math.isinf(found.error) and len(values) >= _MOST_PRIOR_DRAWS / 10:
                raise ValueError(
                    f"The priors all but rule out that {self.interval.key} lies "
                    f"{'inside' if found.value > 0 else 'outside'} the interval. Change it, or the priors."
                )

    def _posterior_odds(self, run: Run) -> Estimate:
        interval = self.interval
        masses = Reweighting(run).conditional_masses(interval.key, interval.lower, interval.upper)
        if masses is not None and (ratio := mean_ratio(*masses)).pareto_k <= MAX_PARETO_K:
            return ratio.estimate
        values = run.variables[interval.variable]
        return _odds(interval.holds(values.reshape(*values.shape[:2], -1)[..., interval.place]))

    def _joint(
        self,
        side: dict[Piece, float],
        settings: Settings,
        target: float,
        rng: np.random.Generator,
        bar: tqdm | None,
    ) -> Evidence:
        """The log probability of the data and of a side, from fits whose prior is cut to each piece."""
        assert self.prior is not None
        key, found, logs = self.interval.key, [], []
        for (lower, upper), log_mass in side.items():
            # An LKJ prior cannot be cut, so a uniform one stands in and its draws are weighted.
            stand_in = self.prior.distribution == "LKJ"
            stated = {"distribution": "Uniform"} if stand_in else self.prior.to_dict()
            cut = Prior.from_dict(stated | {"lower": lower, "upper": upper})
            hypothesis = Hypothesis(self.hypothesis.recipe.rebuild({key: cut}))
            evidence = marginal(
                hypothesis, None, settings, target, rng, bar, method="bridge" if stand_in else "auto"
            )
            value, error = evidence.estimate
            if stand_in and evidence.run is not None:
                weights = np.exp(self.prior.log_density(evidence.run.variables[key])) * (upper - lower)
                log_mass, error = math.log(weights.mean()), math.hypot(error, relative_error(weights))
            logs.append((value + log_mass, error))
            found.append(evidence)
        values, errors = np.array(logs).T
        estimate = Estimate(float(special.logsumexp(values)), math.hypot(*special.softmax(values) * errors))
        return Evidence(estimate, sum((evidence.problems for evidence in found), ()), found[0].method)

    def _odds_of_the_data(
        self, settings: Settings, target: float, rng: np.random.Generator, bar: tqdm | None
    ) -> Evidence:
        each = target / math.sqrt(2)
        if self.prior is not None and self.prior.distribution != "LKJ" and self.hypothesis.effects_integral:
            return difference(*(self._joint(side, settings, each, rng, bar) for side in self.sides))

        def reachable(run: Run) -> Estimate:
            """A hopeless estimate is given no error, so that no more is drawn for it."""
            found = self._posterior_odds(run)
            at_best = found.error * math.sqrt(run.chains.points.shape[1] / settings.max_draws)
            return found if self.prior is None or at_best < 0.8 * target else Estimate(found.value, 0.0)

        run, _ = refined(self.hypothesis.fit(None, settings, rng, bar), reachable, target, rng, bar)
        found = self._posterior_odds(run)
        if math.isinf(found.error) and self.prior is None:
            bound = (
                f"Hardly any draw of {self.interval.key} lies {'inside' if found.value > 0 else 'outside'} "
                "the interval, so the evidence may be far stronger. Test a parameter that prior_table lists."
            )
            return Evidence(Estimate(found.value, 1.0), (*run.verdict.problems, bound), "posterior odds")
        if found.error <= target or self.prior is None:
            return Evidence(found, run_problems(run, found, target), "posterior odds")
        # The posterior seldom visits one side, whose probability takes a fit of its own.
        rare = self._joint(self.sides[int(found.value > 0)], settings, 0.8 * each, rng, bar)
        whole = marginal(self.hypothesis, None, settings, 0.8 * each, rng, bar, run)
        log_share, error = difference(rare, whole).estimate
        if log_share > math.log(0.2):
            return difference(*(self._joint(side, settings, each, rng, bar) for side in self.sides))
        log_odds = math.copysign(log_share - math.log1p(-math.exp(log_share)), found.value)
        return Evidence(
            Estimate(log_odds, error / -math.expm1(log_share)), rare.problems + whole.problems, "bridge"
        )

    def __call__(
        self, settings: Settings, target: float, rng: np.random.Generator, bar: tqdm | None = None
    ) -> Evidence:
        prior = self._prior_odds(target / math.sqrt(2), rng)
        left = math.sqrt(max(target**2 - prior.error**2, target**2 / 2))
        found = self._odds_of_the_data(settings, left, rng, bar)
        error = math.hypot(found.estimate.error, prior.error)
        short = (
            () if prior.error <= target else ("The prior odds of the interval are too extreme to simulate.",)
        )
        return replace(
            found,
            estimate=Estimate(found.estimate.value - prior.value, error),
            problems=found.problems + short,
        )
