"""Time and accuracy of an experiment's trials in one model."""

from collections.abc import Mapping
from typing import Any

import pandas as pd
import pymc as pm

from ..data import Design, Trials, check_choice, checked_keywords, read_trials, split_formula
from ..parts.trials.coefficients import choose_priors
from ..parts.trials.families import FAMILIES
from .record import Record
from .trial_models import Predictors, check_scale, one_state_model, outcome_defaults


@checked_keywords
def joint_model(
    trials: pd.DataFrame | Design | Trials,
    *,
    time: str,
    accuracy: str,
    time_unit: str | None = None,
    family: str = "lognormal",
    sigma: str | None = None,
    priors: Mapping[str, Any] | None = None,
    contrasts: Mapping[str, Any] | None = None,
    missing_times: Any = (),
    time_limit: float | None = None,
    check_times: bool = True,
) -> pm.Model:
    """A mixed model of times and a logistic one of accuracy, whose group effects are correlated.

    ::

        log time ~ Normal(time predictor, sigma);    logit P(right) = accuracy predictor
        a level's effects in both ~ multivariate normal with SDs `sd` and correlations `corr`

    A condition that is slower and less accurate is harder. One that is slower and more accurate, where
    `time_x` and `accuracy_x` have the same sign, may only trade speed for accuracy.

    Parameters
    ----------
    trials
        A row per trial, or a design.
    time, accuracy
        Formulas in the style of lme4, such as ``"rt ~ x + (x|subj)"`` and ``"acc ~ x + (1|subj)"``.
    time_unit : {"ms", "s", "min"}
    family : {"lognormal", "shifted_lognormal", "normal"}
        That of the times.
    priors
        Priors, or numbers to fix parameters: `time_Intercept`, `time_x`, `accuracy_Intercept`, `accuracy_x`,
        `sigma`, `shift`, `sd` and `corr`.
    time_limit
        Times at or above it are right-censored, and the accuracy of those trials is unknown.
    sigma, contrasts, missing_times, check_times
        As in `mixed_model`.

    Examples
    --------
    >>> import bayes_rt as brt
    >>> design = brt.latin_square(subjects=40, items=16, conditions={"x": [-0.5, 0.5]})
    >>> formulas = {"time": "rt ~ x + (1|subj)", "accuracy": "acc ~ x + (1|subj)"}
    >>> model = brt.joint_model(design, time_unit="ms", **formulas)
    >>> model.coords["pair"]
    ('subj: time_Intercept, accuracy_Intercept',)
    """
    check_choice("family of times", family, [name for name, one in FAMILIES.items() if not one.is_binary])
    (outcome, time_terms), (correct, accuracy_terms) = split_formula(time), split_formula(accuracy)
    extra = {} if sigma is None else {"sigma": sigma}
    data = read_trials(
        trials,
        outcome=outcome,
        correct=correct,
        formulas={"time": time_terms, "accuracy": accuracy_terms} | extra,
        is_time=True,
        time_unit=time_unit,
        contrasts=contrasts,
        missing_times=missing_times,
        time_limit=time_limit,
        check_times=check_times,
    )
    predictors = Predictors(data)
    chosen = choose_priors(outcome_defaults(predictors, FAMILIES[family]), priors)
    check_scale(data, FAMILIES[family], chosen, priors or {})
    record = Record(
        "joint_model", {"time": time, "accuracy": accuracy, "family": family} | extra, chosen, data
    )
    formulas = "; ".join([time, accuracy, *(f"log sigma ~ {terms}" for terms in extra.values())])
    return one_state_model(
        record, joint_model, predictors, title="joint model of time and accuracy", formulas=formulas
    )
