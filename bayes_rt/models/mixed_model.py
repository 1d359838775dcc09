"""The linear mixed model, for times on the log scale or for any outcome as it is."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import pymc as pm
import pytensor
import pytensor.tensor as pt

from ..data import (
    SECONDS_PER_UNIT,
    Design,
    Predictor,
    Trials,
    check_choice,
    checked_keywords,
    read_trials,
    split_formula,
)
from ..engines.trials.mixed import (
    MAX_COLUMNS,
    MAX_CROSSED,
    EffectsPosterior,
    Layout,
    MixedOutcomes,
    draw_effects,
)
from ..parts.trials.group_effects import (
    check_distinct,
    covariance,
    covariance_defaults,
    effect_names,
    sampled_effects,
    slope_defaults,
)
from ..parts.variables import POSITIVE, data_variables, is_sampled, log_unit_shift, named, observe, parameter
from ..priors import Prior, PriorTable, merge_priors
from .recipe import Arrays, Recipe, attach
from .record import Record

_PARAMETERS = ("coefficients", "sigma", "sd", "corr")


@dataclass(frozen=True)
class MixedFamily:
    """The Family of mixed models."""

    law: MixedOutcomes
    unit = "trial"

    def observations(self, data: Trials) -> Arrays:
        return {"trial_outcomes": data.outcome, **Layout.of(data)._asdict()}

    def simulate(self, data: Trials, parameters: Arrays, rng: np.random.Generator) -> tuple[Trials, Arrays]:
        layout = Layout.of(data)
        names = effect_names(data.predictors["mean"].groups)
        drawn = draw_effects(layout, parameters["sd"], parameters["corr"], rng)
        effects = {name: parameters.get(name, own) for name, own in zip(names, drawn, strict=True)}
        mean = layout.mean(parameters["coefficients"], list(effects.values()))
        return data.with_outcomes(self.law.respond(mean, parameters["sigma"], rng)), effects

    def _each_draw(self, data: Trials, draws: Arrays) -> tuple[EffectsPosterior, list[Any]]:
        each = [list(values) for values in zip(*(draws[name] for name in _PARAMETERS), strict=True)]
        return EffectsPosterior(self.law, data.outcome, Layout.of(data)), each

    def log_likelihood(self, data: Trials, draws: Arrays) -> np.ndarray:
        posterior, each = self._each_draw(data, draws)
        return np.stack([posterior.log_likelihood(values) for values in each])

    def draw_latent(
        self, data: Trials, draws: Arrays, rng: np.random.Generator, most: int | None = None
    ) -> Arrays:
        posterior, each = self._each_draw(data, draws)
        drawn = [posterior.draw(values, rng) for values in each]
        names = effect_names(data.predictors["mean"].groups)
        return {name: np.stack([one[n][:most] for one in drawn]) for n, name in enumerate(names)}

    def starts(self, data: Trials) -> list[Arrays]:
        return [{}]


def _defaults(trials: Trials, lognormal: bool, stated: Mapping[str, Any]) -> dict[str, Prior]:
    """Default priors. A normal outcome has no natural scale, so they are checked against it."""
    predictor = trials.predictors["mean"]
    if lognormal:
        centre, spread, slope, scale = round(log_unit_shift(trials.time_unit) - 0.5, 1), 1.2, 0.3, 0.4
    else:
        scale = 5.0 if trials.time_unit is None else 0.25 / SECONDS_PER_UNIT[trials.time_unit]
        centre, spread, slope = 0.0 if trials.time_unit is None else 5 * scale, 2 * scale, scale
    defaults = slope_defaults(predictor.matrix, predictor.terms, (centre, spread), slope)
    defaults |= {
        "sigma": Prior("HalfNormal", sigma=2 * scale),
        **covariance_defaults(predictor.groups, scale),
    }
    mean = trials.outcome.mean()
    sd = trials.outcome.std()
    unstated = [name for name in defaults if name not in {*stated, "corr"}]
    clash = not scale / 500 < sd < 4 * scale or (
        "Intercept" in unstated and abs(mean - centre) > 2.5 * spread
    )
    if clash and unstated and not lognormal and not trials.is_design:
        raise ValueError(
            f"{trials.outcome_name} has mean {mean:.4g} and SD {sd:.3g}, but the default priors suit an "
            "outcome of about "
            f"{centre:g} +- {spread:g} and would distort the fit. Give priors= for {', '.join(unstated)}"
            + (", or time_unit= if it is a time." if trials.time_unit is None else ".")
        )
    return defaults


def _check_size(predictor: Predictor) -> None:
    if len(predictor.groups) > 2:
        factors = ", ".join(group.factor for group in predictor.groups)
        raise ValueError(f"A mixed model takes at most two grouping factors, and the formula has {factors}.")
    sizes = [len(group.levels) * len(group.terms) for group in predictor.groups]
    smaller, larger = sorted([*sizes, 0, 0])[-2:]
    if smaller > MAX_COLUMNS or smaller * larger > MAX_CROSSED:
        raise ValueError(
            f"The factors have {larger:,} and {smaller:,} group effects. The limits are {MAX_COLUMNS:,} for "
            f"the smaller number and {MAX_CROSSED:,} for their product."
        )


def _effects_in_time(priors: PriorTable, predictor: Predictor, coefficients: Any, unit: str) -> None:
    """The median time with the predictors at their means, and how far each term moves it from there.

    A term with two values goes from one to the other, and any other term rises by 1.
    """
    means = predictor.matrix.mean(0)
    median = pt.exp((pytensor.shared(means) * coefficients).sum())
    named(f"median_in_{unit}", median, None)
    places = [
        n for n, term in enumerate(predictor.terms) if term != "Intercept" and isinstance(priors[term], Prior)
    ]
    if places:
        values = [np.unique(predictor.matrix[:, n]) - means[n] for n in places]
        low, high = map(
            pytensor.shared, np.array([own if len(own) == 2 else (-0.5, 0.5) for own in values]).T
        )
        slopes = coefficients[pytensor.shared(np.array(places))]
        pm.modelcontext(None).add_coord("term", [predictor.terms[n] for n in places])
        named(f"effect_in_{unit}", median * (pt.exp(slopes * high) - pt.exp(slopes * low)), "term")


@checked_keywords
def mixed_model(
    formula: str,
    trials: pd.DataFrame | Design | Trials,
    *,
    family: str = "lognormal",
    time_unit: str | None = None,
    priors: Mapping[str, Any] | None = None,
    contrasts: Mapping[str, Any] | None = None,
    missing_times: Any = (),
    time_limit: float | None = None,
    check_times: bool = True,
    persons: str = "integrated",
) -> pm.Model:
    """A linear mixed model with up to two crossed grouping factors.

    ::

        outcome, or its log = predictors @ coefficients + group effects + Normal(0, sigma)
        a level's effects ~ multivariate normal with SDs `sd` and correlations `corr`

    Predictors are used as given, not centred. The group effects are integrated out; `group_effects` draws
    them from a fit. A lognormal fit also has `median_in_UNIT` and `effect_in_UNIT`, in the time unit.

    Parameters
    ----------
    formula
        In the style of lme4, such as ``"rt ~ x + (x|subj) + (x|item)"``.
    trials
        A row per trial, or a design such as `latin_square` makes.
    family : {"lognormal", "normal"}
        "lognormal" is for times and needs `time_unit`.
    priors
        Priors, or numbers to fix parameters: `Intercept`, each term's name, `sigma`, `sd` and `corr`.
        ``{"x": 0}`` makes the null model of x, which keeps the group-level slopes.
    contrasts
        For a text predictor: its baseline level, ``"sum"``, or a number for each level.
    missing_times, time_limit, check_times
        Codes that mean no outcome; ``math.inf`` to accept many times equal to the largest; and False to
        accept times that look implausible.
    persons : {"integrated", "sampled"}
        "sampled" gives the graph with a variable for each group effect, such as `subj_Intercept`.

    Examples
    --------
    >>> import bayes_rt as brt
    >>> design = brt.latin_square(subjects=40, items=16, conditions={"x": [-0.5, 0.5]})
    >>> model = brt.mixed_model("rt ~ x + (x|subj) + (x|item)", design, time_unit="ms")
    >>> [variable.name for variable in model.free_RVs]
    ['Intercept', 'x', 'sigma', 'sd', 'corr']
    """
    check_choice("family", family, ("lognormal", "normal"))
    (outcome, right) = split_formula(formula)
    law = MixedOutcomes(family == "lognormal")
    reading = {
        "contrasts": contrasts,
        "missing_times": missing_times,
        "time_limit": time_limit,
        "check_times": check_times,
    }
    data = read_trials(
        trials,
        outcome=outcome,
        formulas={"mean": right},
        is_time=law.lognormal,
        time_unit=time_unit,
        **reading,
    )
    predictor, groups = data.predictors["mean"], data.predictors["mean"].groups
    _check_size(predictor)
    own_names = ["sigma", "sd", "corr", "effect", "pair", "term", "outcome", *Layout._fields]
    check_distinct(
        [
            *predictor.terms,
            *own_names,
            *effect_names(groups),
            *(g.factor for g in groups if is_sampled(persons)),
        ]
    )
    merged = merge_priors(_defaults(data, law.lognormal, priors or {}), priors)
    record = Record("mixed_model", {"formula": formula, "family": family, "persons": persons}, merged, data)

    with pm.Model() as model:
        held = data_variables(MixedFamily(law).observations(data))
        observed = held["trial_outcomes"]
        layout = Layout(*(held[name] for name in Layout._fields))
        coefficients = (
            pt.stack([parameter(merged, term) for term in predictor.terms])
            if predictor.terms
            else pt.zeros(0)
        )
        sigma = parameter(merged, "sigma", None, POSITIVE)
        sd, corr = covariance(merged, groups)
        if law.lognormal:
            _effects_in_time(merged, predictor, coefficients, str(data.time_unit))
        if is_sampled(persons):
            mean = layout.predictors @ coefficients
            factors = [factor for factor, group in enumerate(groups) for _ in group.terms]
            for n, effect in enumerate(sampled_effects(merged, groups, sd, corr)):
                mean += layout.group_predictors[:, n] * effect[layout.group_codes[:, factors[n]]]
            (pm.LogNormal if law.lognormal else pm.Normal)("outcome", mean, sigma, observed=observed)
            traits: dict[str, Any] = {"latent": tuple(effect_names(groups)), "has_mode": not groups}
        else:
            observe("outcome", law, observed, *layout, coefficients, sigma, sd, corr)
            traits = {"gaussian": predictor.terms}
    parameters = dict(zip(_PARAMETERS, (coefficients, sigma, sd, corr), strict=True))
    traits |= {"title": f"{family} mixed model", "formulas": formula}
    return attach(model, Recipe(record, MixedFamily(law), mixed_model, parameters, data.is_design, **traits))
