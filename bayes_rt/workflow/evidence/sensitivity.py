"""A Bayes factor over a grid of priors."""

import hashlib
import itertools
import math
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import pymc as pm
import xarray as xr

from ...backend.numpy_program import Program
from ...data import checked_keywords
from ...models.prior_listing import as_model, prior_of
from ...models.recipe import recipe_of
from ...priors import Prior, PriorTable, override_priors, priors_from_dict
from ..resources import integer_seed, progress_bar
from ..sampling.convergence import ConvergenceWarning
from ..sampling.fits import check_has_data
from ..sampling.settings import Settings
from .bayes_factors import DEFAULT_MAX_DRAWS, DEFAULT_MCSE, evidence_settings, factor_of, hypotheses
from .bridge import Estimate
from .estimation import Evidence, Hypothesis, difference, is_nested, marginal
from .nulls import Null, interval_in, is_dict
from .reweighting import MAX_PARETO_K, Ratio, Reweighting
from .statements import exact_exp

_MAX_POINTS = 2000

type Build = Callable[[dict[str, Any]], pm.Model]


class _Fits:
    """The fits of one hypothesis so far, from which its marginal likelihood under other priors is reached."""

    def __init__(
        self, hypothesis: Hypothesis, settings: Settings, target: float, rng: np.random.Generator
    ) -> None:
        self._hypothesis, self._settings, self._target, self._rng = hypothesis, settings, target, rng
        self._fits: list[tuple[PriorTable, Evidence, Reweighting | None]] = []

    def marginal(self, priors: PriorTable) -> tuple[Evidence, float]:
        """The evidence, and the Pareto k of the weights if it came from reweighting."""
        for fitted, evidence, weights in self._fits:
            if fitted == priors:
                return replace(evidence, method="reweighted"), -math.inf
            if weights is not None and (ratio := _trusted(weights.ratio(priors), math.inf)):
                error = math.hypot(evidence.estimate.error, ratio.estimate.error)
                if error <= self._target:
                    estimate = Estimate(evidence.estimate.value + ratio.estimate.value, error)
                    return Evidence(estimate, evidence.problems, "reweighted"), ratio.pareto_k
        hypothesis = self._hypothesis
        if priors != hypothesis.recipe.record.priors:
            hypothesis = Hypothesis(hypothesis.recipe.rebuild(priors))
        # Part of the error is left for the weights that will start from this fit.
        evidence = marginal(hypothesis, None, self._settings, 0.8 * self._target, self._rng)
        self._fits.insert(0, (priors, evidence, None if evidence.run is None else Reweighting(evidence.run)))
        return replace(evidence, method="fitted"), -math.inf


def _trusted(ratio: Ratio | None, target: float) -> Ratio | None:
    return (
        ratio
        if ratio is not None and ratio.pareto_k <= MAX_PARETO_K and ratio.estimate.error <= target
        else None
    )


def _grid(vary: Mapping[str, Sequence[Any]]) -> list[dict[str, Any]]:
    if not isinstance(vary, Mapping) or not vary:
        raise TypeError('vary= takes lists of priors by name, such as {"x": [prior_1, prior_2]}.')
    for name, priors in vary.items():
        if isinstance(priors, Prior | str | Mapping) or not len(priors):
            raise TypeError(f"vary[{name!r}] must be a list of priors, not {priors!r}.")
    if (size := math.prod(map(len, vary.values()))) > _MAX_POINTS:
        raise ValueError(f"The grid has {size:,} points, and the limit is {_MAX_POINTS:,}.")
    return [dict(zip(vary, point, strict=True)) for point in itertools.product(*vary.values())]


