"""What the builders of trial models share: from linear predictors and their priors to a PyMC model."""

import functools
import itertools
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from ..backend.aliases import Graph
from ..backend.pytensor_ops import Derive
from ..data import Trials
from ..engines.trials.choice import GENERAL, TrialOutcomes, choose_engine
from ..engines.trials.design import DesignArrays
from ..engines.trials.mixed import check_size
from ..parts.trials.coefficients import SIGMA, Coefficients, Link, centred_trials, free_name
from ..parts.trials.families import BERNOULLI, OutcomeFamily, Scale
from ..parts.trials.group_effects import GroupEffects, effect_names
from ..parts.trials.shift import shift_below
from ..parts.trials.time_effects import effects_in_time
from ..parts.variables import POSITIVE, data_variables, observe, parameter
from ..priors import Prior, PriorTable
from .recipe import Recipe, attach
from .record import Record
from .trial_family import TrialFamily, trial_family

# The sizes to expect in the log of sigma.
LOG_SIGMA = Scale(0.0, 1.0, 0.3, 0.3)
_RESERVED = ("chain", "draw", "effect", "pair", "term", "outcome", "trial_outcomes", *DesignArrays._fields)


class Predictors:
    """The coefficients and the group effects of all of a model's linear predictors."""

    def __init__(self, data: Trials, links: Mapping[str, Link] | None = None) -> None:
        centred, links = centred_trials(data), {"sigma": SIGMA, **(links or {})}
        self.data, self.effects = data, GroupEffects(data.groups, centred.groups)
        self.coefficients = {
            name: Coefficients(name, predictor, centred.predictors[name], links.get(name))
            for name, predictor in data.predictors.items()
        }

    def default_priors(self, scales: Mapping[str, Scale], scalars: Mapping[str, Prior]) -> dict[str, Prior]:
        """Given each predictor's scale, and the other parameters' priors, linked intercepts included."""
        priors: dict[str, Prior] = {}
        for name, coefficients in self.coefficients.items():
            priors |= coefficients.default_priors(scales[name], scalars)
        priors |= scalars
        priors |= self.effects.default_priors({name: scale.sd for name, scale in scales.items()})
        keys = [key for one in self.coefficients.values() for key in one.keys if key != one.linked_key]
        self.check_names([*keys, *scalars, "sd", "corr", *effect_names(self.data.groups), *_RESERVED])
        return priors

    @staticmethod
    def check_names(names: list[str]) -> None:
        """Stop if a column's name is also the name of one of the model's variables."""
        if taken := [name for name, count in Counter(names).items() if count > 1]:
            raise ValueError(f"The model needs the name {taken[0]!r} for two things. Rename that column.")


def outcome_defaults(predictors: Predictors, family: OutcomeFamily) -> dict[str, Prior]:
    """The default priors of a model without guesses."""
    data = predictors.data
    scales = {"sigma": LOG_SIGMA, "accuracy": BERNOULLI.scale(None)}
    scales[next(iter(data.predictors))] = family.scale(data.time_unit)
    return predictors.default_priors(scales, family.default_priors(data.time_unit))


def check_scale(data: Trials, family: OutcomeFamily, priors: PriorTable, stated: Mapping[str, Any]) -> None:
    """Stop where the priors leave no room for the data. A plain outcome has no natural scale."""
    if data.is_design:
        return
    if (shift := priors.get("shift")) is not None:
        least = shift.support[0] if isinstance(shift, Prior) else np.max(shift)
        if least >= data.outcome.min():
            raise ValueError(
                f"The shift is at least {least:g} by its prior, but the smallest time is "
                f"{data.outcome.min():g}. Lower it in priors=, or leave such trials out."
            )
    if family.unit_of_predictor != "outcome":
        return
    scale, mean, sd = family.scale(data.time_unit), data.outcome.mean(), data.outcome.std()
    unstated = [key for key in priors if key not in stated and not key.endswith("corr")]
    unstated = [key for key in unstated if not key.startswith(("sigma_", "accuracy_"))]
    clash = not scale.sd / 500 < sd < 4 * scale.sd or (
        any(key.endswith("Intercept") for key in unstated) and abs(mean - scale.centre) > 2.5 * scale.spread
    )
    if clash and unstated:
        raise ValueError(
            f"{data.outcome_name} has mean {mean:.4g} and SD {sd:.3g}, but the default priors suit an "
            f"outcome of about {scale.centre:g} +- {scale.spread:g} and would distort the fit. Give "
            f"priors= for {', '.join(unstated)}"
            + (", or time_unit= if it is a time." if data.time_unit is None else ".")
        )


def _information(family: OutcomeFamily, column: int, outcomes: np.ndarray, *arrays: np.ndarray) -> np.ndarray:
    """Roughly the precision with which each trial tells the predictor of one column of the outcomes."""
    design, table = DesignArrays(*arrays), outcomes.reshape(len(outcomes), -1)
    seen = table[:, 0] < design.censored_at
    if not seen.any():
        return np.zeros(len(seen))
    return seen * family.information(table[seen, column], functools.partial(design.residual_variance, seen))


def _crude_effects(family: OutcomeFamily, outcomes: np.ndarray, *arrays: np.ndarray) -> np.ndarray:
    """From effects of 0, the search for a mode can put all that differs between subjects down to noise."""
    design, y = DesignArrays(*arrays), outcomes.reshape(len(outcomes), -1)[:, 0]
    seen = y < design.censored_at
    if not (seen.any() and np.isfinite(hints := family.hints(y[seen])).all()):
        return np.zeros(design.term_starts[-1])
    return design.crude_effects(seen, hints)


