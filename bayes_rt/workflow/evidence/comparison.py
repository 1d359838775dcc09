"""Comparing fits of the same data."""

import math
import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import pymc as pm
import xarray as xr

from ...backend.threads import usable_cores
from ...data import Responses, Trials, check_choice, checked_keywords
from ...data.names import counted, listing, whole_number
from ...models.builders import rebuild
from ...models.recipe import recipe_of
from ...models.record import LIKELIHOOD_GROUP, likelihood_draws, pick, with_model
from ..fitted import caveats, check_fit, explained, family_of, posterior_draws
from ..resources import integer_seed, progress_bar
from ..sampling.convergence import ConvergenceWarning
from .cross_validation import CrossValidation, draws_for, importance_sampled, refitted
from .maximum_likelihood import Maximum, maximum_likelihood
from .same_data import check_same_data, outcomes_of


@dataclass(frozen=True, eq=False)
class _Candidate:
    """A fit, and what its likelihood is a density of.

    `model` is None if no builder made it. `outcomes` names each thing in which two fits' data can differ,
    the plainest first. `present` marks the units that have any outcome.
    """

    fit: xr.DataTree
    model: pm.Model | None
    unit: str
    outcomes: dict[str, Any]
    present: np.ndarray


def _present(data: Responses | Trials) -> np.ndarray:
    if isinstance(data, Trials):
        return np.ones(len(data.outcome), bool)
    return ((data.scores >= 0) | (data.times is not None and ~np.isnan(data.times))).any(1)


def _candidate(name: Any, fit: xr.DataTree) -> _Candidate:
    check_fit(fit)
    if LIKELIHOOD_GROUP in fit:
        model = rebuild(fit)
        recipe = recipe_of(model)
        if recipe.record.options.get("persons") == "sampled":
            model = recipe.rebuild(options=recipe.record.options | {"persons": "integrated"})
        family, data, draw = family_of(model), recipe.record.data, pick(likelihood_draws(fit, 1), 0)
        data = explained(data, family.simulate(data, draw, np.random.default_rng(0))[0])
        return _Candidate(fit, model, family.unit, outcomes_of(data, family), _present(data))
    if "log_likelihood" not in fit or "observed_data" not in fit:
        raise ValueError(
            f"The fit {name!r} is of a model that no bayes_rt builder made, so it needs its pointwise "
            "likelihood: call pm.compute_log_likelihood(fit, model=model) first."
        )
    names = sorted(map(str, fit["log_likelihood"].data_vars))
    values = np.concatenate([fit["observed_data"].dataset[key].values.ravel() for key in names])
    n_units = sum(draw.size for draw in posterior_draws(fit["log_likelihood"], names, 1).values())
    outcomes = {"the observed values": np.nan_to_num(values), "the number of likelihood terms": n_units}
    return _Candidate(fit, None, "observation", outcomes, np.ones(n_units, bool))


def _importance_sampled(candidate: _Candidate) -> CrossValidation:
    most = draws_for(len(candidate.present))
    if candidate.model is None:
        group = candidate.fit["log_likelihood"]
        stored = posterior_draws(group, sorted(map(str, group.data_vars)), most).values()
        terms = np.hstack([values.reshape(len(values), -1) for values in stored])
        return importance_sampled(terms.__getitem__, len(terms))
    draws = likelihood_draws(candidate.fit, most)
    family, data = family_of(candidate.model), recipe_of(candidate.model).record.data
    return importance_sampled(
        lambda batch: family.log_likelihood(data, pick(draws, batch)), len(next(iter(draws.values())))
    )


def _standard_error(terms: np.ndarray) -> float:
    return math.sqrt(len(terms) * terms.var())


def _row(candidate: _Candidate, result: CrossValidation, maximum: Maximum) -> dict[str, Any]:
    n = int(candidate.present.sum())
    count = maximum.n_parameters
    deviance = -2 * maximum.log_likelihood
    notes, method = list(caveats(candidate.fit)), "PSIS-LOO"
    if result.n_refitted:
        method += f", K-fold for {counted(result.n_refitted, candidate.unit)} (K = {result.n_folds})"
    if len(result.doubtful):
        notes.append(
            f"Pareto k is too high for {counted(len(result.doubtful), candidate.unit)}, and "
            f"{'refits without them did not converge' if result.n_folds else 'no refits were made'}, "
            "so elpd may be too high."
        )
    return {
        "elpd": result.elpd.sum(),
        "se": _standard_error(result.elpd[candidate.present]),
        "max_pareto_k": result.pareto_k.max(),
        "method": method,
        "unit": candidate.unit,
        "n": n,
        "n_parameters": count,
        "max_log_likelihood": maximum.log_likelihood,
        "AIC": deviance + 2 * count,
        "BIC": deviance + count * math.log(n),
        "SABIC": deviance + count * math.log((n + 2) / 24),
        "note": " ".join([*notes, maximum.note]),
    }