def _reweighted(
    model: pm.Model,
    null: Null,
    grid: list[PriorTable],
    settings: Settings,
    mcse: float,
    rng: np.random.Generator,
) -> Iterator[tuple[Evidence, float]]:
    """The factor and the Pareto k at each point, for two models that builders made."""
    full, reduced = hypotheses(model, null)
    stated, other = full.recipe.record.priors, reduced.recipe.record.priors
    shared = {
        name
        for name in grid[0]
        if prior_of(model, name) == prior_of(reduced.model, name)
        and (prior_of(model, name) is not None or full.recipe.builder is reduced.recipe.builder)
    }
    # The builder refuses an unknown name, or an unsuitable prior, before anything is drawn.
    kinds = {(name, _kind(prior)): prior for point in grid for name, prior in point.items()}
    for (name, kind), prior in kinds.items():
        if kind != _kind(stated.get(name)):
            full.recipe.rebuild({name: prior})
    fits = [_Fits(hypothesis, settings, mcse / math.sqrt(2), rng) for hypothesis in (full, reduced)]
    direct = Reweighting(full.fit(None, settings, rng)) if is_nested(full, reduced) else None
    for point in grid:
        priors = override_priors(stated, point), other | {name: point[name] for name in shared}
        if direct is not None and (ratio := _trusted(direct.ratio(*priors), mcse)):
            yield Evidence(ratio.estimate, direct.run.verdict.problems, "reweighted"), ratio.pareto_k
        else:
            (first, first_k), (second, second_k) = fits[0].marginal(priors[0]), fits[1].marginal(priors[1])
            method = "fitted" if "fitted" in (first.method, second.method) else "reweighted"
            yield replace(difference(first, second), method=method), max(first_k, second_k)


def fingerprint(model: pm.Model) -> bytes:
    """Seeded draws of a model's variables and their densities, which differ between any two models."""
    variables = [*model.free_RVs, *model.observed_RVs]
    densities = [pm.logp(rv, model.rvs_to_values[rv], warn_rvs=False) for rv in model.observed_RVs]
    values = Program(variables + densities)({}, np.random.default_rng(0))
    return hashlib.sha256(b"".join(np.asarray(value).tobytes() for value in values)).digest()


def _built(build: Build, null: Null | Build, grid: list[dict[str, Any]]) -> list[tuple[pm.Model, Null]]:
    """The alternative and the null at each point, once `build` is seen to use what it is given."""
    models = [build(dict(point)) for point in grid]
    for model in models:
        recipe_of(model)
    nulls: list[Null] = []
    for model, point in zip(models, grid, strict=True):
        if is_dict(null) and interval_in(model, null) is None:
            nulls.append(build({**point, **null}))
        else:
            nulls.append(null(dict(point)) if callable(null) and not isinstance(null, pm.Model) else null)
    prints = [
        (fingerprint(model), fingerprint(other) if isinstance(other, pm.Model) else None)
        for model, other in zip(models, nulls, strict=True)
    ]
    if any(first == second for first, second in prints):
        raise ValueError(
            "The null is the same model as the alternative. build(priors) must use every key of priors, and "
            "fix a parameter whose value there is a number."
        )
    for name in grid[0]:
        rest = [repr({**point, name: None}) for point in grid]
        if len({repr(point[name]) for point in grid}) > 1 and len(set(zip(rest, prints, strict=True))) == len(
            set(rest)
        ):
            raise ValueError(
                f"build(priors) gives the same model for every prior of {name!r}. Use priors[{name!r}]."
            )
    return list(zip(models, nulls, strict=True))


def _factors(
    alternative: pm.Model | xr.DataTree | Build,
    null: Null | Build,
    grid: list[dict[str, Any]],
    settings: Settings,
    mcse: float,
    rng: np.random.Generator,
) -> Iterator[tuple[Evidence, float]]:
    if callable(alternative) and not isinstance(alternative, pm.Model):
        pairs = _built(alternative, null, grid)
    elif callable(null) and not isinstance(null, pm.Model):
        raise TypeError("The null can be a function of the priors only if the alternative is one too.")
    else:
        model, tables = as_model(alternative), [priors_from_dict(point) for point in grid]
        check_has_data(model)
        if recipe_of(model).builder is None:
            raise ValueError(
                "Priors can be changed by name only in a model as a bayes_rt builder made it. For your own, "
                "pass a function build(priors) that returns it."
            )
        if interval_in(model, null) is None:
            yield from _reweighted(model, null, tables, settings, mcse, rng)
            return
        pairs = [(recipe_of(model).rebuild(table), null) for table in tables]
    for once, _ in [factor_of(*pair) for pair in pairs]:
        yield replace(once(settings, mcse, rng), method="fitted"), -math.inf


