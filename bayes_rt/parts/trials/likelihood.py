"""What a trial's outcome and accuracy are, given all of a model's linear predictors."""

import functools
import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from ...backend.aliases import Graph
from .families import BERNOULLI, LOGNORMAL, NUMPY, Functions, OutcomeFamily, Parameters

# Beside a shifted engaged state, the guesses' median is at most this share of the engaged one. A state any
# nearer cannot be told from the skew of ordinary times.
GUESS_RATIO = 0.6


class State(NamedTuple):
    """One way in which a response comes about. Given the state, outcome and accuracy are independent."""

    log_share: Any
    family: OutcomeFamily
    parameters: Parameters
    accuracy: Parameters  # those of BERNOULLI


@dataclass(frozen=True)
class TrialLikelihood:
    """An outcome family over linear predictors, perhaps with accuracy, and perhaps mixed with guesses.

    Attributes
    ----------
    outcome
        The family of the outcome, or with guesses that of an engaged response's time.
    predictors
        The first is the outcome's location. "sigma" adds to the log of sigma, "accuracy" to the log odds of
        a right answer; "guess" is the log time of a guess and "engagement" the log odds of none.
    has_accuracy
        Whether accuracy is observed beside the outcome. That of a time-out never is.
    chance
        The probability that a guess is right; None if nobody guesses.
    """

    outcome: OutcomeFamily
    predictors: tuple[str, ...]
    has_accuracy: bool = False
    chance: float | None = None

    @property
    def scalars(self) -> tuple[str, ...]:
        """The names of the parameters beside the predictors."""
        if self.chance is None:
            return self.outcome.parameters
        return ("engaged_sigma", *self.outcome.parameters[1:], "guess_sigma", "p_correct")

    def states(self, etas: Parameters, scalars: Parameters, f: Functions = NUMPY) -> list[State]:
        """The engaged state, and then that of guessing if there is one."""
        names = zip(self.outcome.parameters, self.scalars, strict=False)
        parameters = {"location": etas[self.predictors[0]]} | {key: scalars[name] for key, name in names}
        if "sigma" in etas:
            parameters["sigma"] = parameters["sigma"] * f.exp(etas["sigma"])
        accuracy = etas.get("accuracy", 0.0 * parameters["location"])
        if self.chance is None:
            return [State(0.0, self.outcome, parameters, {"location": accuracy})]
        with np.errstate(divide="ignore"):
            engaged = accuracy + f.log(scalars["p_correct"]) - f.log(1 - scalars["p_correct"])
        guess = {"location": etas["guess"], "sigma": scalars["guess_sigma"]}
        by_chance = 0.0 * accuracy + math.log(self.chance / (1 - self.chance))
        return [
            State(-f.softplus(-etas["engagement"]), self.outcome, parameters, {"location": engaged}),
            State(-f.softplus(etas["engagement"]), LOGNORMAL, guess, {"location": by_chance}),
        ]

    def log_density(
        self, y: Any, correct: Graph, limit: Any, states: list[State], f: Functions = NUMPY
    ) -> Graph:
        """Each trial's, with the state summed out."""
        terms = []
        for state in states:
            term = state.log_share + state.family.log_density(y, state.parameters, limit, f)
            if self.has_accuracy:
                term = term + f.where(y >= limit, 0.0, BERNOULLI.log_density(correct, state.accuracy, f=f))
            terms.append(term)
        return functools.reduce(f.logaddexp, terms)

    def draw(
        self, limit: float, states: list[State], rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray | None]:
        """Outcomes, and accuracy if it is observed. A time-out has the limit as its time, and is wrong."""
        drawn = [
            [
                state.family.draw(state.parameters, rng),
                *([BERNOULLI.draw(state.accuracy, rng)] if self.has_accuracy else []),
            ]
            for state in states
        ]
        chosen: Any = drawn[0]
        if len(states) > 1:
            chosen = np.where(rng.random(len(chosen[0])) < np.exp(states[0].log_share), *drawn)
        return np.minimum(chosen[0], limit), chosen[1] * (chosen[0] < limit) if self.has_accuracy else None
