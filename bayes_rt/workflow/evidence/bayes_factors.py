"""Marginal likelihoods and Bayes factors, each with its Monte Carlo error and a verdict."""

import functools
import math
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pymc as pm
import scipy
import xarray as xr

from ...backend.threads import usable_cores
from ...data import check_choice, checked_keywords
from ...data.names import whole_number
from ...models.prior_listing import as_model
from ..resources import integer_seed, progress_bar
from ..sampling.convergence import ConvergenceWarning
from ..sampling.fits import check_has_data
from ..sampling.settings import Settings
from .estimation import METHODS, Evidence, FactorEstimator, Hypothesis, marginal
from .intervals import IntervalEstimator
from .nulls import Null, interval_in, null_model
from .same_data import check_same_data
from .statements import factor_text, interval_hypotheses, model_hypotheses, statement

DEFAULT_MCSE: float = 0.05
DEFAULT_MAX_DRAWS: int = 16_000


def _verdict(problems: tuple[str, ...]) -> str:
    return " ".join(["NOT reliable.", *problems]) if problems else "Reliable."


@dataclass(frozen=True)
class MarginalLikelihood:
    """The log of the density of the data under a model, with times in their own unit.

    Attributes
    ----------
    log_value, mcse
        The estimate and its Monte Carlo standard error.
    reliable, problems
        Whether the sampler converged, the error asked for was met and any repetitions agree; and if not, why.
    repetitions
        The independent estimates, of which `log_value` is the mean.
    """

    log_value: float
    mcse: float
    reliable: bool
    problems: tuple[str, ...]
    method: str
    repetitions: tuple[float, ...]
    random_seed: int

    def __str__(self) -> str:
        return f"Log marginal likelihood {self.log_value:.3f} +- {self.mcse:.3f}. {_verdict(self.problems)}"


@dataclass(frozen=True, repr=False)
class BayesFactor:
    """How much more probable the data are under the alternative than under the null.

    Attributes
    ----------
    log_bf10, mcse
        The natural log of the factor, and its Monte Carlo standard error. That is also the factor's
        relative error: 0.02 means 2%.
    method
        The route that was taken: see `bayes_factor`.
    alternative, null, setting
        The two hypotheses in words, with the priors in which they differ, and any model that they share.
    reliable, problems, repetitions
        As for `MarginalLikelihood`.
    """

    log_bf10: float
    mcse: float
    reliable: bool
    problems: tuple[str, ...]
    method: str
    repetitions: tuple[float, ...]
    random_seed: int
    alternative: str
    null: str
    setting: str

    @property
    def bf10(self) -> float:
        """The factor; beyond 1e308 it is infinite, and `log_bf10` holds it."""
        return math.exp(self.log_bf10) if self.log_bf10 < 709 else math.inf

    @property
    def bf01(self) -> float:
        return math.exp(-self.log_bf10) if self.log_bf10 > -709 else math.inf

    @property
    def statement(self) -> str:
        """The result with both hypotheses and the prior, as a sentence for a paper."""
        return statement(self.log_bf10, self.mcse, self.alternative, self.null, self.setting)

    def __repr__(self) -> str:
        return (
            f"BF10 = {factor_text(self.log_bf10)} (log {self.log_bf10:.3f} +- {self.mcse:.3f}, "
            f"{self.method}). {_verdict(self.problems)}\n{self.statement}"
        )


def hypotheses(
    alternative: pm.Model | xr.DataTree, null: Null, assume_normalised: bool = False
) -> tuple[Hypothesis, Hypothesis]:
    """Two normalised models of the same data."""
    first = Hypothesis(as_model(alternative), assume_normalised)
    second = Hypothesis(null_model(first.model, null), assume_normalised)
    check_same_data({"the alternative": first.outcomes(), "the null": second.outcomes()})
    return first, second


def factor_of(
    alternative: pm.Model | xr.DataTree, null: Null, method: str = "auto", assume_normalised: bool = False
) -> tuple[Callable[..., Evidence], tuple[str, str, str]]:
    """The function of (settings, target, rng, bar) that estimates a factor, and the hypotheses in words."""
    model = as_model(alternative)
    check_has_data(model)
    if (interval := interval_in(model, null)) is not None:
        if method != "auto":
            raise ValueError("An interval null chooses its own route. Leave out method=.")
        return IntervalEstimator(Hypothesis(model, assume_normalised), interval), interval_hypotheses(
            model, interval
        )
    first, second = hypotheses(model, null, assume_normalised)
    check_has_data(second.model)
    estimator = FactorEstimator(first, second, method)
    return functools.partial(estimator, None), model_hypotheses(model, second.model)


def evidence_settings(mcse: float, draws: int, max_draws: int, cores: int | None) -> Settings:
    if not mcse > 0:
        raise ValueError(f"mcse must be positive, such as 0.02 for an error of 2%, not {mcse!r}.")
    draws = whole_number("draws", draws, least=100)
    return Settings(
        draws=draws, cores=usable_cores(cores), max_draws=max(draws, whole_number("max_draws", max_draws))
    )


