"""The score parts with logistic steps: PCM, RSM, GPCM and GRM."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pytensor
import pytensor.tensor as pt

from ...backend.aliases import Graph
from ...priors import Prior, PriorTable
from ..variables import POSITIVE, SAMPLED_AS, increasing, named, parameter, relative
from .coordinates import SLOPE_KNEE, AboveFloor, free_columns, per_intercept
from .items import Items, add_dim, per_step, step_labels
from .part import Assumption, Graphs, Part
from .response_functions import ADJACENT, GRADED, LogisticSteps, ResponseFunction

DISCRIMINATION = Prior("LogNormal", mu=0, sigma=0.7)
DIFFICULTY = Prior("Normal", mu=0, sigma=2)
STEP_OFFSET = Prior("Normal", mu=0, sigma=1.5)


@dataclass(frozen=True, eq=False)
class ScorePart(Part):
    """A part that gives each item a response function, and the parameters that it takes."""

    items: Items

    @property
    def functions(self) -> tuple[ResponseFunction, ...]:
        raise NotImplementedError

    @property
    def models(self) -> tuple[str, ...]:
        """What an item table calls each item."""
        raise NotImplementedError

    @property
    def equal_slopes(self) -> bool:
        """Whether the sum score says all that a person's scores say about ability."""
        return False

    @property
    def breaks(self) -> frozenset[Assumption]:
        logistic = all(isinstance(function, LogisticSteps) for function in self.functions)
        return frozenset(() if logistic else {Assumption.LOGISTIC_STEPS})


class ScoreModel(NamedTuple):
    name: str
    function: LogisticSteps
    slopes: bool  # whether each item has a discrimination of its own
    shared_steps: bool = False


SCORE_MODELS = {
    model.name: model
    for model in (
        ScoreModel("pcm", ADJACENT, slopes=False),
        ScoreModel("rsm", ADJACENT, slopes=False, shared_steps=True),
        ScoreModel("gpcm", ADJACENT, slopes=True),
        ScoreModel("grm", GRADED, slopes=True),
    )
}


@dataclass(frozen=True, eq=False)
class Steps(ScorePart):
    """Items with a discrimination, and a difficulty for each step."""

    model: ScoreModel

    @property
    def functions(self) -> tuple[ResponseFunction, ...]:
        return (self.model.function,) * len(self.items.labels)

    @property
    def models(self) -> tuple[str, ...]:
        return (self.model.name,) * len(self.items.labels)

    @property
    def equal_slopes(self) -> bool:
        return not self.model.slopes

    @property
    def equations(self) -> tuple[str, ...]:
        logit = "logit P(Y >= k)" if self.model.function.cumulative else "log P(Y = k) / P(Y = k - 1)"
        distance = (
            "discrimination (ability - difficulty_k)" if self.model.slopes else "ability - difficulty_k"
        )
        shared = ("difficulty_k = location + step_offset_k,    the offsets sum to 0",)
        return (f"{logit} = {distance}", *shared * self.model.shared_steps)

    def defaults(self) -> dict[str, Any]:
        if not self.items.free:
            return {}
        priors = {"discrimination": DISCRIMINATION} if self.model.slopes else {}
        if not self.model.shared_steps:
            return priors | {"difficulty": DIFFICULTY}
        offsets = {"step_offset": STEP_OFFSET} if (self.items.free_steps > 1).any() else {}
        return {"location": DIFFICULTY} | offsets

    def variables(self, priors: PriorTable, observed: Mapping[str, Any]) -> Graphs:
        items, n_steps, floors = self.items, self.items.free_steps, self._floors(observed)
        if floors is None:
            slope = self.slopes(priors)
        else:
            slope = relative(priors, "discrimination", items.dim(), floors.log_slope, 1.0, POSITIVE)
        if not items.free:
            difficulty = pt.zeros(0)
        elif self.model.shared_steps:
            location = per_step(items.parameter(priors, "location"), n_steps)
            difficulty = named("difficulty", location + self.offsets(priors), items.steps_dim())
        elif self.model.function.cumulative and (n_steps > 1).any():
            difficulty = increasing(
                priors,
                "difficulty",
                items.steps_dim(),
                n_steps,
                scale=per_step(per_intercept(slope), n_steps),
            )
        elif self.model.slopes:
            place = (0.0, per_intercept(slope)) if floors is None else floors.difficulty(slope)
            location, scale = (per_step(value + pt.zeros_like(slope), n_steps) for value in place)
            difficulty = relative(priors, "difficulty", items.steps_dim(), location, scale)
        else:
            difficulty = parameter(priors, "difficulty", items.steps_dim())
        return items.with_known(
            {"discrimination": slope, "intercept": -per_step(slope, n_steps) * difficulty}
        )

    def _floors(self, observed: Mapping[str, Any]) -> AboveFloor | None:
        """Coordinates for the free items, if another part gives them a `floor` and each is one column."""
        columns = free_columns(observed, self.items)
        if "floor" not in observed or columns is None or not self.model.slopes:
            return None
        return AboveFloor(observed["responses"], columns, observed["floor"])

    def slopes(self, priors: PriorTable) -> pt.TensorVariable:
        return self.items.parameter(priors, "discrimination", POSITIVE, knee=SLOPE_KNEE)

    def offsets(self, priors: PriorTable) -> Graph:
        """Each free step's distance from its item's mean step.

        They are independent draws less their mean, sorted in the GRM. The RSM has one set for all items with
        the same number of categories.
        """
        n_steps = self.items.free_steps
        if (n_steps == 1).all():
            return 0.0
        if self.model.shared_steps:
            sizes, set_of_item = np.unique(n_steps[n_steps > 1], return_inverse=True)
            names = [f"{size + 1} categories" for size in sizes]
        else:
            sizes = n_steps[n_steps > 1]
            names = np.asarray(self.items.free)[n_steps > 1].tolist()
            set_of_item = np.arange(len(sizes))
        dim, raw_name = add_dim("offset", step_labels(names, sizes)), SAMPLED_AS["step_offset"]
        if self.model.function.cumulative:
            raw = increasing(priors, "step_offset", dim, sizes, variable_name=raw_name)
        else:
            raw = parameter(priors, "step_offset", dim, variable_name=raw_name)
        ends = np.cumsum(sizes)
        padded = pt.concatenate([np.zeros(1), pt.cumsum(raw)])
        last, first, size = (pytensor.shared(np.repeat(v, sizes)) for v in (ends, ends - sizes, sizes))
        offsets = named("step_offset", raw - (padded[last] - padded[first]) / size, dim)
        # Place 0 holds the offset of items with one step.
        start = np.zeros(len(n_steps), np.int64)
        start[n_steps > 1] = 1 + (ends - sizes)[set_of_item]
        within = np.arange(n_steps.sum()) - np.repeat(np.cumsum(n_steps) - n_steps, n_steps)
        return pt.concatenate([np.zeros(1), offsets])[pytensor.shared(np.repeat(start, n_steps) + within)]
