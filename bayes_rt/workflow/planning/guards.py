"""Stops for assumptions that would give a plan which looks fine and means nothing."""

import contextlib
from collections.abc import Callable, Collection

import numpy as np
import pymc as pm

from ...backend.numpy_program import Program
from ...data import SECONDS_PER_UNIT, Responses, Trials
from ...data.names import brief, listing
from ...models.recipe import Arrays, recipe_of
from ...parts.variables import CORRELATION, POSITIVE, stated_name
from ...priors import Numbers, Prior, PriorTable, split_element
from ..fitted import sampled_persons
from ..simulation import Simulation, Simulator
from ..studies.fingerprints import fingerprint
from .effects import is_effect

_N_PRIOR_DRAWS = 200
# Like a coefficient of a Gaussian model, it moves the data and leaves their information as it is.
_SHIFT = "shift"
# A truth is absurd this many times the range of a prior's central 98% outside that range: 9 SDs of a normal.
_FAR = 1.5
# A prior of an SD is vague if its 95% quantile is this many times its 5% quantile.
_VAGUE_RATIO = 5
# The median of simulated times in seconds, and the ratio of their 90% quantile to their 10% quantile.
_PLAUSIBLE_MEDIANS, _MAX_SPREAD = (0.02, 36_000), 100


def _nudged(value: Prior | Numbers) -> Prior | Numbers:
    if isinstance(value, Prior):
        return Prior(value.distribution, **{name: 0.99 * np.array(v) for name, v in value.parameters.items()})
    nudged = np.where(np.equal(value, 0), 0.01, 0.99 * np.array(value))
    return tuple(nudged.tolist()) if nudged.ndim else float(nudged)


def check_used(make: Callable[[PriorTable], pm.Model], priors: PriorTable, names: Collection[str]) -> None:
    """Stop if the model is the same without one of these priors, and with another value of it."""
    model = make(priors)
    recorded = recipe_of(model).record.priors
    for name in (name for name in names if recorded.get(name) != priors[name]):
        without = {key: prior for key, prior in priors.items() if key != name}
        # A function that cannot do without a prior uses it.
        with contextlib.suppress(KeyError, TypeError, ValueError):
            others = (make(other) for other in (without, priors | {name: _nudged(priors[name])}))
            if len(set(map(fingerprint, [model, *others]))) == 1:
                break
    else:
        return
    raise ValueError(
        f"build(size, priors) gives the same model whatever priors says of {name!r}, so the plan would not "
        "be the one that you stated. Pass the priors on to the model, as in mixed_model(..., priors=priors)."
    )


def check_repeatable(first: pm.Model, again: pm.Model) -> None:
    """Simulated trials carry their design. Other data would be analysed under one that they do not have."""
    if not isinstance(recipe_of(first).record.data, Trials) and fingerprint(first) != fingerprint(again):
        raise ValueError(
            "build(size, priors) gives another model each time, so data would be simulated from one design "
            "and analysed under another. Draw its predictors with a fixed seed."
        )


def check_differ(alternative: pm.Model, null: pm.Model) -> None:
    records = [recipe_of(model).record for model in (alternative, null)]
    same_call = len({repr([record.builder, record.options, record.priors]) for record in records}) == 1
    if (same_call and records[0].builder) or fingerprint(alternative) == fingerprint(null):
        raise ValueError(
            "The null changes nothing in the model, which would be compared with itself. build(size, priors) "
            "must pass on its priors, and fitting_priors must leave the tested parameter free."
        )


def _prior_draws(model: pm.Model) -> Arrays:
    """Draws of a model's variables from its priors, the same each time."""
    simulator, rng = Simulator(model), np.random.default_rng(0)
    drawn = [simulator.draw({}, rng).truth for _ in range(_N_PRIOR_DRAWS)]
    return {name: np.stack([truth[name] for truth in drawn]) for name in drawn[0]}


def _with_defaults(model: pm.Model) -> pm.Model:
    """A builder's model under its default priors."""
    recipe = recipe_of(model)
    return model if recipe.builder is None else recipe.with_defaults()


def _quantiles(prior: Prior, shares: list[float]) -> np.ndarray:
    length = max([1, *map(np.size, prior.parameters.values())])
    (drawn,) = Program([prior.dist(shape=(2000, length))])({}, np.random.default_rng(0))
    return np.quantile(drawn, shares, axis=0)


