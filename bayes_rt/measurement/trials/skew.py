"""Whether the data tell a fast state of guessing from the skew of ordinary times."""

import numpy as np
import xarray as xr
from scipy import optimize

from ...data import Trials
from ...models.recipe import Arrays
from ...models.record import Record, likelihood_draws
from ...models.trial_family import TrialFamily, trial_family
from ...parts.trials.families import BERNOULLI
from ...parts.trials.likelihood import GUESS_RATIO

# Below this overall rate nothing hangs on the question.
_SMALL_RATE = 0.05
# The mixture has three more parameters than a skewed distribution. By chance they gain this much in log
# likelihood once in fifty.
_LEAST_GAIN = 5.0
# Guesses whose median lies within this share of its bound are held there by it.
_AT_BOUND = 0.01
_DRAWS, _STEP = 100, 0.005
# Distributions of times without guesses, each with SciPy's name and a shape to start from.
_SKEWED = {
    "an ex-Gaussian": ("exponnorm", 2.0),
    "a shifted inverse Gaussian": ("invgauss", 0.3),
    "a shifted gamma": ("gamma", 3.0),
    "a shifted Weibull": ("weibull_min", 1.5),
}


def _best_skewed(log_times: np.ndarray, censored: np.ndarray) -> tuple[float, str]:
    """The highest log likelihood of a skewed distribution for times of about 1, and its name."""
    from scipy import stats  # slow to import, and seldom needed

    (times, counts), (limits, late) = (
        np.unique(np.exp(np.round(log_times[rows] / _STEP) * _STEP), return_counts=True)
        for rows in (~censored, censored)
    )

    def best(distribution: stats.rv_continuous, shape: float) -> float:
        def cost(point: np.ndarray) -> float:
            values = np.exp(point[0]), point[1], np.exp(point[2])
            total = counts @ distribution.logpdf(times, *values)
            total += late @ distribution.logsf(limits, *values) if late.size else 0.0
            return -total if np.isfinite(total) else 1e100

        start = 0.8 * times[0]
        scale = (np.exp(log_times).mean() - start) / distribution.mean(shape)
        origin = [np.log(shape), start, np.log(scale)]
        return -optimize.minimize(
            cost, origin, method="Nelder-Mead", options={"xatol": 0.01, "fatol": 0.05}
        ).fun

    with np.errstate(all="ignore"):
        return max((best(getattr(stats, key), shape), name) for name, (key, shape) in _SKEWED.items())


def _without_guesses(family: TrialFamily, data: Trials, draws: Arrays) -> tuple[float, str]:
    """The log likelihood if each trial keeps its typical time and accuracy, but has one skewed state."""
    centre, right = np.zeros((2, len(data.outcome)))
    count = len(draws["coefficients"])
    for n in range(count):
        for state in family.states(data, {name: values[n] for name, values in draws.items()}):
            centre += np.exp(state.log_share) * np.log(state.family.median(state.parameters)) / count
            right += np.exp(state.log_share) * BERNOULLI.mean(state.accuracy) / count
    censored = data.outcome >= data.time_limit
    total, name = _best_skewed(np.log(data.outcome) - centre, censored)
    if data.correct is not None:
        total += np.log(np.where(data.correct, right, 1 - right))[~censored].sum()
    return total - centre[~censored].sum(), name


def doubt_about_guesses(fit: xr.DataTree, record: Record) -> str:
    """Why a fit gives no guessing rate, or nothing if it gives one.

    The model without a shift makes no claim to tell guesses from skew, and is not questioned.
    """
    family, data, draws = trial_family(record), record.data, likelihood_draws(fit, _DRAWS)
    if "shift" not in draws:
        return ""
    count = len(draws["shift"])
    log_density, rate = np.full(len(data.outcome), -np.inf), 0.0
    for log_likelihood, guess in family.guess_states(data, draws):
        log_density, rate = (
            np.logaddexp(log_density, log_likelihood - np.log(count)),
            rate + guess.mean() / count,
        )
    if rate < _SMALL_RATE:
        return ""
    rival, name = _without_guesses(family, data, draws)
    medians = [
        fit["posterior"].to_dataset().get(f"{state}median_in_{data.time_unit}") for state in ("guess_", "")
    ]
    if (gain := log_density.sum() - rival) < _LEAST_GAIN:
        reason = (
            f"{name} distribution without guesses fits about as well or better (the mixture gains {gain:.1f} "
            f"in log likelihood, and needs {_LEAST_GAIN:g})"
        )
    elif _is_at_bound(*medians):
        reason = (
            f"the second state is as slow as the model allows ({GUESS_RATIO:g} of the engaged median), so "
            "that this bound sets its share"
        )
    else:
        return ""
    remedy = " Accuracy, given as correct=, may tell them apart." if data.correct is None else ""
    return f"No guessing rate is given, since these data do not tell guesses from skew: {reason}.{remedy}"


def _is_at_bound(guess: xr.DataArray | None, engaged: xr.DataArray | None) -> bool:
    """A median that is fixed is not in the posterior."""
    if guess is None or engaged is None:
        return False
    return abs(float((guess / engaged).median()) / GUESS_RATIO - 1) < _AT_BOUND