def _ranked(
    rows: dict[Any, dict[str, Any]], terms: dict[np.ndarray, np.ndarray], sound: list[Any]
) -> pd.DataFrame:
    """The table, with the sound fits first and in order of elpd. The others get no rank."""
    order = sorted(sound, key=lambda name: -rows[name]["elpd"])
    for rank, name in enumerate(order):
        difference = terms[name] - terms[order[0]]
        rows[name] |= {"rank": rank, "elpd_diff": difference.sum(), "dse": _standard_error(difference)}
        if rank and -difference.sum() < max(2 * rows[name]["dse"], 4):
            rows[name]["note"] += f" The data do not clearly tell it from {order[0]!r}."
    order += [name for name in rows if name not in sound]
    table = pd.DataFrame([rows[name] for name in order], index=order)
    leading = ["rank", "elpd", "se", "elpd_diff", "dse"]
    table = table.reindex(columns=[*leading, *(column for column in table if column not in leading)])
    return table.astype({"rank": "Int64", "n_parameters": "Int64"}).assign(note=table["note"].str.strip())


@checked_keywords
def compare(
    fits: Mapping[Any, xr.DataTree],
    *,
    models: Mapping[Any, pm.Model] | None = None,
    max_refits: int = 10,
    cores: int | None = None,
    random_seed: int | np.random.Generator | None = 0,
    progress: bool | None = None,
) -> pd.DataFrame:
    """Rank fits of the same data by cross-validation, and give their information criteria.

    ::

        elpd = sum over units of log p(unit | all other units)
        AIC = -2 L + 2 k,    BIC = -2 L + k log(n),    SABIC = -2 L + k log((n + 2) / 24)

    The units are persons in test models and trials in the others, and n is the number that have data.
    L is the maximum of the log likelihood with the persons integrated out, and k counts that likelihood's
    free parameters, so not those of the item hierarchy. Times enter as densities in their own unit.

    Parameters
    ----------
    fits
        By name. The fit of your own model needs `pm.compute_log_likelihood` first, and gets no refits.
    models
        Under the same names, the model of each loaded fit of `item_model`, which holds its response function.
    max_refits
        The most folds a fit. Only units with a high Pareto k are left out in refits; 0 makes none.
    cores, random_seed
        For the refits.
    progress
        Whether to show a bar; by default it shows in a terminal or a notebook.

    Returns
    -------
    DataFrame
        A row for each fit, the best first with `rank` 0. Higher is better in `elpd` (with its `se`), and
        lower in `AIC`, `BIC` and `SABIC`. `elpd_diff` is the distance from the best, so not positive; it is
        clear if it passes 4 and twice its error `dse`. `max_pareto_k` is from before any refit. `method`,
        `unit`, `n`, `n_parameters` and `max_log_likelihood` say how the figures arose, and `note` why any
        is missing or doubtful.

    Raises
    ------
    ValueError
        If the fits differ in their data, or in which outcomes they explain.

    Warns
    -----
    ConvergenceWarning
        If a fit has not converged. It then comes last, without a rank or a difference.

    Examples
    --------
    >>> import bayes_rt as brt
    >>> differences = brt.compare({"hm": hm_fit, "bihm": bihm_fit})[["elpd_diff", "dse"]]
    """
    if not isinstance(fits, Mapping) or isinstance(fits, xr.DataTree) or not fits:
        raise TypeError('compare takes a dict of fits by name, such as {"hm": fit, "bihm": other}.')
    max_refits = whole_number("max_refits", max_refits, least=0)
    cores = usable_cores(cores)
    seed = integer_seed(random_seed)
    for name in models or {}:
        check_choice("fit in models=", name, fits)
    candidates = {
        name: _candidate(name, with_model(fit, (models or {}).get(name))) for name, fit in fits.items()
    }
    check_same_data(
        {name: {"what is left out in turn": one.unit, **one.outcomes} for name, one in candidates.items()}
    )
    sound = [name for name, fit in fits.items() if not caveats(fit)]
    rows = {}
    terms = {}
    with progress_bar(progress, "Comparing", "fits", len(fits)) as bar:
        for name, candidate in candidates.items():
            result = _importance_sampled(candidate)
            maximum = Maximum(math.nan, math.nan, "AIC and BIC need a model that a bayes_rt builder made.")
            if candidate.model is not None:
                maximum = maximum_likelihood(candidate.model, candidate.fit)
                if name in sound:
                    result = refitted(result, candidate.model, max_refits, cores, np.random.default_rng(seed))
            rows[name] = _row(candidate, result, maximum)
            terms[name] = result.elpd[candidate.present]
            bar.update()
    if unsound := [name for name in fits if name not in sound]:
        warnings.warn(
            f"Not converged, and so not ranked: {listing(unsound)}.", ConvergenceWarning, stacklevel=3
        )
    return _ranked(rows, terms, sound)
