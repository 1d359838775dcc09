"""`sample`, and the making of a fit from a run."""

import warnings
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import pymc as pm
import xarray as xr

from ...backend.numpy_program import Program
from ...backend.threads import usable_cores
from ...data import checked_keywords
from ...data.names import check_share, whole_number
from ...models.recipe import recipe_of
from ...models.record import LIKELIHOOD_GROUP, write_record
from ..resources import integer_seed, progress_bar
from .convergence import ConvergenceWarning
from .posterior import CompiledModel, Posterior
from .runs import Run, run_sampler
from .settings import Settings

_MAX_NUMBERS = 1_500_000_000
# A density that reads more bytes than this takes long enough for every draw to count.
_MUCH_DATA, _FEWER_DRAWS = 20_000, 500


def check_has_data(model: pm.Model) -> None:
    if recipe_of(model).is_design:
        raise ValueError(
            "This model was built on a design, which has no outcomes to fit. Use it with prior_check, "
            "simulate, calibrate or plan_sample_size, or build the model on data."
        )


def posterior_of(model: pm.Model) -> Posterior:
    """The compiled posterior of a model that has data."""
    check_has_data(model)
    return Posterior(CompiledModel(model))


def _labels(stated: Sequence[Any]) -> list[Any]:
    """Labels as a netCDF file can hold them: tuples, and labels of mixed kinds, become text."""
    if pd.Index(stated, tupleize_cols=False).dtype != object:
        return list(stated)
    return [", ".join(map(str, label)) if isinstance(label, tuple) else str(label) for label in stated]


def labelled(model: pm.Model, arrays: dict[str, np.ndarray], leading: tuple[str, ...]) -> xr.Dataset:
    variables, coords = {}, {}
    for name, values in arrays.items():
        stated = model.named_vars_to_dims.get(name) or [None] * (values.ndim - len(leading))
        dims = [dim or f"{name}_dim_{axis}" for axis, dim in enumerate(stated)]
        variables[name] = ((*leading, *dims), values)
        for dim, size in zip((*leading, *dims), values.shape, strict=True):
            labels = model.coords.get(dim)
            coords[dim] = np.arange(size) if labels is None else _labels(labels)
    return xr.Dataset(variables, coords)


def make_fit(run: Run, random_seed: int) -> xr.DataTree:
    compiled, draws = run.posterior.compiled, ("chain", "draw")
    model = compiled.model
    attributes, groups = write_record(compiled.recipe.record, random_seed)
    groups["posterior"] = labelled(model, run.variables, draws)
    coords = {dim: groups["posterior"][dim] for dim in draws}
    groups["sample_stats"] = xr.Dataset(
        {name: (draws, values) for name, values in run.chains.statistics.items()}, coords
    )
    if compiled.recipe.family is None:
        observed = Program([model.rvs_to_values[rv] for rv in model.observed_RVs])({})
        groups["observed_data"] = labelled(
            model, {rv.name: values for rv, values in zip(model.observed_RVs, observed, strict=True)}, ()
        )
    else:
        parameters: dict[str, Any] = {}
        for name, values in run.posterior.parameters(run.chains.points).items():
            dims = tuple(f"{name}_dim_{axis}" for axis in range(values.ndim - 2))
            fixed = values.strides[1] == 0
            parameters[name] = (dims, values[0, 0]) if fixed else ((*draws, *dims), values)
        groups[LIKELIHOOD_GROUP] = xr.Dataset(parameters, coords)
    fit = xr.DataTree.from_dict(dict(sorted(groups.items(), key=lambda group: group[0] != "posterior")))
    fit.attrs = attributes | run.verdict.to_attributes()
    return fit


@checked_keywords
def sample(
    model: pm.Model,
    *,
    draws: int | None = None,
    chains: int = 4,
    tune: int | None = None,
    target_accept: float | None = None,
    max_draws: int | None = None,
    cores: int | None = None,
    random_seed: int | np.random.Generator | None = None,
    progress: bool | None = None,
) -> xr.DataTree:
    """Draw from the posterior of any continuous PyMC model, and say whether the draws can be trusted.

    It looks for modes from several starts, whitens the posterior at the heaviest, and runs Hamiltonian Monte
    Carlo there: with trajectories of a set length where the posterior is nearly normal, and otherwise NUTS.
    If R-hat or the effective sample size fall short it draws more, and if transitions diverge it retunes
    with smaller steps. A model with no usable mode, or more than 2,500 parameters, gets ordinary adaptation.

    Parameters
    ----------
    model
        From a builder, or your own.
    draws, chains
        The least number of draws in each chain, and the number of chains. By default a chain starts with
        500 draws, or with 1,000 if the model is very quick to evaluate or `max_draws` is given.
    tune
        Warm-up draws; by default 50 to 150 if whitened and 1,000 if not.
    target_accept
        Asks for NUTS, and gives the acceptance rate to start from.
    max_draws
        The most draws a chain; by default 8,000, or `draws` if that is more. Set it to `draws` for a run of
        fixed length.
    cores
        By default all. The draws do not depend on it.
    random_seed
        The same seed gives the same draws. If none is given, the one used is stored in `fit.attrs`.
    progress
        Whether to show a bar; by default it shows in a terminal or a notebook.

    Returns
    -------
    xarray.DataTree
        An ArviZ result that also holds the data, priors, options and `verdict`.

    Warns
    -----
    ConvergenceWarning
        If the verdict is "not converged".

    Examples
    --------
    >>> import bayes_rt as brt
    >>> fit = brt.sample(brt.hm(data), random_seed=1)
    >>> brt.verdict(fit).converged
    True
    """
    if target_accept is not None:
        check_share("target_accept", target_accept, 0.9)
    least = Settings.draws if draws is None else whole_number("draws", draws, least=10)
    if max_draws is not None:
        least = min(least, whole_number("max_draws", max_draws, least=draws or 10))
    settings = Settings(
        draws=least,
        chains=whole_number("chains", chains),
        tune=None if tune is None else whole_number("tune", tune, least=20),
        target_accept=target_accept,
        cores=usable_cores(cores),
        max_draws=int(max_draws or max(Settings.max_draws, least)),
    )
    seed = integer_seed(random_seed)
    with progress_bar(progress, "Compiling", "draws") as bar:
        posterior = posterior_of(model)
        if draws is None and max_draws is None and posterior.bytes_read > _MUCH_DATA:
            settings = replace(settings, draws=_FEWER_DRAWS)
        if posterior.size * settings.chains * settings.draws > _MAX_NUMBERS:
            raise ValueError(
                f"{settings.chains} x {settings.draws:,} draws of {posterior.size:,} parameters pass the "
                f"limit of {_MAX_NUMBERS:,} numbers. Ask for fewer draws, or integrate the persons out."
            )
        bar.set_description_str("Sampling")
        bar.reset()
        run = run_sampler(
            posterior, posterior.compiled.recipe.record.data, settings, np.random.default_rng(seed), bar
        )
    fit = make_fit(run, seed)
    if not run.verdict.converged:
        warnings.warn(str(run.verdict), ConvergenceWarning, stacklevel=3)
    return fit
