"""A model's posterior as a compiled function of one flat, unconstrained vector."""

import contextlib
import functools
import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
from pymc.logprob.basic import transformed_conditional_logp
from pymc.logprob.utils import replace_rvs_by_values
from pytensor.graph.basic import Constant
from pytensor.graph.replace import graph_replace, vectorize_graph
from pytensor.graph.traversal import ancestors
from pytensor.tensor.random.type import RandomType

from ...backend.aliases import Graph
from ...backend.distributions import typical_value
from ...backend.graph_density import BoundDensity, GraphDensity
from ...backend.kernels import evaluate
from ...backend.named_axes import has_named_axes, like, lowered
from ...backend.numpy_program import Program, checking_step
from ...models.recipe import Arrays, recipe_of

# Draws are taken through a graph in batches of about this many numbers.
_BATCH = 2_000_000


class CompiledModel:
    """All of a model that does not depend on the values of its data."""

    def __init__(self, model: pm.Model) -> None:
        self.model, self.recipe = model, recipe_of(model)
        if discrete := [
            rv.name for rv in model.free_RVs if model.rvs_to_values[rv] in model.discrete_value_vars
        ]:
            raise ValueError(
                f"NUTS needs continuous variables, but {discrete} are discrete. Sum them out, or use "
                "pm.sample."
            )
        if {pytensor.config.floatX, *(rv.dtype for rv in model.free_RVs)} != {"float64"}:
            raise ValueError(
                "A log density needs double precision, but PyTensor's floatX or a variable's dtype is lower. "
                'Set pytensor.config.floatX = "float64" (see also PYTENSOR_FLAGS and .pytensorrc), '
                "and build the model again."
            )
        self.names = [rv.name for rv in model.free_RVs]
        values = [model.rvs_to_values[rv] for rv in model.free_RVs]
        self._plain = {value: value.values.type(value.name) for value in values if has_named_axes(value)}
        self.variables = [self._plain.get(value, value) for value in values]
        # Observations given as constants become data too, so that simulated ones can take their place.
        self._observed = {
            rv: pt.sharedvar.tensor_constructor(value.data, name=rv.name)
            for rv in model.observed_RVs
            if isinstance(value := model.rvs_to_values[rv], Constant)
        }
        # They do so before the density is derived, which merges all constants that are equal.
        self._values = model.rvs_to_values | {rv: like(rv, data) for rv, data in self._observed.items()}
        with model:
            terms = transformed_conditional_logp(
                model.basic_RVs, rvs_to_values=self._values, rvs_to_transforms=model.rvs_to_transforms
            )
        terms = self._plain_graphs(terms) + self._of_variables(model.potentials)
        self.log_density = pt.add(*(term.sum() for term in terms), np.float64(0))
        if any(isinstance(part.type, RandomType) for part in ancestors([self.log_density])):
            raise ValueError(
                "This model's log density is random, as with pm.Minibatch or pm.Simulator, so NUTS cannot "
                "sample it. Give it all of its data and a density."
            )
        self.density = GraphDensity(self.log_density, self.variables) if self.variables else None

    def given(self, data: Mapping[str, np.ndarray]) -> dict[np.ndarray, np.ndarray]:
        """Data by name as values of the graph's variables."""
        variables = {name: self.data_variable(name) for name in data}
        return {variable: np.asarray(data[name], variable.dtype) for name, variable in variables.items()}

    def _plain_graphs(self, graphs: Sequence[Graph]) -> list[Graph]:
        if not graphs or not any(map(has_named_axes, self.model.basic_RVs)):
            return list(graphs)
        replaced = {value: like(value, plain) for value, plain in self._plain.items()}
        return lowered(graph_replace(list(graphs), replaced, strict=False))

    def _of_variables(self, graphs: Sequence[Any]) -> list[Graph]:
        """Graphs of the model's random variables as graphs of `variables` and the data."""
        transforms = self.model.rvs_to_transforms
        return self._plain_graphs(
            replace_rvs_by_values(graphs, rvs_to_values=self._values, rvs_to_transforms=transforms)
            if graphs
            else []
        )

    def data_variable(self, name: str) -> Any:
        """The variable that holds a named data array, or an observed variable's values."""
        variable = self.model[name]
        return self._observed.get(variable, self.model.rvs_to_values.get(variable, variable))

    @functools.cached_property
    def batched(self) -> tuple[list[Any], dict[str, Any], dict[str, Any]]:
        """Inputs with a leading axis of draws, and from them the model's and the likelihood's variables."""
        named = [*self.model.free_RVs, *self.model.deterministics]
        parameters = {name: pt.as_tensor(graph) for name, graph in (self.recipe.parameters or {}).items()}
        graphs = self._of_variables([*named, *parameters.values()])
        inputs = [
            pt.tensor(dtype=variable.dtype, shape=(None, *variable.type.shape)) for variable in self.variables
        ]
        outputs = vectorize_graph(graphs, dict(zip(self.variables, inputs, strict=True)))
        posterior = {variable.name: output for variable, output in zip(named, outputs, strict=False)}
        return inputs, posterior, dict(zip(parameters, outputs[len(named) :], strict=True))

    @functools.cached_property
    def steps(self) -> list[tuple[Any, Program, Program]]:
        """For each variable, given the earlier ones: programs for a typical value and for unconstraining."""
        steps, given = [], [*self.model.free_RVs, *self.model.observed_RVs]
        for rv in self.model.free_RVs:
            transform, value = self.model.rvs_to_transforms[rv], rv.type()
            free = value if transform is None else transform.forward(value, *rv.owner.inputs)
            start = self.model.rvs_to_initial_values.get(rv)
            typical = typical_value(rv) if start is None or isinstance(start, str) else pt.as_tensor(start)
            # Only its shape can be asked of the variable itself, and for that it is drawn.
            others = [other for other in given if other is not rv]
            steps.append((value, Program([typical], others), Program([free], [value, *others])))
        return steps