def _repeated(
    once: Callable[..., Evidence], repetitions: int, random_seed: Any, progress: bool | None
) -> tuple[Any, ...]:
    """The fields of a result, from independent runs."""
    seed = integer_seed(random_seed)
    count = whole_number("repetitions", repetitions)
    values, errors, methods = [], [], []
    problems: list[str] = []
    with progress_bar(progress, "Sampling", "draws") as bar:
        for repetition in range(count):
            found = once(np.random.default_rng([seed, repetition]), bar)
            values.append(found.estimate.value)
            errors.append(found.estimate.error)
            problems += found.problems
            methods.append(found.method)
    value = float(np.mean(values))
    variance = float(np.mean(np.square(errors)))
    if count > 1 and variance and scipy.stats.chi2.sf(count * np.var(values) / variance, count - 1) < 1e-3:
        problems.append(
            f"The repetitions spread by {np.std(values, ddof=1):.3g}, more than their errors allow."
        )
        variance = float(np.var(values, ddof=1))
    if problems:
        warnings.warn(_verdict(tuple(dict.fromkeys(problems))), ConvergenceWarning, stacklevel=4)
    method = " and ".join(dict.fromkeys(methods))
    return (
        value,
        math.sqrt(variance / count),
        not problems,
        tuple(dict.fromkeys(problems)),
        method,
        tuple(values),
        seed,
    )


@checked_keywords
def marginal_likelihood(
    model: pm.Model | xr.DataTree,
    *,
    method: str = "auto",
    mcse: float = DEFAULT_MCSE,
    repetitions: int = 1,
    draws: int = 1000,
    max_draws: int = DEFAULT_MAX_DRAWS,
    assume_normalised: bool = False,
    cores: int | None = None,
    random_seed: int | np.random.Generator | None = None,
    progress: bool | None = None,
) -> MarginalLikelihood:
    """The marginal likelihood of any normalised, continuous PyMC model.

    Parameters
    ----------
    model
        A model, or the fit of a builder's model, which is then sampled anew.
    method : {"auto", "bridge", "importance"}
        As in `bayes_factor`.
    mcse
        The Monte Carlo error of the log to reach. It allows for autocorrelation.
    repetitions
        The number of independent runs, sampling included, to average and to hold against their errors.
    draws, max_draws
        The draws in each of four chains to start with, and the most.
    assume_normalised
        Accept a `pm.Potential` or an ordered transform, whose constant you have included yourself.
    cores, random_seed, progress
        As in `sample`.

    Examples
    --------
    >>> log_evidence = marginal_likelihood(model, random_seed=1).log_value
    """
    check_choice("method", method, [name for name in METHODS if name != "conditional"])
    settings = evidence_settings(mcse, draws, max_draws, cores)
    hypothesis = Hypothesis(as_model(model), assume_normalised)
    check_has_data(hypothesis.model)
    fields = _repeated(
        lambda rng, bar: marginal(hypothesis, None, settings, mcse, rng, bar, method=method),
        repetitions,
        random_seed,
        progress,
    )
    return MarginalLikelihood(*fields)


@checked_keywords
def bayes_factor(
    alternative: pm.Model | xr.DataTree,
    null: Null,
    *,
    method: str = "auto",
    mcse: float = DEFAULT_MCSE,
    repetitions: int = 1,
    draws: int = 500,
    max_draws: int = DEFAULT_MAX_DRAWS,
    assume_normalised: bool = False,
    cores: int | None = None,
    random_seed: int | np.random.Generator | None = None,
    progress: bool | None = None,
) -> BayesFactor:
    """The Bayes factor of two models of the same data. Above 1 it favours the alternative.

    It depends on the priors far more than a posterior does: see `sensitivity`.

    Parameters
    ----------
    alternative
        A model, or the fit of a builder's model.
    null
        The same, or a dict of what the null fixes, such as ``{"x": 0}`` or ``{"sd[subj: x]": 0}``. The keys
        are those of `population_table`. A pair is an interval: ``{"x": (-0.02, 0.02)}`` sets outside against
        inside, and ``{"x": (-math.inf, 0)}`` positive against negative, each with the model's prior cut to
        its side. An interval may also be about a derived quantity, such as ``"effect_in_ms[x]"``.
    method : {"auto", "bridge", "conditional", "importance"}
        "conditional" needs one fit, and serves a mixed model whose null fixes coefficients with normal
        priors: BF01 is the posterior mean of their exact conditional density at the null, over their
        prior density there. "importance" needs no fit, and serves mixed and joint models whose group effects
        are sampled. "auto" takes these unless their weights are too uneven, and else the bridge.
    mcse, repetitions, draws, max_draws, assume_normalised, cores, random_seed, progress
        As in `marginal_likelihood`.

    Examples
    --------
    >>> sentence = bayes_factor(model, {"x": 0}, random_seed=1).statement
    """
    check_choice("method", method, METHODS)
    settings = evidence_settings(mcse, draws, max_draws, cores)
    once, words = factor_of(alternative, null, method, assume_normalised)
    fields = _repeated(lambda rng, bar: once(settings, mcse, rng, bar), repetitions, random_seed, progress)
    return BayesFactor(*fields + words)