@checked_keywords
def sensitivity(
    alternative: pm.Model | xr.DataTree | Build,
    null: Null | Build,
    vary: Mapping[str, Sequence[Any]],
    *,
    mcse: float = DEFAULT_MCSE,
    draws: int = 1000,
    max_draws: int = DEFAULT_MAX_DRAWS,
    cores: int | None = None,
    random_seed: int | np.random.Generator | None = None,
    progress: bool | None = None,
) -> pd.DataFrame:
    """The Bayes factor at each combination of some priors.

    Draws are reweighted to a new prior where the weights' Pareto k is at most 0.5 and the error stays
    within `mcse`. Elsewhere the models are fitted again.

    Parameters
    ----------
    alternative, null
        A builder's model or fit, and its null as in `bayes_factor`. For your own model, the alternative is a
        function ``build(priors)``, which gets a dict with one entry of each list in `vary`. A null that fixes
        values is then ``build(priors | null)``; the null may also be a function of its own.
    vary
        Lists of priors by name. A prior that the two models share, such as the intercept's, changes in
        both; one in which they differ changes in the alternative only.
    mcse, draws, max_draws, cores, random_seed, progress
        As in `marginal_likelihood`.

    Returns
    -------
    DataFrame
        A row for each combination: its priors, `bf10`, `log_bf10`, `mcse`, `method`, `pareto_k` (NaN
        where no weights had a tail) and `reliable`. A factor beyond the range of floats is a Decimal.

    Examples
    --------
    >>> widths = [Prior("Normal", mu=0, sigma=sigma) for sigma in (0.01, 0.03, 0.1, 0.3)]
    >>> curve = sensitivity(model, null={"x": 0}, vary={"x": widths}, random_seed=1)
    """
    grid = _grid(vary)
    settings = evidence_settings(mcse, draws, max_draws, cores)
    seed = integer_seed(random_seed)
    factors = _factors(alternative, null, grid, settings, mcse, np.random.default_rng(seed))
    rows, problems = [], list[str]()
    with progress_bar(progress, "Sensitivity", "priors", len(grid)) as bar:
        for point, (found, pareto_k) in zip(grid, factors, strict=True):
            problems += found.problems
            log_bf10 = found.estimate.value
            bf10 = math.exp(log_bf10) if abs(log_bf10) < 700 else exact_exp(log_bf10)
            priors = [Prior.from_dict(value) if _is_spec(value) else value for value in point.values()]
            rows.append([*priors, bf10, *found.estimate, found.method, pareto_k, not found.problems])
            bar.update()
    table = pd.DataFrame(rows, columns=[*vary, "bf10", "log_bf10", "mcse", "method", "pareto_k", "reliable"])
    table["pareto_k"] = table["pareto_k"].replace(-math.inf, math.nan)
    table.attrs = {"varied": list(vary), "random_seed": seed}
    if problems:
        warnings.warn(
            " ".join(["Some factors are NOT reliable.", *dict.fromkeys(problems)]),
            ConvergenceWarning,
            stacklevel=3,
        )
    return table


def _is_spec(value: object) -> bool:
    return isinstance(value, Mapping) and "distribution" in value


def _kind(prior: Any) -> Any:
    """All that decides whether a builder accepts a prior."""
    if not isinstance(prior, Prior):
        return prior
    return prior.distribution, prior.support, tuple(map(np.size, prior.parameters.values()))
