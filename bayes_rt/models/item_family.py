"""From the parts of a test model to its PyMC graph and its recipe."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pymc as pm

from ..data import Covariates, ItemDesign, Responses, person_covariates
from ..engines.persons.choice import choose_engine
from ..engines.persons.integrator import DRAWING_RESOLUTION, Integrator, ItemResponses
from ..parts.tests.composition import ItemModel
from ..parts.tests.observed import Observed
from ..parts.variables import data_variables, is_sampled, observe
from .recipe import Arrays, Recipe, attach
from .record import Record, each_draw
from .sampled_persons import cells, sample_persons


def read_test(source: Any, covariates: Any, timed: bool) -> tuple[Responses, Covariates | None]:
    """The responses, or a design's placeholders, and the coded covariates."""
    data = source.layout if isinstance(source, ItemDesign) else source
    if not isinstance(data, Responses):
        raise TypeError(
            f"Expected Responses or a design from persons_by_items, not {type(source).__name__}. "
            "Make them with bayes_rt.Responses.from_wide or from_long."
        )
    if timed and data.times is None:
        raise ValueError(
            "This model needs response times: read the data, or make the design, with time_unit=."
        )
    if covariates is None or isinstance(covariates, Covariates):
        return data, covariates
    return data, person_covariates(data, covariates)


@dataclass(frozen=True, eq=False)
class ItemFamily:
    """The Family of test models."""

    model: ItemModel
    sampled: bool = False
    unit = "person"

    def observations(self, data: Responses) -> Arrays:
        observed = self.model.observed(data)
        return observed._asdict() | (cells(observed) if self.sampled else {})

    def simulate(
        self, data: Responses, parameters: Arrays, rng: np.random.Generator
    ) -> tuple[Responses, Arrays]:
        observed = self.model.observed(data)
        drawn = self.model.population.draw(observed, parameters, rng)
        persons = {name: np.broadcast_to(parameters.get(name, new), new.shape) for name, new in drawn.items()}
        scores, times = self.model.respond(observed, parameters, persons, rng)
        return data.with_outcomes(self.model.columns.gather(scores), times), persons

    def log_likelihood(self, data: Responses, draws: Arrays) -> np.ndarray:
        integrator = Integrator(self.model, self.model.observed(data))
        return np.stack([integrator.log_likelihood(p) for p in each_draw(draws)])

    def draw_latent(
        self, data: Responses, draws: Arrays, rng: np.random.Generator, most: int | None = None
    ) -> Arrays:
        integrator = Integrator(self.model, self.model.observed(data).take(slice(most)), merge=False)
        drawn = [integrator(p, rng, DRAWING_RESOLUTION).draws for p in each_draw(draws)]
        return {name: np.stack([one[name][integrator.row_of_person] for one in drawn]) for name in drawn[0]}

    def starts(self, data: Responses) -> list[Arrays]:
        return [{}]


def compose(
    builder: Callable[..., pm.Model],
    parts: ItemModel,
    source: Responses | ItemDesign,
    options: dict[str, Any],
    priors: Mapping[str, Any] | None,
    **traits: Any,
) -> pm.Model:
    """The PyMC model of some parts, with the recipe by which `builder` makes it again from `options`."""
    data = source.layout if isinstance(source, ItemDesign) else source
    record = Record(builder.__name__, options, parts.priors(priors), data, parts.population.covariates)
    family, engine = (
        ItemFamily(parts, is_sampled(options["persons"]) or not parts.population.integrable),
        choose_engine(parts),
    )
    with pm.Model(coords={"person": data.persons, "item": parts.columns.items}) as model:
        held = data_variables(family.observations(data))
        p: dict[str, Any] = {}
        for part in parts.parts:
            p |= part.variables(record.priors, held | p)
        if family.sampled:
            traits |= {"latent": sample_persons(parts, p, held), "has_mode": False}
        else:
            dims = ["person", "column" if parts.columns.raters else "item", *["outcome"] * bool(parts.times)]
            model.add_coord(dims[1], parts.columns.labels)
            if parts.times:
                model.add_coord("outcome", ("score", "time"))
            resolution = data_variables({"grid_resolution": np.asarray(1.0)})["grid_resolution"]
            observed = [held[name] for name in Observed._fields]
            observe("answers", ItemResponses(engine, tuple(p)), *observed, resolution, *p.values(), dims=dims)
            traits["resolution"] = resolution.name
    equations = tuple(line for part in parts.parts for line in part.equations)
    return attach(
        model,
        Recipe(record, family, builder, p, isinstance(source, ItemDesign), equations=equations, **traits),
    )