class LogDensity:
    """A compiled log density of `size` numbers."""

    def __init__(self, size: int, density: BoundDensity) -> None:
        self.size, self._density, self.address, self.table = size, density, density.address, density.table

    def __call__(self, point: np.ndarray) -> tuple[float, np.ndarray]:
        """The log density and its gradient; minus infinity where either is undefined."""
        value, gradient = evaluate(self.address, point, self.table)
        return (
            (value, gradient)
            if math.isfinite(value) and np.isfinite(gradient).all()
            else (-math.inf, np.zeros(self.size))
        )

    def at(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The same for each row of a matrix."""
        values, gradients = self._density.at(points)
        valid = np.isfinite(values) & np.isfinite(gradients).all(1)
        gradients[~valid] = 0
        return np.where(valid, values, -np.inf), gradients


class Posterior(LogDensity):
    """The log posterior density, with every constant and Jacobian, for one data set.

    Parameters
    ----------
    compiled
        The model.
    data
        Values, by name, for data variables or observed variables that are to differ from the model's.
    """

    def __init__(self, compiled: CompiledModel, data: Mapping[str, np.ndarray] | None = None) -> None:
        self.compiled, self.data = compiled, dict(data or {})
        if compiled.density is None:
            raise ValueError("The model has no free variable: every parameter is fixed.")
        self._given = compiled.given(self.data)
        start = self._unconstrained({})
        if compiled.recipe.family is None:
            # Compiled code does not check shapes, so a user's own graph is run once in a way that does.
            with contextlib.suppress(pm.logprob.utils.ParameterValueError):
                Program([compiled.log_density], step=checking_step)(
                    self._given | dict(zip(compiled.variables, start, strict=True))
                )
        self.shapes = [np.shape(value) for value in start]
        self._bounds = np.cumsum([0, *map(math.prod, self.shapes)])
        super().__init__(int(self._bounds[-1]), compiled.density.bind(self.shapes, self._given))
        self.bytes_read = sum(array.nbytes for array in (self.table, *self._density.held))

    def with_data(self, data: Mapping[str, np.ndarray]) -> "Posterior":
        return Posterior(self.compiled, self.data | dict(data))

    def places(self, names: Sequence[str]) -> np.ndarray:
        """The positions in the flat vector of those named variables that are free."""
        free = [self.compiled.names.index(name) for name in names if name in self.compiled.names]
        return np.concatenate([np.zeros(0, int), *(np.arange(*self._bounds[n : n + 2]) for n in free)])

    def _unconstrained(self, values: Mapping[str, Any]) -> list[np.ndarray]:
        model, given, free = self.compiled.model, dict(self._given), []
        for rv in model.observed_RVs:
            (given[rv],) = Program([self.compiled.data_variable(rv.name)])(self._given)
        for rv, (value, typical, forward) in zip(model.free_RVs, self.compiled.steps, strict=True):
            (usual,) = typical(given, np.random.default_rng(0))
            given[rv] = given[value] = np.array(
                np.broadcast_to(values.get(rv.name, usual), np.shape(usual)), rv.dtype
            )
            (unbounded,) = forward(given)
            # PyMC's typical value of a distribution that is truncated at its centre lies on the bound.
            free.append(unbounded if rv.name in values else np.where(np.isinf(unbounded), 0.0, unbounded))
        return free

    def flatten(self, values: Mapping[str, Any]) -> np.ndarray:
        """The flat vector for values of the variables by name. Those not given take a typical value."""
        return np.concatenate([np.ravel(value) for value in self._unconstrained(values)]).astype(float)

    def _expand(self, points: np.ndarray, outputs: Mapping[str, Graph]) -> Arrays:
        inputs, lead = self.compiled.batched[0], points.shape[:-1]
        rows = points.reshape(-1, self.size)
        program = Program(list(outputs.values()))
        drawn = {}
        moving = {name for name, graph in outputs.items() if not set(inputs).isdisjoint(ancestors([graph]))}
        batch = max(_BATCH // self.size, 1)
        for start in range(0, len(rows), batch):
            parts = np.split(rows[start : start + batch], self._bounds[1:-1], axis=1)
            given = {
                variable: part.reshape(len(part), *shape)
                for variable, part, shape in zip(inputs, parts, self.shapes, strict=True)
            }
            for name, value in zip(outputs, program(self._given | given), strict=True):
                if name not in moving:
                    drawn[name] = np.broadcast_to(value, (len(rows), *np.shape(value)))
                    continue
                if not start:
                    drawn[name] = np.empty((len(rows), *value.shape[1:]), value.dtype)
                drawn[name][start : start + batch] = value
        return {name: value.reshape((*lead, *value.shape[1:])) for name, value in drawn.items()}

    def variables(self, points: np.ndarray) -> Arrays:
        """The model's free and derived variables at flat points with any leading axes."""
        return self._expand(points, self.compiled.batched[1])

    def parameters(self, points: np.ndarray) -> Arrays:
        """The likelihood's parameters at flat points. A fixed one is a view that repeats its value."""
        return self._expand(points, self.compiled.batched[2])
