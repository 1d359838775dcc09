"""What every model of trials does with data: simulate, give pointwise likelihoods, and predict."""

import itertools
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from ..backend.aliases import Options
from ..data import Trials
from ..engines.trials.cells import Guesses
from ..engines.trials.choice import choose_engine, draw_trials
from ..engines.trials.design import DesignArrays
from ..engines.trials.mixed import EffectsPosterior
from ..parts.trials.families import FAMILIES, OutcomeFamily
from ..parts.trials.group_effects import effect_names
from ..parts.trials.likelihood import State, TrialLikelihood
from ..parts.trials.predictions import predict
from .mixture_starts import mixture_starts
from .recipe import Arrays
from .record import Record


def _each(draws: Arrays) -> Iterator[Arrays]:
    return (dict(zip(draws, values, strict=True)) for values in zip(*draws.values(), strict=True))


def _outcomes(data: Trials) -> np.ndarray:
    return data.outcome if data.correct is None else np.column_stack([data.outcome, data.correct])


@dataclass(frozen=True)
class TrialFamily:
    """The Family of all models of trials.

    The likelihood's parameters are `coefficients`, its `scalars`, `sd` and `corr`; and unless the model
    `integrates` them out, `effects`.
    """

    likelihood: TrialLikelihood
    integrates: bool
    unit = "trial"

    @property
    def outcome(self) -> OutcomeFamily:
        return self.likelihood.outcome

    @property
    def guesses(self) -> bool:
        return self.likelihood.chance is not None

    def observations(self, data: Trials) -> Arrays:
        return {"trial_outcomes": _outcomes(data), **DesignArrays.of(data)._asdict()}

    def _with_effects(self, data: Trials, values: Mapping[str, np.ndarray]) -> Arrays:
        """The first format has sampled effects at the end of the coefficients."""
        if self.integrates or "effects" in values:
            return dict(values)
        size = sum(len(predictor.terms) for predictor in data.predictors.values())
        coefficients, effects = np.split(values["coefficients"], [size], axis=-1)
        return {**values, "coefficients": coefficients, "effects": effects}

    def named_effects(self, data: Trials, effects: np.ndarray) -> Arrays:
        """The vector of effects as a variable such as `subj_Intercept` for each term."""
        ends = np.cumsum([len(group.levels) for group in data.groups for _ in group.terms], dtype=int)
        return dict(zip(effect_names(data.groups), np.split(effects, ends, axis=-1), strict=False))

    def simulate(self, data: Trials, parameters: Arrays, rng: np.random.Generator) -> tuple[Trials, Arrays]:
        design, values, latent = DesignArrays.of(data), self._with_effects(data, parameters), {}
        if self.integrates:
            latent = self.named_effects(data, design.draw_effects(values["sd"], values["corr"], rng))
            latent = {name: parameters.get(name, drawn) for name, drawn in latent.items()}
            values["effects"] = np.concatenate([np.zeros(0), *latent.values()])
        return data.with_outcomes(*draw_trials(self.likelihood, design, values, rng)), latent

    def states(self, data: Trials, values: Arrays) -> list[State]:
        """Each trial's states at one draw that has effects."""
        values = self._with_effects(data, values)
        etas = DesignArrays.of(data).etas(list(data.predictors), values["coefficients"], values["effects"])
        return self.likelihood.states(etas, values)

    def log_density(self, data: Trials, etas: Arrays, scalars: Arrays) -> np.ndarray:
        """Each trial's, given its linear predictors by name. Leading axes are kept."""
        states = self.likelihood.states(etas, scalars)
        return self.likelihood.log_density(data.outcome, data.correct, data.time_limit, states)

    def guess_states(self, data: Trials, draws: Arrays) -> Iterator[np.ndarray]:
        """For one draw after another: each trial's log likelihood, and its probability of being a guess."""
        guesses = Guesses(self.likelihood, _outcomes(data), DesignArrays.of(data))
        return map(guesses, _each(self._with_effects(data, draws)))

    def log_likelihood(self, data: Trials, draws: Arrays) -> np.ndarray:
        design = DesignArrays.of(data)
        if self.integrates:
            posterior = EffectsPosterior(self.likelihood, data.outcome, design)
            return np.stack([posterior.log_likelihood(values) for values in _each(draws)])
        if self.guesses:
            return np.stack([log_likelihood for log_likelihood, _ in self.guess_states(data, draws)])
        names = list(data.predictors)
        return np.stack(
            [
                self.log_density(data, design.etas(names, values["coefficients"], values["effects"]), values)
                for values in _each(draws)
            ]
        )

    def effects(self, data: Trials, draws: Arrays, rng: np.random.Generator) -> np.ndarray:
        """The vector of effects for each draw: as sampled, or drawn from its exact posterior."""
        if not self.integrates:
            return self._with_effects(data, draws)["effects"]
        posterior = EffectsPosterior(self.likelihood, data.outcome, DesignArrays.of(data))
        return np.stack([posterior.draw(values, rng) for values in _each(draws)])

    def draw_latent(
        self, data: Trials, draws: Arrays, rng: np.random.Generator, most: int | None = None
    ) -> Arrays:
        drawn = self.named_effects(data, self.effects(data, draws, rng)) if self.integrates else {}
        return {name: values[:, :most] for name, values in drawn.items()}

    def starts(self, data: Trials) -> list[Arrays]:
        return mixture_starts(self.likelihood, data) if self.guesses else [{}]

    def predict(
        self,
        data: Trials,
        rows: pd.DataFrame,
        draws: Arrays,
        statistic: str = "mean",
        effects: str | None = None,
        rng: np.random.Generator | None = None,
    ) -> Arrays:
        """Each outcome's mean or median at new rows, as (draws, rows); see `measurement.trials.predicted`."""
        new, values = data.at(rows), self._with_effects(data, draws)
        design = DesignArrays.of(new)
        is_known = np.array([group.codes >= 0 for group in new.groups], bool).reshape(-1, len(rows))
        known = np.zeros((len(values["coefficients"]), design.term_starts[-1]))
        if is_known.any():
            known = self.effects(data, draws, rng or np.random.default_rng(0))
        etas = design.etas(list(data.predictors), values["coefficients"], known)

        # What the other factors add is jointly normal over the predictors.
        columns = np.hstack([np.empty((len(rows), 0)), *(group.matrix for group in new.groups)])
        columns = columns * ~is_known[design.term_factors].T
        is_averaged = (effects or ("average" if statistic == "mean" else "zero")) == "average"
        parts = np.unique(design.group_parts[columns.any(0)]) if is_averaged else np.zeros(0, int)
        if statistic == "mean":
            # Over persons whose log sigma is normal, a lognormal time has no finite mean.
            parts = parts[np.array(self.likelihood.predictors)[parts] != "sigma"]
        covariance = np.zeros((len(known), len(rows), len(parts), len(parts)))
        for a, b in itertools.product(range(len(parts)), repeat=2):
            first, second = (columns * (design.group_parts == parts[n]) for n in (a, b))
            between = design.covariance(values["sd"], values["corr"])
            covariance[..., a, b] = ((first @ between) * second).sum(-1)
        varying: Any = [self.likelihood.predictors[part] for part in parts]
        scalars = {name: values[name][:, None] for name in self.likelihood.scalars}
        outcome, accuracy = predict(self.likelihood, etas, scalars, varying, covariance, statistic)
        predictions = {data.outcome_name: outcome}
        return predictions if data.correct is None else predictions | {str(data.correct_name): accuracy}


def trial_likelihood(options: Options, data: Trials) -> TrialLikelihood:
    """The likelihood that a builder's options and data state."""
    outcome = FAMILIES[options.get("family", "lognormal")]
    return TrialLikelihood(outcome, tuple(data.predictors), data.correct is not None, options.get("chance"))


def trial_family(record: Record) -> TrialFamily:
    """The Family of a model of trials, or of its fit."""
    if not isinstance(record.data, Trials):
        raise ValueError(
            "This needs a fit of mixed_model, joint_model or guessing_mixture, not of "
            f"{record.builder or 'another model'}."
        )
    likelihood = trial_likelihood(record.options, record.data)
    return TrialFamily(likelihood, choose_engine(likelihood, record.data).integrates)
