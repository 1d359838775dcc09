"""The one seam between a builder and the workflow: what a model's graph cannot say about itself."""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any, Protocol

import numpy as np
import pymc as pm

from ..backend.aliases import Graph
from ..priors import override_priors, split_element
from .record import Record

Arrays = dict[str, np.ndarray]


class Family(Protocol):
    """What a kind of model does with data. `parameters` are the likelihood's, as the recipe names them."""

    @property
    def unit(self) -> str:
        """What has one pointwise likelihood, and is left out in cross-validation: "person" or "trial"."""

    def observations(self, data: Any) -> Arrays:
        """The values of the model's data variables for these data."""

    def simulate(self, data: Any, parameters: Arrays, rng: np.random.Generator) -> tuple[Any, Arrays]:
        """New outcomes for the design of `data`, and the latent persons behind them.

        Latent variables that `parameters` holds are used; the others are drawn.
        """

    def log_likelihood(self, data: Any, draws: Arrays) -> np.ndarray:
        """The pointwise log likelihood, draws by units."""

    def draw_latent(
        self, data: Any, draws: Arrays, rng: np.random.Generator, most: int | None = None
    ) -> Arrays:
        """One posterior draw of the integrated-out variables for each draw, for the first `most` persons."""

    def starts(self, data: Any) -> list[Arrays]:
        """Values of some variables from which to search for modes."""


@dataclass(frozen=True, eq=False)
class Recipe:
    """How a model was built, and what the workflow needs beyond its graph.

    Attributes
    ----------
    record
        The builder's name, options, priors and data.
    family
        None for a model that no builder made.
    builder
        The function that made the model.
    parameters
        The graphs of the likelihood's parameters.
    is_design
        Whether the outcomes are placeholders.
    title, formulas
        The model's name as it stands in a sentence, and any formulas of the user's that it has.
    equations
        Its lines, as a report shows them.
    mirror
        Variables whose signs can flip together without changing the likelihood. The first one's sum is
        made positive.
    gaussian
        Variables in which the log likelihood is quadratic.
    latent
        Variables with a value for each person, which are sampled rather than integrated out.
    has_mode
        Whether the posterior's mode says where its mass is.
    resolution
        The name of the data variable that makes the integration grid finer, if there is a grid.
    without_default
        The prior keys that a user must state.
    """

    record: Record
    family: Family | None = None
    builder: Callable[..., pm.Model] | None = None
    parameters: Mapping[str, Any] | None = None
    is_design: bool = False
    title: str = "PyMC model"
    formulas: str = ""
    equations: tuple[str, ...] = ()
    mirror: tuple[str, ...] = ()
    gaussian: tuple[str, ...] = ()
    latent: tuple[str, ...] = ()
    has_mode: bool = True
    resolution: str | None = None
    without_default: tuple[str, ...] = ()
    _terms: tuple[Any, ...] = ()

    def rebuild(self, priors: Mapping[str, Any] | None = None, **changes: Any) -> pm.Model:
        """The same model with some other priors, or with other `data` and `covariates`."""
        if self.builder is None:
            raise ValueError(
                "Priors can be changed by name only in a model as a bayes_rt builder made it. "
                "For your own model, build each version yourself."
            )
        stated = override_priors(self.record.priors, priors)
        model = build(self.builder, replace(self.record, priors=stated, **changes))
        if self.is_design and "data" not in changes:
            attach(model, replace(model.recipe, is_design=True))
        return model

    def with_defaults(self) -> pm.Model:
        """The same model under its default priors, wherever it has one."""
        assert self.builder is not None
        stated = {name: self.record.priors[name] for name in self.without_default}
        return build(self.builder, replace(self.record, priors=stated))


def build(builder: Callable[..., pm.Model], record: Record) -> pm.Model:
    """Call a builder as its record says."""
    covariates = {} if record.covariates is None else {"covariates": record.covariates}
    data = next(name for name in inspect.signature(builder).parameters if name not in record.options)
    return builder(**{data: record.data}, **record.options, **covariates, priors=record.priors)


def _terms(model: pm.Model) -> tuple[Graph, ...]:
    return (*model.free_RVs, *model.observed_RVs, *model.potentials)


def attach(model: pm.Model, recipe: Recipe) -> pm.Model:
    for key in recipe.record.priors:
        name, label = split_element(key)
        if label is not None and key not in model.named_vars:
            raise ValueError(
                f"{key} cannot have a prior of its own, since this model has no such element of {name} or "
                "ties it to others. prior_table(model) lists the names that can."
            )
    model.recipe = replace(recipe, _terms=_terms(model))
    return model


def recipe_of(model: pm.Model) -> Recipe:
    """A model's recipe, or a generic one if no builder made it, or it was extended or given other data."""
    if not isinstance(model, pm.Model):
        raise TypeError(
            f"Expected a PyMC model, such as bayes_rt.hm(data) returns, not {type(model).__name__}."
        )
    recipe = vars(model).get("recipe")
    generic = Recipe(Record(None, {}, {}, None))
    if not isinstance(recipe, Recipe) or recipe.family is None:
        return generic
    observations = recipe.family.observations(recipe.record.data)
    same_data = all(
        np.array_equal(model[name].get_value(borrow=True), value) for name, value in observations.items()
    )
    if same_data and _terms(model) == recipe._terms:
        return recipe
    return replace(generic, is_design=recipe.is_design and same_data, has_mode=recipe.has_mode)
