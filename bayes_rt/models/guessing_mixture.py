"""The mixture of engaged responses and guesses."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
import pymc as pm
import pytensor
import pytensor.tensor as pt

from ..backend.aliases import Graph
from ..backend.pytensor_ops import Derive
from ..data import SECONDS_PER_UNIT, Design, Trials, check_choice, checked_keywords, read_trials
from ..data.names import check_share
from ..parts.trials.coefficients import P_CORRECT, P_ENGAGED, choose_priors
from ..parts.trials.families import FAMILIES, LOGNORMAL, OutcomeFamily, Scale
from ..parts.trials.group_effects import effect_names
from ..parts.trials.likelihood import GUESS_RATIO
from ..parts.trials.time_effects import effects_in_time
from ..parts.variables import POSITIVE, PROBABILITY, data_variables, named, parameter
from ..priors import Prior, PriorTable
from .record import Record
from .trial_family import trial_family
from .trial_models import Predictors, observe_trials

_TYPICAL_TRIALS = 32
_SHIFT_KNEE = 0.1  # seconds


def _defaults(predictors: Predictors, engaged: OutcomeFamily) -> dict[str, Prior]:
    data, is_shifted = predictors.data, "shift" in engaged.parameters
    for name, predictor in data.predictors.items():
        if "Intercept" not in predictor.terms:
            raise ValueError(f"{name}={predictor.formula!r} has no intercept, and the mixture needs one.")
    scales = {
        "engaged": engaged.scale(data.time_unit)._replace(spread=1.0),
        "guess": LOGNORMAL.scale(data.time_unit)._replace(spread=1.0),
        "engagement": Scale(0.0, 1.0, 1.0, 1.0 if is_shifted else 0.4),
        "accuracy": Scale(0.0, 1.0, 1.0, 1.0),
    }
    scalars = dict.fromkeys(("engaged_sigma", "guess_sigma"), Prior("LogNormal", mu=-0.9, sigma=0.45))
    # Where guesses are to be told from skew, the prior must allow that there are none.
    scalars["p_engaged"] = Prior("Beta", alpha=4, beta=1) if is_shifted else Prior("Beta", alpha=8, beta=2)
    if is_shifted:
        scalars["shift"] = engaged.default_priors(data.time_unit)["shift"]
    if data.correct is not None:
        # A firm prior would explain the errors of a hard task by guessing.
        scalars["p_correct"] = (
            Prior("Beta", alpha=6, beta=1.5) if is_shifted else Prior("Beta", alpha=30, beta=2)
        )
    return predictors.default_priors(scales, scalars)


def _check_order(priors: PriorTable) -> None:
    engaged, guess = priors.get("engaged_Intercept"), priors.get("guess_Intercept")
    if engaged is None or guess is None or isinstance(guess, Prior) or "shift" in priors:
        return
    if (engaged.support[0] if isinstance(engaged, Prior) else np.max(engaged)) < np.max(guess):
        raise ValueError(
            f"Guesses are the faster state, so with guess_Intercept fixed, engaged_Intercept needs "
            f"lower={guess}."
        )


def _mean_log_time(outcomes: np.ndarray) -> float:
    return np.log(outcomes.reshape(len(outcomes), -1)[:, 0]).mean()


def _at_means(data: Trials, name: str, coefficients: list[Graph]) -> Graph:
    return (pytensor.shared(data.predictors[name].matrix.mean(0)) * pt.stack(coefficients)).sum()


def _information(data: Trials, engagement: list[Graph], values: dict[str, Graph]) -> dict[str, Graph]:
    """What one trial tells of each linear predictor, as a precision. Some is lost with its state."""
    rows = np.random.default_rng(0).choice(data.predictors["engagement"].matrix, _TYPICAL_TRIALS)
    engaged = pt.sigmoid(pytensor.shared(rows) @ pt.stack(engagement))
    return {
        "engaged": 0.8 * engaged.mean() / values["engaged_sigma"] ** 2,
        "guess": 0.6 * (1 - engaged.mean()) / values["guess_sigma"] ** 2,
        "engagement": 0.4 * (engaged * (1 - engaged)).mean(),
        "accuracy": 0.05,
    }


def _model(record: Record, predictors: Predictors, **traits: Any) -> pm.Model:
    data, priors, parts = record.data, record.priors, predictors.coefficients
    with pm.Model():
        outcomes = data_variables(trial_family(record).observations(data))["trial_outcomes"]
        values: dict[str, Any] = {}
        engaged, slowest_guess = parts["engaged"].variables(priors)
        if "shift" in priors:
            # The shift trades off with the intercept along a ridge, which its log would bend further.
            knee = _SHIFT_KNEE / SECONDS_PER_UNIT[str(data.time_unit)]
            values["shift"] = parameter(priors, "shift", None, POSITIVE, closed=True, knee=knee)
            median = values["shift"] + pt.exp(_at_means(data, "engaged", engaged))
            slowest_guess = pt.log(GUESS_RATIO * median)
        # Guesses are faster by construction, which labels the states.
        guess, guess_intercept = parts["guess"].variables(priors, below=slowest_guess)
        engagement, p_engaged = parts["engagement"].variables(priors)
        engagement[0] += P_ENGAGED.forward(p_engaged)
        values |= {name: parameter(priors, name, None, POSITIVE) for name in ("engaged_sigma", "guess_sigma")}
        if "accuracy" in parts:
            accuracy, values["p_correct"] = parts["accuracy"].variables(priors)
        else:
            accuracy = []
            values["p_correct"] = parameter(
                {"p_correct": 1.0} | priors, "p_correct", None, PROBABILITY, closed=True
            )
        values["coefficients"] = pt.stack([*engaged, *guess, *engagement, *accuracy])
        effects_in_time(priors, data, "engaged", pt.stack(engaged), values.get("shift", 0.0))
        named(f"guess_median_in_{data.time_unit}", pt.exp(_at_means(data, "guess", guess)), None)

        # Many trials pin down a person's effect plus its coefficient. Whitening undoes that tie where it is
        # linear, but guess_Intercept is sampled as a log gap, so its effects are estimated as a sum with it.
        tied = [name for name in effect_names(data.groups) if name.endswith("_guess_Intercept")]
        estimates = dict.fromkeys(tied[:1], Derive(_mean_log_time, "float64", 0)(outcomes) - guess_intercept)
        information = _information(data, engagement, values)
        return observe_trials(
            record, guessing_mixture, predictors, values, information, estimates=estimates, **traits
        )


@checked_keywords
def guessing_mixture(
    trials: pd.DataFrame | Design | Trials,
    *,
    time: str = "rt",
    time_unit: str | None = None,
    correct: str | None = None,
    engaged: str = "1",
    guess: str = "1",
    engagement: str = "1",
    accuracy: str | None = None,
    chance: float = 0.5,
    family: str = "shifted_lognormal",
    priors: Mapping[str, Any] | None = None,
    contrasts: Mapping[str, Any] | None = None,
    missing_times: Any = (),
    time_limit: float | None = None,
    check_times: bool = True,
) -> pm.Model:
    """A mixture of engaged responses and faster guesses, with the state of each trial summed out.

    ::

        engaged, with probability p: log(time - shift) ~ Normal(engaged predictor, engaged_sigma)
                                     logit P(right) = logit p_correct + accuracy predictor
        guessing:                    log time ~ Normal(guess predictor, guess_sigma), right with chance
        logit p = logit p_engaged + engagement predictor;    the guesses' median < 0.6 of the engaged median

    Effects that share a grouping factor are correlated across the predictors. They stay in the model, as
    variables such as `subj_engaged_Intercept`.

    Parameters
    ----------
    trials
        A row per trial, or a design.
    time, time_unit
        The column of times, and "ms", "s" or "min".
    correct
        The column of accuracy, 0 or 1. Without it the model is of times only.
    engaged, guess, engagement, accuracy
        Right-hand sides in the style of lme4, such as ``"x + (x|subj)"``.
    chance
        The probability that a guess is right: 1/4 with four options.
    family : {"shifted_lognormal", "lognormal"}
        That of the engaged times. "lognormal" is the model of Nicenboim, Schad and Vasishth: it has no shift,
        and only guess_Intercept < engaged_Intercept. Its second state also takes up skew, so that it finds
        guesses where there are none.
    priors
        Priors, or numbers to fix parameters, by name; `default_priors` lists them. ``{"p_correct": 1}``
        makes every error a guess.
    contrasts, missing_times, time_limit, check_times
        As in `mixed_model`. The accuracy of a time-out is unknown.

    Examples
    --------
    >>> import bayes_rt as brt
    >>> design = brt.between_subjects(subjects=2, conditions={"x": [-0.5, 0.5]}, items=100)
    >>> model = brt.guessing_mixture(design, time_unit="ms", engaged="x")
    >>> "engaged_x" in model.named_vars
    True
    """
    check_share("chance", chance, "0.25 for four options")
    check_choice("family of engaged times", family, [name for name, one in FAMILIES.items() if one.is_time])
    formulas = {"engaged": engaged, "guess": guess, "engagement": engagement}
    formulas |= {} if accuracy is None else {"accuracy": accuracy}
    data = read_trials(
        trials,
        outcome=time,
        correct=correct,
        formulas=formulas,
        is_time=True,
        time_unit=time_unit,
        contrasts=contrasts,
        missing_times=missing_times,
        time_limit=time_limit,
        check_times=check_times,
    )
    if accuracy is not None and data.correct is None:
        raise ValueError("accuracy= is a formula for the accuracy, whose column must be named by correct=.")
    predictors = Predictors(data, {"engagement": P_ENGAGED, "accuracy": P_CORRECT})
    chosen = choose_priors(_defaults(predictors, FAMILIES[family]), priors)
    _check_order(chosen)
    record = Record("guessing_mixture", {**formulas, "chance": float(chance), "family": family}, chosen, data)
    stated = (
        f"engaged log time{' beyond a shift' if 'shift' in chosen else ''} ~ {engaged}; guessing log time ~ "
        f"{guess}; logit of engagement ~ {engagement}; "
        + ("" if accuracy is None else f"logit of engaged accuracy ~ {accuracy}; ")
        + f"a guess is right with probability {chance:g}"
    )
    return _model(record, predictors, title="mixture of engaged responses and guesses", formulas=stated)
