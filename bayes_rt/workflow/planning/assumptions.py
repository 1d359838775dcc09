"""What a plan assumes: the truths that it simulates from, and the priors that it analyses with."""

import functools
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pymc as pm
import xarray as xr

from ...backend.numpy_program import Program
from ...models.recipe import Arrays, recipe_of
from ...priors import Prior, PriorTable, override_priors, priors_from_dict
from ..evidence.nulls import interval_in
from ..simulation import Simulation, Simulator
from ..studies.settings import pilot_draw
from . import guards
from .effects import Effect, effect_named, effects_of, is_effect, solved
from .pilots import check_pilot, pilot_draws
from .sizes import Size, describe_size

type Build = Callable[[Any, dict[str, Any]], pm.Model]
_N_CHECKED = 9


@dataclass(frozen=True, eq=False)
class Truths:
    """Where true values come from: a row of `draws`, the assumed `effects`, and else the model's priors.

    `tested` is the variable whose effect each simulation records.
    """

    model: pm.Model
    draws: Arrays
    effects: PriorTable
    tested: str | None = None


class TruthSimulator:
    """Simulates one data set after another under a plan's truths."""

    def __init__(self, truths: Truths) -> None:
        self._truths, self._simulator = truths, Simulator(truths.model)
        self._targets = {
            effect_named(truths.model, key): Program([prior.dist()]) if isinstance(prior, Prior) else prior
            for key, prior in truths.effects.items()
        }
        known = effects_of(truths.model).values()
        self.reported: Effect | None = next((e for e in known if e.coefficient == truths.tested), None)

    def __call__(self, rng: np.random.Generator) -> Simulation:
        given = pilot_draw(self._truths.draws, rng)
        if self._targets:
            drawn = self._simulator.draw(given, rng).truth
            given = {rv.name: drawn[rv.name] for rv in self._truths.model.free_RVs}
            targets = {
                effect: float(source({}, rng)[0] if isinstance(source, Program) else np.squeeze(source))
                for effect, source in self._targets.items()
            }
            given |= solved(targets, given)
        return self._simulator(rng, given)

    def effect(self, simulation: Simulation) -> float:
        """The true effect, on the user's scale if it has one; NaN unless it is one free number."""
        if self.reported is not None:
            return self.reported.at(simulation.truth)
        value = simulation.truth.get(str(self._truths.tested), np.empty(0))
        return float(value.item()) if value.size == 1 else np.nan


