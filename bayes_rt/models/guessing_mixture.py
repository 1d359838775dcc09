"""The mixture of engaged responses and guesses."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import pymc as pm
import pytensor
import pytensor.tensor as pt

from ..backend.operations import Derive
from ..data import Design, GroupTerm, Trials, checked_keywords, read_trials
from ..data.names import check_share
from ..engines.trials.mixture import Layout, MixtureOutcomes, States
from ..parts.trials.group_effects import (
    check_distinct,
    covariance,
    covariance_defaults,
    effect_names,
    per_unit,
    sampled_effects,
    slope_defaults,
)
from ..parts.variables import POSITIVE, PROBABILITY, data_variables, log_unit_shift, observe, parameter
from ..priors import Prior, PriorTable, merge_priors
from .recipe import Arrays, Recipe, attach
from .record import Record

PARTS = ("engaged", "guess", "engagement")
PARAMETERS = ("coefficients", "engaged_sigma", "guess_sigma", "p_correct")
# What one trial typically tells of each part's linear predictor, as a precision.
_INFORMATION = {"engaged": 6.0, "guess": 1.0, "engagement": 0.04}
# Ways in which guesses can lie among the times: the quantile at the centre of the engaged times and of the
# guesses, the share engaged, and each state's SD over that of all times.
_SPLITS = {
    "a small fast cluster": (0.55, 0.03, 0.9, 0.8, 0.5),
    "a broad background": (0.55, 0.4, 0.7, 0.6, 1.3),
    "two halves": (0.75, 0.25, 0.5, 0.6, 0.6),
    "the majority": (0.95, 0.4, 0.15, 0.5, 0.8),
}


def merged_groups(trials: Trials) -> tuple[GroupTerm, ...]:
    """One term for each grouping factor, over all three predictors, whose leading blocks are correlated."""
    by_factor: dict[str, list[tuple[str, GroupTerm]]] = {}
    for part in PARTS:
        for group in trials.predictors[part].groups:
            by_factor.setdefault(group.factor, []).append((part, group))
    return tuple(
        GroupTerm(
            factor,
            own[0][1].levels,
            own[0][1].codes,
            np.hstack([group.matrix for _, group in own]),
            tuple(f"{part}_{term}" for part, group in own for term in group.terms),
            tuple(
                block and block * len(PARTS) + PARTS.index(part)
                for part, group in own
                for block in group.blocks
            ),
        )
        for factor, own in by_factor.items()
    )


def _part_of(term: str) -> str:
    return term.split("_")[0]


@dataclass(frozen=True)
class MixtureFamily:
    """The Family of mixtures. Its coefficients are the three predictors' own, then all group effects."""

    chance: float
    unit = "trial"

    def layout(self, data: Trials) -> Layout:
        fixed = [(part, column) for part in PARTS for column in data.predictors[part].matrix.T]
        parts, values = [part for part, _ in fixed], [column for _, column in fixed]
        places = [np.full(len(data.outcome), n) for n in range(len(fixed))]
        size = len(fixed)
        for group in merged_groups(data):
            for term, column in zip(group.terms, group.matrix.T, strict=True):
                parts.append(_part_of(term))
                values.append(column)
                places.append(size + group.codes)
                size += len(group.levels)
        numbers = np.array([PARTS.index(part) for part in parts])
        return Layout(
            numbers, np.array(places).T, np.array(values).T, np.asarray(size), np.asarray(self.chance)
        )

    def outcomes(self, data: Trials) -> np.ndarray:
        return np.column_stack(
            [data.outcome, np.full(len(data.outcome), -1) if data.correct is None else data.correct]
        )

    def observations(self, data: Trials) -> Arrays:
        return {"trial_outcomes": self.outcomes(data), **self.layout(data)._asdict()}

    def simulate(self, data: Trials, parameters: Arrays, rng: np.random.Generator) -> tuple[Trials, Arrays]:
        values = [parameters[name] for name in PARAMETERS]
        times, correct = MixtureOutcomes().draw(rng, self.outcomes(data), *self.layout(data), *values).T
        return data.with_outcomes(times, None if data.correct is None else correct), {}

    def states(self, data: Trials, draws: Arrays) -> Any:
        """For one draw after another: each trial's log likelihood, and its probability of being a guess."""
        states = States(self.outcomes(data), self.layout(data))
        return (states(list(values)) for values in zip(*(draws[name] for name in PARAMETERS), strict=True))

    def log_likelihood(self, data: Trials, draws: Arrays) -> np.ndarray:
        return np.stack([log_likelihood for log_likelihood, _ in self.states(data, draws)])

    def draw_latent(
        self, data: Trials, draws: Arrays, rng: np.random.Generator, most: int | None = None
    ) -> Arrays:
        return {}

    def starts(self, data: Trials) -> list[Arrays]:
        """Each split of the times, with errors as guesses or not; and each condition as the split."""
        log_times = np.log(data.outcome)
        spread = max(log_times.std(), 0.05)

        def start(split: tuple[float, ...], p_correct: float, **others: float) -> Arrays:
            engaged, guess = np.quantile(log_times, split[:2]) - [0, 0.01]
            values = {
                "engaged_Intercept": engaged,
                "guess_Intercept": guess,
                "p_engaged": split[2],
                "engaged_sigma": split[3] * spread,
                "guess_sigma": split[4] * spread,
                "p_correct": p_correct,
            }
            values |= dict.fromkeys(effect_names(merged_groups(data)), 0.0) | others
            return {name: np.asarray(value) for name, value in values.items()}

        accuracies = (0.99,) if data.correct is None else (0.85, 0.99)
        engagement = data.predictors["engagement"]
        starts = [start(split, p_correct) for split in _SPLITS.values() for p_correct in accuracies]
        for term, column in zip(engagement.terms, engagement.matrix.T, strict=True):
            for sign in (1, -1) if term != "Intercept" else ():
                slope = {f"engagement_{term}": sign * per_unit(column, 4.0)}
                starts.append(start(_SPLITS["two halves"], accuracies[0], **slope))
        return starts