def check_scales(sampling: PriorTable, fitted: pm.Model) -> None:
    """Stop at a truth beyond the reach of the fitting and the default priors, as one in a wrong unit is."""
    reference = [_prior_draws(model) for model in dict.fromkeys([fitted, _with_defaults(fitted)])]
    units = [name for name in reference[0] if is_effect(name)]
    hint = (
        f' Coefficients are on the log scale: state a difference of times as "{units[0]}[TERM]".'
        if units
        else ""
    )
    for key, prior in sampling.items():
        name = split_element(key)[0]
        ranges = [np.quantile(draws[name], [0.01, 0.99]) for draws in reference if name in draws]
        values = _quantiles(prior, [0.25, 0.75]) if isinstance(prior, Prior) else prior
        for value in np.ravel(values) if ranges and not is_effect(key) else ():
            if not any(abs(value - ends.mean()) <= (0.5 + _FAR) * np.ptp(ends) for ends in ranges):
                raise ValueError(
                    f"sampling_priors has {key} reach {brief(value)}, but the analysis expects "
                    f"{' to '.join(map(brief, ranges[0]))}. Is it in another unit?{hint} If the value is "
                    "right, widen its prior in fitting_priors."
                )


def check_times(simulations: list[Simulation]) -> None:
    """Stop if the assumed truths give times that no study has."""
    unit = getattr(simulations[0].data, "time_unit", None)
    times = [
        data.times if isinstance(data, Responses) else data.outcome
        for data in (simulation.data for simulation in simulations)
        if unit is not None
    ]
    if not times or times[0] is None:
        return
    fast, median, slow = np.median([np.nanquantile(np.asarray(t), [0.1, 0.5, 0.9]) for t in times], axis=0)
    low, high = _PLAUSIBLE_MEDIANS
    if fast >= 0 and (not low < median * SECONDS_PER_UNIT[str(unit)] < high or slow > _MAX_SPREAD * fast):
        raise ValueError(
            f"Under sampling_priors the simulated times run from {brief(fast)} to {brief(slow)} {unit} (10% "
            f"to 90%), with a median of {brief(median)}. Intercepts, effects and SDs of times are on the "
            f'log scale. State a difference of times as "effect_in_{unit}[TERM]".'
        )


def left_out(model: pm.Model, covered: Collection[str], vital: Collection[str]) -> Arrays:
    """Draws of an ordinary test's values for the items' parameters of which nothing is assumed.

    It stops at other parameters that the answer depends on. `vital` names some that it surely does.
    """
    recipe, persons = recipe_of(model), sampled_persons(model)
    priors, is_test = recipe.record.priors, isinstance(recipe.record.data, Responses)
    unstated = [
        rv
        for rv in model.free_RVs
        if not {rv.name, stated_name(rv.name)} & {*covered, *persons}
        and isinstance(prior := priors.get(stated_name(rv.name)), Prior)
        and (prior.support != CORRELATION or rv.name in vital)
        and (rv.name not in (*recipe.gaussian, _SHIFT) or rv.name in vital)
    ]
    defaults = recipe_of(_with_defaults(model)).record.priors if unstated else {}
    typical, lacking = [], []
    for rv in unstated:
        prior = priors[key := stated_name(rv.name)]
        assert isinstance(prior, Prior)
        if is_test and rv.ndim and key not in vital:
            typical += [rv.name] * (prior == defaults.get(key))
        elif prior == defaults.get(key) or (
            prior.support == POSITIVE and (np.divide(*_quantiles(prior, [0.95, 0.05])) > _VAGUE_RATIO).any()
        ):
            lacking.append(key)
    if lacking:
        raise ValueError(
            f"The size needed depends on {listing(dict.fromkeys(lacking), 20)}, of which nothing is assumed: "
            "the priors of an analysis are too vague to simulate from. Give values or informative priors "
            "in sampling_priors=, or a fit to earlier data as pilot=."
        )
    # A test's scale is fixed by its model, so that values halfway to the prior's median are ordinary ones.
    draws = _prior_draws(model) if typical else {}
    return {name: (draws[name] + np.median(draws[name], axis=0)) / 2 for name in typical}
