"""Data from any model, at given or drawn parameters."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pytensor.graph.traversal import ancestors

from ..backend.aliases import Graph
from ..backend.numpy_program import Program
from ..data import checked_keywords, unknown_name
from ..models.recipe import Arrays, recipe_of
from .normalisation import check_simulable
from .resources import integer_seed


@dataclass(frozen=True, eq=False)
class Simulation:
    """One simulated data set and the truth behind it.

    Attributes
    ----------
    data
        Responses or Trials; for a model that no builder made, None.
    observations
        For a model that no builder made, its observed variables by name.
    truth
        The model's free and derived variables, and the latent persons.
    parameters
        The likelihood's parameters.
    """

    data: Any
    observations: Arrays
    truth: Arrays
    parameters: Arrays


class Simulator:
    """Draws the parameters that are not given from their priors, and then data. It compiles nothing."""

    def __init__(self, model: pm.Model) -> None:
        self.model, self.recipe = model, recipe_of(model)
        check_simulable(model)
        named = [*model.free_RVs, *model.deterministics]
        self._variables = {
            variable.name: variable for variable in named if variable.name not in self.recipe.latent
        }
        self._parameters = {
            name: pt.as_tensor(graph) for name, graph in (self.recipe.parameters or {}).items()
        }
        self._observed = {rv.name: rv for rv in model.observed_RVs if self.recipe.family is None}
        self._programs: dict[frozenset[str], Program] = {}

    def draw(self, given: Arrays, rng: np.random.Generator) -> Simulation:
        """Everything that the graph can draw: for a builder, all but the persons and the data."""
        groups = (self._observed, self._variables, self._parameters)
        key = frozenset(given)
        if key not in self._programs:
            outputs = [graph for group in groups for graph in group.values()]
            self._programs[key] = Program(outputs, [self._variables[name] for name in given])
        values = iter(
            self._programs[key]({self._variables[name]: value for name, value in given.items()}, rng)
        )
        return Simulation(None, *({name: np.asarray(next(values)) for name in group} for group in groups))

    def __call__(self, rng: np.random.Generator, given: Mapping[str, np.ndarray] | None = None) -> Simulation:
        """Simulate once. `given` holds values as `checked` returns them."""
        given, family = given or {}, self.recipe.family
        drawn = self.draw({name: value for name, value in given.items() if name in self._variables}, rng)
        if family is None:
            return drawn
        latent = {name: value for name, value in given.items() if name not in self._variables}
        data, latent = family.simulate(self.recipe.record.data, drawn.parameters | latent, rng)
        return Simulation(data, {}, drawn.truth | latent, drawn.parameters)

    def checked(self, parameters: Mapping[str, Any] | None) -> Arrays:
        """A user's values, at their variables' shapes, once they are seen to be possible and to matter."""
        example, values = self(np.random.default_rng(0)).truth, {}
        for name, value in (parameters or {}).items():
            if name in self.recipe.record.priors and name not in example:
                raise ValueError(
                    f"{name} is fixed in this model. Build the model with another value in priors=."
                )
            if name not in example:
                raise unknown_name("parameter", name, example)
            try:
                values[name] = np.array(np.broadcast_to(value, example[name].shape), example[name].dtype)
            except (TypeError, ValueError):
                raise ValueError(
                    f"{name} takes a number or an array of shape {example[name].shape}, not {value!r}."
                ) from None
        inputs = [self._variables[name] for name in values if name in self._variables]
        used = set(ancestors([*self._observed.values(), *self._parameters.values()], blockers=inputs))
        for variable in inputs:
            sources = set(ancestors([variable])) & set(self.model.free_RVs)
            if variable not in used and sources - set(inputs) and variable in self.model.deterministics:
                names = ", ".join(
                    sorted(source.name for source in sources if source.owner and source in used)
                )
                raise ValueError(
                    f"{variable.name} is derived in this model, so its value would be ignored. Give: {names}."
                )
        drawn = self.draw(
            {name: value for name, value in values.items() if name in self._variables},
            np.random.default_rng(0),
        )
        truth = {self._variables[name]: value for name, value in drawn.truth.items()}
        for name, value in values.items():
            impossible = not np.isfinite(value).all()
            if self._variables.get(name) in self.model.free_RVs and not impossible:
                impossible = not self._is_possible(self._variables[name], truth)
            if impossible:
                raise ValueError(f"{name} = {value} lies outside the values that its prior allows.")
        return values

    def _is_possible(self, variable: Graph, truth: Mapping[np.ndarray, np.ndarray]) -> bool:
        try:
            (density,) = Program([pm.logp(variable, truth[variable], warn_rvs=False)], truth)(
                truth, np.random.default_rng(0)
            )
        except pm.logprob.utils.ParameterValueError:
            return False
        return bool((density > -np.inf).all())


@checked_keywords
def draw_parameters(
    model: pm.Model,
    parameters: Mapping[str, Any] | None = None,
    *,
    random_seed: int | np.random.Generator | None = None,
) -> dict[str, np.ndarray]:
    """Draw every parameter that is not given from its prior, and the persons from their population.

    Pass the result to `simulate` to know the whole truth behind a simulated data set.

    Examples
    --------
    >>> import bayes_rt as brt
    >>> model = brt.pcm(brt.persons_by_items(persons=100, items=5))
    >>> sorted(brt.draw_parameters(model, {"ability_sd": 1.5}, random_seed=1))
    ['ability', 'ability_sd', 'difficulty']
    """
    simulator = Simulator(model)
    return simulator(np.random.default_rng(integer_seed(random_seed)), simulator.checked(parameters)).truth


@checked_keywords
def simulate(
    model: pm.Model,
    parameters: Mapping[str, Any] | None = None,
    *,
    random_seed: int | np.random.Generator | None = None,
) -> Any:
    """Simulate one data set for a model's design. Cells that are missing in the model's data stay missing.

    Parameters
    ----------
    model
        Built on data or on a design, or your own PyMC model.
    parameters
        Values of variables by name; a single number serves a whole vector. The others are drawn from
        their priors. Persons may be given too, as `ability`, `speed`, `general` or `subj_Intercept`.

    Returns
    -------
    DataFrame, or dict of arrays
        For a test model, a row per person in the form that `Responses.from_wide` reads; a design's
        columns are ``item1, ...`` and ``item1_time, ...``. For a trial model, a row per trial. For your
        own model, its observed variables by name.

    Examples
    --------
    >>> import bayes_rt as brt
    >>> model = brt.hm(brt.persons_by_items(persons=100, items=2, time_unit="s"))
    >>> brt.simulate(model, {"ability_speed_corr": 0.5}, random_seed=1).shape
    (100, 4)
    """
    simulator = Simulator(model)
    # A stream of its own, so that the noise is independent of `draw_parameters` with the same seed.
    simulation = simulator(
        np.random.default_rng([integer_seed(random_seed), 1]), simulator.checked(parameters)
    )
    return simulation.observations if simulation.data is None else simulation.data.to_frame()