def _defaults(trials: Trials) -> dict[str, Prior]:
    time = (round(log_unit_shift(trials.time_unit) - 0.5, 1), 1.0)
    defaults: dict[str, Prior] = {}
    for part, intercept, slope in zip(PARTS, (time, time, (0.0, 1.0)), (0.3, 0.3, 1.0), strict=True):
        predictor = trials.predictors[part]
        if "Intercept" not in predictor.terms:
            raise ValueError(f"{part}={predictor.formula!r} has no intercept, and the mixture needs one.")
        own = slope_defaults(predictor.matrix, predictor.terms, intercept, slope)
        defaults |= {f"{part}_{term}": prior for term, prior in own.items()}
        check_distinct([*own, "sigma"])
    del defaults["engagement_Intercept"]
    return {
        **defaults,
        **dict.fromkeys(("engaged_sigma", "guess_sigma"), Prior("LogNormal", mu=-0.9, sigma=0.45)),
        "p_engaged": Prior("Beta", alpha=8, beta=2),
        **({} if trials.correct is None else {"p_correct": Prior("Beta", alpha=30, beta=2)}),
        **covariance_defaults(merged_groups(trials), 0.4),
    }


def _coefficients(priors: PriorTable, trials: Trials) -> dict[str, Any]:
    """The three predictors' own coefficients. Guesses are faster by construction, which labels the states."""
    engaged: Any = priors["engaged_Intercept"]
    guess: Any = priors["guess_Intercept"]
    if (
        not isinstance(guess, Prior)
        and (engaged.support[0] if isinstance(engaged, Prior) else engaged) < guess
    ):
        raise ValueError(
            "Guesses are the faster state, so with guess_Intercept fixed, engaged_Intercept needs "
            f"lower={guess}."
        )
    intercepts = {"engaged": parameter(priors, "engaged_Intercept")}
    intercepts["guess"] = parameter(priors, "guess_Intercept", below=intercepts["engaged"])
    intercepts["engagement"] = pm.math.logit(parameter(priors, "p_engaged", None, PROBABILITY))
    return {
        f"{part}_{term}": intercepts[part] if term == "Intercept" else parameter(priors, f"{part}_{term}")
        for part in PARTS
        for term in trials.predictors[part].terms
    }


def _mean_log_time(outcomes: np.ndarray) -> float:
    return np.log(outcomes[:, 0]).mean()


