"""Effects on the scale on which people think of them, and the coefficients that give them."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt
from pytensor.graph.basic import Variable
from pytensor.graph.traversal import ancestors
from scipy import optimize

from ...backend.numpy_program import Program
from ...data import unknown_name
from ...data.trials.predictors import prefixed
from ...models.prior_listing import element_labels
from ...models.recipe import Arrays, recipe_of
from ...models.record import spaced
from ...models.trial_family import TrialFamily
from ...parts.trials.coefficients import free_name
from ...priors import split_element
from ..fitted import grouping_factors

_PREFIX = "effect_in_"
_MOST_CELLS = 64


def is_effect(key: str) -> bool:
    """Whether a key has the form of ``effect_in_ms[x]``."""
    return key.startswith(_PREFIX)


@dataclass(frozen=True, eq=False)
class Effect:
    """The effect `key` as a function of the model's free variables, of which `coefficient` sets it."""

    key: str
    coefficient: str
    depends_on: frozenset[str]
    at: Callable[[Arrays], float]

    @property
    def unit(self) -> str:
        return split_element(self.key)[0].removeprefix(_PREFIX)


def _evaluator(model: pm.Model, graphs: list[Variable]) -> tuple[frozenset[str], Callable[[Arrays], list]]:
    """The free variables that some graphs depend on, and the function from their values to the graphs'."""
    inputs = set(model.free_RVs) & set(ancestors(graphs, blockers=model.free_RVs))
    program = Program(graphs, inputs)
    names = frozenset(rv.name for rv in inputs)
    return names, lambda values: program({rv: np.asarray(values[rv.name]) for rv in inputs})


def _time_effects(model: pm.Model) -> Iterator[Effect]:
    """One for each element of the model's `effect_in_UNIT`, so that a plan and a fit mean the same by it."""
    for variable in (variable for variable in model.deterministics if is_effect(variable.name)):
        names, evaluate = _evaluator(model, [variable])
        for place, term in enumerate(element_labels(model, variable.name)):

            def at(values: Arrays, place: int = place, evaluate: Callable = evaluate) -> float:
                return float(evaluate(values)[0][place])

            if coefficients := [name for name in names if name == term or name.endswith(f"_{term}")]:
                yield Effect(f"{variable.name}[{term}]", min(coefficients, key=len), names, at)


def _accuracy_effects(model: pm.Model) -> Iterator[Effect]:
    """For each condition with two levels: their difference in accuracy, averaged over all else."""
    recipe = recipe_of(model)
    data, family = recipe.record.data, recipe.family
    if not isinstance(family, TrialFamily):
        return
    name, outcome = (
        ("mean", data.outcome_name) if family.outcome.is_binary else ("accuracy", data.correct_name)
    )
    if name not in data.predictors:
        return
    graphs = {key: pt.as_tensor(graph) for key, graph in (recipe.parameters or {}).items()}
    evaluate, predictor = _evaluator(model, list(graphs.values()))[1], data.predictors[name]
    conditions = data.frame.drop(columns=list(grouping_factors(data)))
    for term, values in zip(predictor.terms, predictor.matrix.T, strict=True):
        column, coefficient = term.partition("[")[0], free_name(recipe.record.priors, prefixed(name, term))
        if (
            column not in conditions
            or conditions[column].nunique() != 2
            or coefficient not in model.named_vars
        ):
            continue

        def at(truth: Arrays, column: str = column, values: np.ndarray = values) -> float:
            cells = conditions.drop_duplicates()
            cells = cells.iloc[spaced(len(cells), _MOST_CELLS)]
            ends = conditions[column].iloc[[values.argmin(), values.argmax()]]
            rows = pd.concat([cells.assign(**{column: level}) for level in ends], ignore_index=True)
            draws = {key: np.asarray(part)[None] for key, part in zip(graphs, evaluate(truth), strict=True)}
            low, high = family.predict(data, rows, draws)[str(outcome)].reshape(2, -1).mean(1)
            return float(high - low)

        yield Effect(f"{_PREFIX}accuracy[{term}]", coefficient, frozenset([coefficient]), at)


def effects_of(model: pm.Model) -> dict[str, Effect]:
    """The effects that a plan may assume of this model, by key."""
    return {effect.key: effect for effect in (*_time_effects(model), *_accuracy_effects(model))}


def effect_named(model: pm.Model, key: str) -> Effect:
    effects = effects_of(model)
    if not effects:
        raise ValueError(
            f"The {recipe_of(model).title} has no {key}: that needs a model of trials, on the log scale of "
            "times or the log odds of accuracy, whose coefficient is free. State the parameter itself."
        )
    if key not in effects:
        raise unknown_name("effect", key, effects)
    return effects[key]


def solved(targets: Mapping[Effect, float], values: Arrays) -> Arrays:
    """The coefficients at which the effects are these, given the other variables."""
    names = [effect.coefficient for effect in targets]

    def gaps(coefficients: np.ndarray) -> list[float]:
        point = values | dict(zip(names, coefficients, strict=True))
        return [effect.at(point) - target for effect, target in targets.items()]

    root = optimize.root(gaps, np.zeros(len(names)), options={"factor": 1.0, "eps": 1e-10})
    if not np.allclose(root.fun, 0, atol=1e-6 * max(map(abs, targets.values())) + 1e-12):
        stated = " and ".join(f"{effect.key} = {target:.3g}" for effect, target in targets.items())
        raise ValueError(
            f"No value of {' and '.join(names)} gives {stated} under the other assumed values. Check its "
            "unit: an accuracy is a proportion, such as 0.05."
        )
    return {name: np.asarray(value) for name, value in zip(names, root.x, strict=True)}