@dataclass(frozen=True, eq=False)
class Assumptions:
    """A plan's two sets of priors, its pilot and its null, and the models that they give at each size."""

    build: Build
    sampling: PriorTable
    fitting: PriorTable
    pilot: xr.DataTree | None
    null: PriorTable
    _models: dict[str, pm.Model] = field(default_factory=dict, init=False)

    @classmethod
    def checked(
        cls,
        build: Build,
        size: Size,
        sampling: Mapping[str, Any] | xr.DataTree | None,
        fitting: Mapping[str, Any] | None,
        pilot: xr.DataTree | None,
        null: Mapping[str, Any] | None = None,
    ) -> "Assumptions":
        """From a user's arguments, once they are seen to make sense at one size."""
        if isinstance(sampling, xr.DataTree):
            return cls.checked(build, size, {}, fitting, sampling, null)
        if not callable(build):
            raise TypeError("A plan takes first a function build(size, priors) that returns a model.")
        if not sampling and pilot is None:
            raise ValueError(
                "Give sampling_priors=: the priors, or a pilot fit, from which the true values are drawn."
            )
        found = cls(build, priors_from_dict(sampling or {}), priors_from_dict(fitting or {}), pilot, {})
        if effects := list(filter(is_effect, found.fitting)):
            raise ValueError(
                f"{effects[0]} can be assumed in sampling_priors, but it is no prior of a model."
            )
        if null is not None:
            found = replace(found, null=_point_null(found.fitted(size), null))
        found._check(size)
        return found

    def with_changes(
        self, size: Size, sampling: Mapping[str, Any], fitting: Mapping[str, Any]
    ) -> "Assumptions":
        """The same but for some truths or priors. An effect replaces its coefficient, and the reverse."""
        same = {effect.key: effect.coefficient for effect in effects_of(self.fitted(size)).values()}
        changed = {same.get(key, key) for key in sampling}
        kept = {key: prior for key, prior in self.sampling.items() if same.get(key, key) not in changed}
        stated = (kept | dict(sampling), self.fitting | dict(fitting))
        return Assumptions.checked(self.build, size, *stated, self.pilot, self.null or None)

    @property
    def tested(self) -> str | None:
        return next(iter(self.null), None)

    def _model(self, size: Size, priors: PriorTable) -> pm.Model:
        if (key := repr([describe_size(size), priors])) not in self._models:
            self._models[key] = self.build(size, dict(priors))
            if not isinstance(self._models[key], pm.Model):
                raise TypeError(f"build must return a model, not {type(self._models.pop(key)).__name__}.")
        return self._models[key]

    def fitted(self, size: Size, hypothesis: str = "H1") -> pm.Model:
        """The model of the analysis."""
        return self._model(size, override_priors(self.fitting, self.null if hypothesis == "H0" else {}))

    def _stated(self, size: Size, truth: str) -> tuple[PriorTable, PriorTable, Arrays]:
        """What is assumed, as priors for `build`, as effects, and as a value of the tested variable."""
        model, null = self.fitted(size), self.null if truth == "H0" else {}
        effects = {key: prior for key, prior in self.sampling.items() if is_effect(key)}
        priors = {key: prior for key, prior in self.sampling.items() if key not in effects}
        for key in list(effects):
            if (coefficient := effect_named(model, key).coefficient) in priors:
                raise ValueError(f"sampling_priors has both {coefficient} and {key}. Keep one.")
            if coefficient in null:
                del effects[key]
        # The tested variable stays in the graph, from which its effect is read.
        free = {rv.name for rv in model.free_RVs if not rv.ndim}
        is_number = not null and self.tested in free and isinstance(priors.get(str(self.tested)), float)
        values = {str(self.tested): np.array([priors.pop(str(self.tested))])} if is_number else {}
        return override_priors(priors, null), effects, values

    def truths(self, size: Size, truth: str = "H1") -> Truths:
        priors, effects, draws = self._stated(size, truth)
        model = self._model(size, override_priors(self.fitting, priors))
        assumed = [effect_named(model, key) for key in effects]
        covered = {*priors, *draws, *(effect.coefficient for effect in assumed)}
        if self.pilot is not None:
            example = Simulator(model).draw({}, np.random.default_rng(0)).truth
            draws |= pilot_draws(self.pilot, model, example, covered)
        if recipe_of(model).family is not None:
            vital = {*self.null, *(name for effect in assumed for name in effect.depends_on)}
            draws |= guards.left_out(model, {*covered, *draws}, vital)
        return Truths(model, draws, effects, self.tested)

    def from_pilot(self, size: Size) -> list[str]:
        """The variables that the pilot gives."""
        if self.pilot is None:
            return []
        truths = self.truths(size)
        covered = {*self.sampling, *(effect_named(truths.model, key).coefficient for key in truths.effects)}
        example = Simulator(truths.model).draw({}, np.random.default_rng(0)).truth
        return list(pilot_draws(self.pilot, truths.model, example, covered))

    def _check(self, size: Size) -> None:
        make, fitted = functools.partial(self._model, size), self.fitted(size)
        priors, _, values = self._stated(size, "H1")
        guards.check_repeatable(fitted, self.build(size, dict(self.fitting)))
        guards.check_used(make, override_priors(self.fitting, self.null), self.null)
        guards.check_used(make, self.fitting, self.fitting)
        guards.check_used(make, override_priors(self.fitting, priors), priors)
        if self.null:
            guards.check_differ(fitted, self.fitted(size, "H0"))
        Simulator(fitted).checked({name: value[0] for name, value in values.items()})
        if self.pilot is not None:
            check_pilot(self.pilot, fitted)
            if not self.from_pilot(size) and not self.sampling:
                raise ValueError(
                    "The pilot has no variable of the planned model. Fit that model to the pilot's data."
                )
        guards.check_scales(self.sampling, fitted)
        simulator, rng = TruthSimulator(self.truths(size)), np.random.default_rng(0)
        simulations = [simulator(rng) for _ in range(_N_CHECKED)]
        guards.check_times(simulations)
        if self.tested and all(simulator.effect(one) == self.null[self.tested] for one in simulations):
            raise ValueError(
                f"sampling_priors puts {self.tested} at its null value. Give the effect you expect."
            )


def _point_null(model: pm.Model, null: Mapping[str, Any]) -> PriorTable:
    """The null by prior keys. An effect is 0 where its coefficient is."""
    if not isinstance(null, Mapping) or not null:
        raise ValueError('A plan needs a null that says what is fixed, such as null={"x": 0}.')
    if (interval := interval_in(model, null)) is not None:
        raise ValueError(f"A plan takes a point null, not an interval. Fix {interval.key} at a number.")
    keys = {
        key: effect_named(model, key).coefficient if is_effect(key) and null[key] == 0 else key
        for key in null
    }
    return priors_from_dict({keys[key]: value for key, value in null.items()})