def _crude_effects(groups: tuple[GroupTerm, ...], guess_intercept: Any, outcomes: Any) -> list[Any]:
    """Each effect's estimate and precision.

    Many trials pin down a person's effect plus its coefficient. Whitening undoes that tie where it is
    linear, but guess_Intercept is sampled as a log gap, so its effects are estimated as a sum with it.
    """
    crude = []
    estimates = {"guess_Intercept": Derive(_mean_log_time, "float64", 0)(outcomes) - guess_intercept}
    for group in groups:
        for term, column in zip(group.terms, group.matrix.T, strict=True):
            precision = _INFORMATION[_part_of(term)] * np.bincount(group.codes, column**2, len(group.levels))
            crude.append(
                (estimates.pop(term, 0.0) + pytensor.shared(0 * precision), pytensor.shared(precision))
            )
    return crude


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
    chance: float = 0.5,
    priors: Mapping[str, Any] | None = None,
    contrasts: Mapping[str, Any] | None = None,
    missing_times: Any = (),
    time_limit: float | None = None,
    check_times: bool = True,
) -> pm.Model:
    """A mixture of engaged responses and faster guesses, with the state of each trial summed out.

    ::

        engaged, with probability p: log time ~ Normal(engaged predictor, engaged_sigma), right with p_correct
        guessing:                    log time ~ Normal(guess predictor, guess_sigma), right with chance
        logit p = logit p_engaged + engagement predictor;    guess_Intercept < engaged_Intercept

    Effects that share a grouping factor are correlated across the three predictors. They stay in the
    model, as variables such as `subj_engaged_Intercept`.

    Parameters
    ----------
    trials
        A row per trial, or a design.
    time, time_unit
        The column of times, and "ms", "s" or "min".
    correct
        The column of accuracy, 0 or 1. Without it the model is of times only.
    engaged, guess, engagement
        Right-hand sides in the style of lme4, such as ``"x + (x|subj)"``.
    chance
        The probability that a guess is right: 1/4 with four options.
    priors
        Priors, or numbers to fix parameters, by name; `default_priors` lists them. ``{"p_correct": 1}``
        makes every error a guess.
    contrasts, missing_times, time_limit, check_times
        As in `mixed_model`.

    Examples
    --------
    >>> import bayes_rt as brt
    >>> design = brt.between_subjects(subjects=2, conditions={"x": [-0.5, 0.5]}, items=100)
    >>> model = brt.guessing_mixture(design, time_unit="ms", engaged="x")
    >>> "engaged_x" in model.named_vars
    True
    """
    check_share("chance", chance, "0.25 for four options")
    reading = {
        "contrasts": contrasts,
        "missing_times": missing_times,
        "time_limit": time_limit,
        "check_times": check_times,
    }
    formulas = dict(zip(PARTS, (engaged, guess, engagement), strict=True))
    data = read_trials(
        trials, outcome=time, formulas=formulas, is_time=True, time_unit=time_unit, correct=correct, **reading
    )
    groups = merged_groups(data)
    family = MixtureFamily(float(chance))
    merged = merge_priors(_defaults(data), priors)
    check_distinct(
        [
            *merged,
            "effect",
            "pair",
            "outcome",
            *Layout._fields,
            *effect_names(groups),
            *(g.factor for g in groups),
        ]
    )
    record = Record("guessing_mixture", {**formulas, "chance": family.chance}, merged, data)

    with pm.Model() as model:
        held = data_variables(family.observations(data))
        own = _coefficients(merged, data)
        sigmas = [parameter(merged, name, None, POSITIVE) for name in ("engaged_sigma", "guess_sigma")]
        p_correct = parameter({"p_correct": 1.0} | merged, "p_correct", None, PROBABILITY, closed=True)
        crude = _crude_effects(groups, own["guess_Intercept"], held["trial_outcomes"])
        effects = sampled_effects(merged, groups, *covariance(merged, groups), crude)
        parameters = dict(
            zip(
                PARAMETERS,
                (pt.concatenate([pt.stack([*own.values()]), *effects]), *sigmas, p_correct),
                strict=True,
            )
        )
        layout = [held[name] for name in Layout._fields]
        observe("outcome", MixtureOutcomes(), held["trial_outcomes"], *layout, *parameters.values())
    title = "mixture of engaged responses and guesses"
    stated = (
        f"engaged log time ~ {engaged}; guessing log time ~ {guess}; logit of engagement ~ {engagement}; "
        f"a guess is right with probability {chance:g}"
    )
    return attach(model, Recipe(record, family, guessing_mixture, parameters, data.is_design, title, stated))