def observe_trials(
    record: Record,
    builder: Callable[..., pm.Model],
    predictors: Predictors,
    values: dict[str, Graph],
    information: Mapping[str, Graph],
    *,
    estimates: Mapping[str, Graph] | None = None,
    by_graph: bool = False,
    **traits: Any,
) -> pm.Model:
    """Finish the model in context, given its coefficients and scalars: the group effects and the likelihood.

    `information` and `estimates` are as in `GroupEffects.sampled`. With `by_graph` the effects are sampled
    and the likelihood is plain PyTensor, whatever an engine could do.
    """
    model, data, family = pm.modelcontext(None), record.data, trial_family(record)
    engine = GENERAL if by_graph else choose_engine(family.likelihood, data)
    stated = predictors.effects.stated_covariance(record.priors)
    values["sd"], values["corr"] = predictors.effects.covariance(record.priors, *stated)
    parameters = dict(values)
    if family.integrates:
        check_size(data)
    if engine.integrates:
        keys = next(iter(predictors.coefficients.values())).keys
        traits["gaussian"] = tuple(free_name(record.priors, key) for key in keys)
    else:
        predictors.check_names([*model.named_vars, *_RESERVED[:6], *(group.factor for group in data.groups)])
        values["effects"] = predictors.effects.sampled(record.priors, *stated, information, estimates or {})
        if family.integrates:
            traits["latent"] = tuple(name for name in effect_names(data.groups) if name in model.named_vars)
        else:
            parameters["effects"] = values["effects"]
    law = TrialOutcomes(family.likelihood, engine)
    design = [model[name] for name in DesignArrays._fields]
    observe("outcome", law, model["trial_outcomes"], *design, *(values[name] for name in law.names))
    recipe = Recipe(record, family, builder, parameters, data.is_design, equations=_equations(family, data))
    return attach(model, replace(recipe, **traits))


def one_state_model(
    record: Record, builder: Callable[..., pm.Model], predictors: Predictors, **options: Any
) -> pm.Model:
    """A model without guesses: an outcome family, and perhaps accuracy."""
    data, priors, family = record.data, record.priors, trial_family(record)
    outcome, location = family.outcome, family.likelihood.predictors[0]
    with pm.Model():
        held = data_variables(family.observations(data))
        outcomes = held["trial_outcomes"]
        made = {
            name: coefficients.variables(priors) for name, coefficients in predictors.coefficients.items()
        }
        values = {"coefficients": _joined([value for name in made for value in made[name][0]])}
        for name in outcome.parameters:
            if name == "shift":
                values[name] = shift_below(priors, outcomes if data.correct is None else outcomes[:, 0])
            else:
                values[name] = made[name][1] if name in made else parameter(priors, name, None, POSITIVE)
        if outcome.is_time:
            effects_in_time(priors, data, location, _joined(made[location][0]), values.get("shift", 0.0))
        information: dict[str, Any] = {"sigma": 2.0}
        for name, kind, column in (("accuracy", BERNOULLI, 1), (location, outcome, 0)):
            information[name] = Derive(functools.partial(_information, kind, column), "float64", 1)(
                *held.values()
            )
        crude = Derive(functools.partial(_crude_effects, outcome), "float64", 1)(*held.values())
        ends = itertools.pairwise(DesignArrays.of(data).term_starts)
        estimates = {
            name: crude[slice(*own)] for name, own in zip(effect_names(data.groups), ends, strict=True)
        }
        return observe_trials(
            record, builder, predictors, values, information, estimates=estimates, **options
        )


def _joined(coefficients: list[Graph]) -> Graph:
    return pt.stack(coefficients) if coefficients else pt.zeros(0)


def _equations(family: TrialFamily, data: Trials) -> tuple[str, ...]:
    formulas = {name: predictor.formula for name, predictor in data.predictors.items()}
    y, outcome = data.outcome_name, family.outcome
    location, sigma = (
        formulas.pop(family.likelihood.predictors[0]),
        "engaged_sigma" if family.guesses else "sigma",
    )
    if outcome.is_time:
        y = f"log({y} - shift)" if "shift" in outcome.parameters else f"log({y})"
    lines = [f"{y} ~ {outcome.distribution.replace('sigma', sigma)}", f"location ~ {location}"]
    if family.guesses:
        lines[0] = f"engaged: {lines[0]}"
        lines.append(f"guessing: log({data.outcome_name}) ~ Normal(guess, guess_sigma)")
        lines.append(f"guess ~ {formulas['guess']}")
        lines.append(f"logit P(engaged) ~ {formulas['engagement']}")
    if "sigma" in formulas:
        lines.append(f"log sigma ~ {formulas['sigma']}")
    if data.correct is not None:
        state = f" if engaged; a guess is right with {family.likelihood.chance:g}" if family.guesses else ""
        lines.append(f"logit P({data.correct_name} = 1) ~ {formulas.get('accuracy', '1')}{state}")
    if data.time_limit < np.inf:
        lines.append(f"times of {data.time_limit:g} {data.time_unit} or more are right-censored")
    return (
        *lines,
        *(["a level's effects ~ multivariate normal with `sd` and `corr`"] if data.groups else []),
    )
