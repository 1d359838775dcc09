"""Leave-one-out cross-validation of one fit: by importance sampling, and by refits where that fails."""

import math
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np
import pymc as pm
from arviz_stats.base import array_stats
from scipy.special import logsumexp

from ...backend.threads import one_blas_thread
from ...models.recipe import Arrays, recipe_of
from ...models.record import pick
from ..fitted import family_of, with_units
from ..sampling.posterior import CompiledModel, Posterior
from ..sampling.runs import run_sampler
from ..sampling.settings import Settings

# Pointwise log likelihoods are handled this many at a time, and wait on disk beyond this many bytes.
_CHUNK, _IN_MEMORY = 2_000_000, 2**27
# Smoothing takes a millisecond a unit, and changes nothing where no weight is many times the mean. So it is
# done for the units with so high a weight, and for this many of the most uneven in any case.
_UNEVEN, _LEAST_SMOOTHED = 3.0, 1000
# A fold leaves out at most this share of the units, as long as the folds allowed can hold them all.
_FOLD_SHARE = 0.05
_SHORT_RUN = Settings(draws=500, chains=2, max_draws=2000, min_ess=100, max_r_hat=1.05)

# The log likelihood of every unit at some of the draws.
Pointwise = Callable[[slice], np.ndarray]


@dataclass(frozen=True, eq=False)
class CrossValidation:
    """Each unit's expected log predictive density, and how it was found.

    `doubtful` holds the units whose Pareto k is too high and that no converged refit has served.
    """

    elpd: np.ndarray
    pareto_k: np.ndarray
    doubtful: np.ndarray
    n_refitted: int = 0
    n_folds: int = 0


def draws_for(n_units: int) -> int:
    """The most draws to use: fewer for large data, where one unit hardly moves the posterior."""
    return int(np.clip(40_000_000 // n_units, 1000, 4000))


def _batches(n_draws: int, n_units: int) -> Iterator[slice]:
    size = max(_CHUNK // n_units, 1)
    return (slice(start, start + size) for start in range(0, n_draws, size))


def _by_unit(pointwise: Pointwise, first: np.ndarray, n_draws: int) -> Iterator[np.ndarray]:
    """All draws of a chunk of units at a time.

    The likelihood comes by draw, since a trial's term may depend on all other trials, so it passes through
    a file. That holds differences from the first draw, for which single precision is ample.
    """
    with tempfile.SpooledTemporaryFile(_IN_MEMORY) as store:
        for batch in _batches(n_draws, len(first)):
            store.write((pointwise(batch) - first).astype(np.float32).tobytes())
        for units in _batches(len(first), n_draws):
            chunk = np.empty((n_draws, len(first[units])), np.float32)
            for n, row in enumerate(chunk):
                store.seek(chunk.itemsize * (n * len(first) + units.start))
                store.readinto(row.data)
            yield (chunk + first[units]).T


def _smoothed(log_likelihood: np.ndarray) -> tuple[float, float]:
    """One unit's elpd and Pareto k."""
    # A unit whose likelihood does not depend on the draw, such as a blank person, needs no weights.
    if np.ptp(log_likelihood) < 1e-5:
        return log_likelihood.mean(), -math.inf
    try:
        return array_stats.loo(log_likelihood, chain_axis=None, draw_axis=-1)[:2]
    except ValueError:
        # A stuck chain, or a handful of draws, leaves no tail to fit.
        return math.log(len(log_likelihood)) - logsumexp(-log_likelihood), math.inf


def _left_out(log_likelihood: np.ndarray, share: float) -> np.ndarray:
    """The elpd and Pareto k of some units, of which at least the given share is smoothed."""
    lowest = log_likelihood.min(1)
    # The weights are the inverse likelihoods, so this is their mean over the largest of them.
    evenness = np.exp(lowest[:, None] - log_likelihood).mean(1)
    results = np.column_stack([lowest - np.log(evenness), np.full(len(lowest), -np.inf)])
    count = max(math.ceil(share * len(lowest)), np.count_nonzero(~(evenness > 1 / _UNEVEN)))
    for unit in np.argsort(np.nan_to_num(evenness))[:count]:
        results[unit] = _smoothed(log_likelihood[unit])
    return results


def importance_sampled(pointwise: Pointwise, n_draws: int) -> CrossValidation:
    """Pareto-smoothed importance sampling (Vehtari, Gelman and Gabry 2017)."""
    with one_blas_thread():
        (first,) = pointwise(slice(1))
        chunks = [
            _left_out(chunk, _LEAST_SMOOTHED / len(first)) for chunk in _by_unit(pointwise, first, n_draws)
        ]
    elpd, pareto_k = np.concatenate(chunks).T
    limit = min(1 - 1 / math.log10(n_draws), 0.7)
    return CrossValidation(elpd, pareto_k, np.flatnonzero(~(pareto_k <= limit)))


def _predictive(model: pm.Model, draws: Arrays, n_units: int, fold: np.ndarray) -> np.ndarray:
    """The log of the mean likelihood of the fold's units."""
    family, data, n_draws = family_of(model), recipe_of(model).record.data, len(next(iter(draws.values())))
    sums = [
        logsumexp(family.log_likelihood(data, pick(draws, batch))[:, fold], axis=0)
        for batch in _batches(n_draws, n_units)
    ]
    return logsumexp(sums, axis=0) - math.log(n_draws)


def refitted(
    result: CrossValidation, model: pm.Model, most_folds: int, cores: int, rng: np.random.Generator
) -> CrossValidation:
    """Replace the doubtful units' values by those from fits that leave them out, a fold at a time."""
    n_units, doubtful = len(result.elpd), result.doubtful
    needed = max(math.ceil(len(doubtful) / max(_FOLD_SHARE * n_units, 1)), 2)
    n_folds = min(needed, len(doubtful), most_folds)
    if not n_folds or n_units < 2:
        return result
    compiled = CompiledModel(model)
    elpd = result.elpd.copy()
    unconverged = [doubtful[:0]]
    for fold in np.array_split(rng.permutation(doubtful), n_folds):
        smaller = with_units(compiled.recipe, np.delete(np.arange(n_units), fold))
        rest = recipe_of(smaller).record.data
        posterior = Posterior(compiled, family_of(smaller).observations(rest))
        run = run_sampler(posterior, rest, replace(_SHORT_RUN, cores=cores), rng)
        if run.verdict.converged:
            elpd[fold] = _predictive(model, run.posterior.parameters(run.chains.rows), n_units, fold)
        else:
            unconverged.append(fold)
    left = np.concatenate(unconverged)
    return CrossValidation(elpd, result.pareto_k, left, len(doubtful) - len(left), n_folds)
