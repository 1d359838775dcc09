"""A Bayes factor over a grid of priors."""

import itertools
import math
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import pymc as pm
import xarray as xr

from ...data import checked_keywords
from ...priors import Prior, PriorTable, priors_from_dict
from ..resources import progress_bar, settled_seed
from ..sampling.convergence import ConvergenceWarning
from ..sampling.fits import check_has_data
from ..sampling.sampler import Settings
from .bayes_factors import DEFAULT_MAX_DRAWS, DEFAULT_MCSE, evidence_settings, hypotheses
from .bridge import Estimate
from .estimation import Evidence, Hypothesis, difference, is_nested, marginal
from .reweighting import MAX_PARETO_K, Ratio, Reweighting

_MAX_POINTS = 2000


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
        own = self._hypothesis
        hypothesis = own if priors == own.recipe.record.priors else Hypothesis(own.recipe.rebuild(priors))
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


def _grid(vary: Mapping[str, Sequence[Any]]) -> list[PriorTable]:
    if not isinstance(vary, Mapping) or not vary:
        raise TypeError('vary= takes lists of priors by name, such as {"x": [prior_1, prior_2]}.')
    for name, priors in vary.items():
        if isinstance(priors, Prior | str | Mapping) or not len(priors):
            raise TypeError(f"vary[{name!r}] must be a list of priors, not {priors!r}.")
    if (size := math.prod(map(len, vary.values()))) > _MAX_POINTS:
        raise ValueError(f"The grid has {size:,} points, and the limit is {_MAX_POINTS:,}.")
    return [
        priors_from_dict(dict(zip(vary, point, strict=True))) for point in itertools.product(*vary.values())
    ]


@checked_keywords
def sensitivity(
    alternative: pm.Model | xr.DataTree,
    null: pm.Model | xr.DataTree | Mapping[str, Any],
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
        A builder's model or fit, and its null as in `bayes_factor`.
    vary
        Lists of priors by name. A prior that the two models share, such as the intercept's, changes in
        both; one in which they differ changes in the alternative only.
    mcse, draws, max_draws, cores, random_seed, progress
        As in `marginal_likelihood`.

    Returns
    -------
    DataFrame
        A row for each combination: its priors, `bf10`, `log_bf10`, `mcse`, `method`, `pareto_k` (NaN
        where no weights had a tail) and `reliable`.

    Examples
    --------
    >>> widths = [Prior("Normal", mu=0, sigma=sigma) for sigma in (0.01, 0.03, 0.1, 0.3)]
    >>> sensitivity(model, null={"x": 0}, vary={"x": widths}, random_seed=1)  # doctest: +SKIP
    """
    grid = _grid(vary)
    settings = evidence_settings(mcse, draws, max_draws, cores)
    (full, reduced) = hypotheses(alternative, null)
    check_has_data(full.model)
    own, other = full.recipe.record.priors, reduced.recipe.record.priors
    shared = {
        name
        for name in vary
        if own.get(name) == other.get(name) and (name in own or full.recipe.builder is reduced.recipe.builder)
    }
    # The builder refuses an unknown name, or an unsuitable prior, before anything is drawn.
    kinds = {(name, _kind(prior)): prior for point in grid for name, prior in point.items()}
    for (name, kind), prior in kinds.items():
        if kind != _kind(own.get(name)):
            full.recipe.rebuild({name: prior})

    seed = settled_seed(random_seed)
    rng, rows = np.random.default_rng(seed), []
    problems: list[str] = []
    fits = [_Fits(hypothesis, settings, mcse / math.sqrt(2), rng) for hypothesis in (full, reduced)]
    direct = Reweighting(full.fit(None, settings, rng)) if is_nested(full, reduced) else None
    with progress_bar(progress, "Sensitivity", "priors", len(grid)) as bar:
        for point in grid:
            priors = own | point, other | {name: point[name] for name in shared}
            if direct is not None and (ratio := _trusted(direct.ratio(*priors), mcse)):
                found = Evidence(ratio.estimate, direct.run.verdict.problems, "reweighted")
                pareto_k = ratio.pareto_k
            else:
                (first, first_k) = fits[0].marginal(priors[0])
                (second, second_k) = fits[1].marginal(priors[1])
                method = "fitted" if "fitted" in (first.method, second.method) else "reweighted"
                found = replace(difference(first, second), method=method)
                pareto_k = max(first_k, second_k)
            problems += found.problems
            rows.append([*point.values(), *found.estimate, found.method, pareto_k, not found.problems])
            bar.update()
    table = pd.DataFrame(rows, columns=[*vary, "log_bf10", "mcse", "method", "pareto_k", "reliable"])
    with np.errstate(over="ignore"):
        table.insert(len(vary), "bf10", np.exp(table["log_bf10"]))
    table["pareto_k"] = table["pareto_k"].replace(-math.inf, math.nan)
    table.attrs = {"varied": list(vary), "random_seed": seed}
    if problems:
        warnings.warn(
            " ".join(["Some factors are NOT reliable.", *dict.fromkeys(problems)]),
            ConvergenceWarning,
            stacklevel=3,
        )
    return table


def _kind(prior: Any) -> Any:
    """All that decides whether a builder accepts a prior."""
    if not isinstance(prior, Prior):
        return prior
    return prior.distribution, prior.support, tuple(map(np.size, prior.parameters.values()))
