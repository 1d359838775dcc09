"""What every part of a test model declares."""

import enum
from collections.abc import Mapping
from typing import Any

import pytensor.tensor as pt

from ...priors import PriorTable

type Graphs = dict[str, pt.TensorVariable]


class Assumption(enum.Enum):
    """What an engine may rely on, worded for a sentence that starts "It assumes"."""

    LOGISTIC_STEPS = "that each step is logistic in one predictor"
    GAUSSIAN_TIMES = "that log times are normal"
    ADJACENT_BY_SCORE = "that times depend on the score only in items with adjacent-category steps"
    ONE_STATE = "that no response is a rapid guess"
    ONE_ABILITY = "one ability"
    NO_GENERAL_FACTOR = "no general factor"
    NO_TIMES = "no times"


class Part:
    """A piece of a test model, with parameters of its own. Parts are frozen values."""

    @property
    def breaks(self) -> frozenset[Assumption]:
        """The assumptions that do not hold with this part, by which an engine is chosen."""
        return frozenset()

    @property
    def equations(self) -> tuple[str, ...]:
        """Its lines of the model, as a report shows them."""
        return ()

    def defaults(self) -> dict[str, Any]:
        """Default priors by name. None marks a key that takes a prior, but has none of its own."""
        return {}

    def idle(self, priors: PriorTable) -> dict[str, str]:
        """The keys that other stated priors leave without use, each with what replaces it."""
        return {}

    def variables(self, priors: PriorTable, observed: Mapping[str, Any]) -> Graphs:
        """Add its variables to the model on the stack, and return the likelihood's parameters by name.

        `observed` holds the data variables, and the parameters of the parts before this one.
        """
        return {}
