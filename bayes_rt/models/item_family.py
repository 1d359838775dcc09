"""What all test models share: their data, their likelihood and their recipe."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pymc as pm

from ..data import Covariates, ItemDesign, Responses, person_covariates
from ..engines.persons.integrator import (
    DRAWING_RESOLUTION,
    Integrator,
    ItemResponses,
    Sitting,
    draw_persons,
    structure_of,
)
from ..engines.persons.layout import Structure
from ..engines.persons.parameters import ItemModelParameters
from ..parts.populations import check_origin
from ..parts.variables import data_variables, is_sampled, observe
from .recipe import Arrays, Recipe, attach
from .record import Record
from .sampled_persons import cells, sample_persons

TIMED_BUILDERS = ("hm", "bihm")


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
    coded = person_covariates(data, covariates)
    check_origin(data, coded)
    return data, coded


@dataclass(frozen=True, eq=False)
class ItemFamily:
    """The Family of test models."""

    structure: Structure
    timed: bool
    sampled: bool
    covariates: Covariates | None
    unit = "person"

    @classmethod
    def of(cls, record: Record) -> "ItemFamily":
        structure = structure_of(record.scores, record.builder == "bihm")
        return cls(
            structure,
            record.builder in TIMED_BUILDERS,
            is_sampled(record.options["persons"]),
            record.covariates,
        )

    def sitting(self, data: Responses) -> Sitting:
        return Sitting.of(data, self.covariates, self.timed)

    def observations(self, data: Responses) -> Arrays:
        sitting = self.sitting(data)
        return sitting._asdict() | (cells(sitting) if self.sampled else {})

    def simulate(
        self, data: Responses, parameters: Arrays, rng: np.random.Generator
    ) -> tuple[Responses, Arrays]:
        sitting = self.sitting(data)
        values = ItemModelParameters.of(parameters)
        drawn = draw_persons(sitting, values, rng)
        persons = {name: np.broadcast_to(parameters.get(name, own), own.shape) for name, own in drawn.items()}
        return data.with_outcomes(
            *ItemResponses(self.structure).respond(sitting, values, persons, rng)
        ), persons

    def log_likelihood(self, data: Responses, draws: Arrays) -> np.ndarray:
        integrator = Integrator(self.structure, self.sitting(data))
        values = ItemModelParameters.of(draws)
        return np.stack([integrator.log_likelihood(values.at(n)) for n in range(len(values.intercept))])

    def draw_latent(
        self, data: Responses, draws: Arrays, rng: np.random.Generator, most: int | None = None
    ) -> Arrays:
        sitting = self.sitting(data).take(slice(most))
        values = ItemModelParameters.of(draws)
        integrator = Integrator(self.structure, sitting, merge=False)
        drawn = [
            integrator(values.at(n), rng, DRAWING_RESOLUTION).draws for n in range(len(values.intercept))
        ]
        return {name: np.stack([one[name][integrator.row_of_person] for one in drawn]) for name in drawn[0]}

    def starts(self, data: Responses) -> list[Arrays]:
        return [{}]

    def frame(self, data: Responses) -> tuple[pm.Model, dict[str, Any]]:
        """An empty model with the data's labels, and its data variables."""
        with pm.Model(coords={"person": data.persons, "item": data.items}) as model:
            return model, data_variables(self.observations(data))


def finish(
    builder: Callable[..., pm.Model],
    record: Record,
    source: Any,
    held: dict[str, Any],
    parts: dict[str, Any],
    **traits: Any,
) -> pm.Model:
    """Give the model on the context stack its likelihood and its recipe."""
    model, family = pm.modelcontext(None), ItemFamily.of(record)
    values = ItemModelParameters(*(parts.get(name, np.empty(0)) for name in ItemModelParameters._fields))
    if family.sampled:
        graphs = ItemModelParameters(*map(pm.math.as_tensor, values))
        traits |= {"latent": sample_persons(graphs, record.data, family.structure, held), "has_mode": False}
    else:
        dims = ("person", "item")
        if family.timed:
            model.add_coord("outcome", ("score", "time"))
        resolution = data_variables({"grid_resolution": np.asarray(1.0)})["grid_resolution"]
        sitting = [held[name] for name in Sitting._fields]
        law = ItemResponses(family.structure)
        observe(
            "answers", law, *sitting, resolution, *values, dims=(*dims, "outcome") if family.timed else dims
        )
        traits["resolution"] = resolution.name
    return attach(model, Recipe(record, family, builder, parts, isinstance(source, ItemDesign), **traits))
