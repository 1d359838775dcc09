"""The mixed model: an outcome family over one linear predictor, and perhaps another for sigma."""

from collections.abc import Mapping
from typing import Any

import pandas as pd
import pymc as pm

from ..data import Design, Trials, check_choice, checked_keywords, read_trials, split_formula
from ..parts.trials.coefficients import choose_priors
from ..parts.trials.families import FAMILIES
from ..parts.variables import is_sampled
from .record import Record
from .trial_models import Predictors, check_scale, one_state_model, outcome_defaults


@checked_keywords
def mixed_model(
    formula: str,
    trials: pd.DataFrame | Design | Trials,
    *,
    family: str = "lognormal",
    time_unit: str | None = None,
    sigma: str | None = None,
    priors: Mapping[str, Any] | None = None,
    contrasts: Mapping[str, Any] | None = None,
    missing_times: Any = (),
    time_limit: float | None = None,
    check_times: bool = True,
    persons: str = "integrated",
) -> pm.Model:
    """A mixed model of times, accuracy or any other outcome, with crossed or nested grouping factors.

    ::

        location = predictors @ coefficients + group effects
        lognormal:  log time ~ Normal(location, sigma)      shifted_lognormal:  time = shift + a lognormal
        normal:     outcome ~ Normal(location, sigma)       bernoulli:          logit P(1) = location
        a level's effects ~ multivariate normal with SDs `sd` and correlations `corr`

    Coefficients refer to the predictors as given. Group effects are integrated out where the model is
    Gaussian in them, and sampled otherwise; `group_effects` lists them either way. A fit of times also has
    `median_in_UNIT` and `effect_in_UNIT`, in the time unit.

    Parameters
    ----------
    formula
        In the style of lme4, such as ``"rt ~ x + (x|subj) + (x|item)"``.
    trials
        A row per trial, or a design such as `latin_square` makes.
    family : {"lognormal", "shifted_lognormal", "normal", "bernoulli"}
        The first two are for times and need `time_unit`. "bernoulli" is for outcomes of 0 and 1.
    sigma
        A right-hand side for the log of sigma, such as ``"x"``. It adds `sigma_x`, and `sigma` is then the
        value where its predictors are 0.
    priors
        Priors, or numbers to fix parameters: `Intercept`, each term's name, `sigma`, `shift`, `sd` and
        `corr`, or single ones such as ``"sd[subj: x]"``. ``{"x": 0}`` makes the null model of x, which keeps
        the group-level slopes.
    contrasts
        For a text predictor: its baseline level, ``"sum"``, a number for each level, or a matrix with a row
        for each level.
    time_limit
        Times at or above it are right-censored. ``math.inf`` accepts many times equal to the largest.
    missing_times, check_times
        Codes that mean no outcome, and False to accept times that look implausible.
    persons : {"integrated", "sampled"}
        "sampled" gives a plain PyTensor graph with a variable for each effect, such as `subj_Intercept`.

    Examples
    --------
    >>> import bayes_rt as brt
    >>> design = brt.latin_square(subjects=40, items=16, conditions={"x": [-0.5, 0.5]})
    >>> model = brt.mixed_model("rt ~ x + (x|subj) + (x|item)", design, time_unit="ms")
    >>> [variable.name for variable in model.free_RVs]
    ['Intercept', 'x', 'sigma', 'sd', 'corr']
    """
    check_choice("family", family, FAMILIES)
    distribution, (outcome, right) = FAMILIES[family], split_formula(formula)
    if sigma is not None and "sigma" not in distribution.parameters:
        raise ValueError(f"The {family} family has no sigma. Leave sigma= out.")
    data = read_trials(
        trials,
        outcome=outcome,
        formulas={"mean": right} | ({} if sigma is None else {"sigma": sigma}),
        is_time=distribution.is_time,
        is_binary=distribution.is_binary,
        time_unit=time_unit,
        contrasts=contrasts,
        missing_times=missing_times,
        time_limit=time_limit,
        check_times=check_times,
    )
    predictors = Predictors(data)
    chosen = choose_priors(outcome_defaults(predictors, distribution), priors)
    check_scale(data, distribution, chosen, priors or {})
    options = {"formula": formula, "family": family, "persons": persons}
    record = Record("mixed_model", options | ({} if sigma is None else {"sigma": sigma}), chosen, data)
    return one_state_model(
        record,
        mixed_model,
        predictors,
        by_graph=is_sampled(persons),
        title=f"{family.replace('_', ' ').replace('bernoulli', 'logistic')} mixed model",
        formulas=formula if sigma is None else f"{formula}; log sigma ~ {sigma}",
    )
