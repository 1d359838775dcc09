"""Digests of all that can change a study's results, so that a checkpoint is never reused wrongly."""

import functools
import hashlib
import json
from collections.abc import Mapping
from dataclasses import fields, is_dataclass
from pathlib import Path

import cloudpickle
import numpy as np
import pymc as pm
from pytensor.compile.sharedvalue import SharedVariable
from pytensor.graph.traversal import ancestors
from pytensor.tensor.random.type import RandomType
from scipy import sparse

from ...backend.graph_keys import digest
from ...backend.numpy_program import Program
from ...models.recipe import recipe_of
from ...parts.tests.user_function import Response
from ..simulation import Simulator

_N_PROBES = 20


def source_files() -> list[Path]:
    """The code that can change a result: all of the package but what presents results."""
    package = Path(__file__).parents[2]
    presenting = (package / "report", package / "cli")
    sources = (path for path in package.rglob("*.py") if not any(map(path.is_relative_to, presenting)))
    return sorted(sources, key=Path.as_posix)


@functools.cache
def source_digest() -> str:
    """A checkout can change under one version number."""
    return hashlib.sha256(b"".join(path.read_bytes() for path in source_files())).hexdigest()


def _behaviour(model: pm.Model, count: int) -> list[object]:
    """Simulations and their densities. They show an edit to a user's function, wherever that is defined."""
    simulator = Simulator(model)
    found: list[object] = []
    family = simulator.recipe.family
    for seed in range(count):
        simulation = simulator(np.random.default_rng(seed))
        if family is not None:
            found.append([simulation.truth, family.observations(simulation.data)])
            continue
        given = {rv: (simulation.truth | simulation.observations)[rv.name] for rv in model.basic_RVs}
        terms = [pm.logp(rv, value, warn_rvs=False) for rv, value in given.items()]
        found.append([simulation, *Program(terms, given)(given, np.random.default_rng(0))])
    return found


def _describe_model(model: pm.Model) -> list[object]:
    recipe, record = recipe_of(model), recipe_of(model).record
    if recipe.family is not None:
        data = recipe.family.observations(record.data)
        return [record.builder, record.options, record.priors, data, _behaviour(model, 2)]
    graphs = [model.logp(), *model.basic_RVs, *model.deterministics]
    shared = [variable for variable in ancestors(graphs) if isinstance(variable, SharedVariable)]
    values = [variable.get_value() for variable in shared if not isinstance(variable.type, RandomType)]
    structure = digest(graphs, [*model.value_vars, *shared]) or _behaviour(model, _N_PROBES)
    return [structure, list(model.named_vars), values, list(model.rvs_to_initial_values.values())]


def _describe(value: object) -> object:
    """A value that JSON cannot hold, in parts that it can. No part is abbreviated, as a repr may be."""
    if isinstance(value, np.ndarray | np.generic) and value.dtype != object:
        return [value.shape, str(value.dtype), hashlib.sha256(value.tobytes()).hexdigest()]
    if sparse.issparse(value):
        entries = sparse.coo_array(value)
        return [entries.shape, entries.coords, entries.data]
    if isinstance(value, pm.Model):
        return _describe_model(value)
    if isinstance(value, Response):
        return [value.to_dict(), digest(value.outputs, value.inputs)]
    if isinstance(value, Mapping):
        return list(value.items())
    if is_dataclass(value):
        return [type(value).__qualname__, *(getattr(value, field.name) for field in fields(value))]
    return hashlib.sha256(cloudpickle.dumps(value)).hexdigest()


def fingerprint(value: object) -> str:
    """A digest of models, arrays and plain values, nested in any way."""
    return hashlib.sha256(json.dumps(value, default=_describe).encode()).hexdigest()
