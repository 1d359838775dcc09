"""One simulation of a calibration or recovery study: a fit to simulated data, set against the truth."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pymc as pm

from ...backend.numpy_program import Program
from ...data.names import whole_number
from ...measurement.summaries import interval_ends
from ...models.recipe import Arrays
from ...models.record import pick, spaced
from ..evidence.estimation import Hypothesis
from ..fitted import element_names
from ..sampling.fits import labelled
from ..sampling.runs import Run
from ..simulation import Simulation, Simulator
from .replication import Result, Study
from .settings import STUDY_SETTINGS, outcome

# The truth is ranked among one fewer thinned draws than this.
N_RANKS = 100
_N_PERSONS = 5
LOG_LIKELIHOOD = "log_likelihood"


def _check_same_design(fitted: Arrays, generated: Arrays) -> None:
    if set(fitted) != set(generated) or any(
        np.shape(generated[name]) != np.shape(fitted[name]) for name in fitted
    ):
        raise ValueError(
            "The generating model and the fitted model must have the same design and observed variables."
        )


class _Replication:
    """Simulates, fits, and sets the draws against the truth."""

    def __init__(self, model: pm.Model, generator: pm.Model, given: Arrays, prob: float) -> None:
        self._fitted, self._simulator = Hypothesis(model), Simulator(generator)
        self._given, self._prob, self._compiled = given, prob, self._fitted.compiled
        example = self._simulator(np.random.default_rng(0), given)
        fitted = Simulator(model)(np.random.default_rng(0))
        _check_same_design(self._fitted.observations(fitted), self._fitted.observations(example))
        shapes = [
            {name: value.shape for name, value in simulation.truth.items()}
            for simulation in (fitted, example)
        ]
        self._persons = [
            name
            for name in fitted.truth
            if name not in model.named_vars or name in self._fitted.recipe.latent
        ]
        self.shared = {
            name: value for name, value in fitted.truth.items() if shapes[1].get(name) == value.shape
        }
        self.shared |= {name: self.shared[name][:_N_PERSONS] for name in self._persons if name in self.shared}
        if self._fitted.recipe.family is None:
            self._has_truth = set(self._compiled.names) <= set(self.shared)
            terms = [
                pm.logp(rv, self._compiled.data_variable(rv.name), warn_rvs=False).sum()
                for rv in model.observed_RVs
            ]
            self._likelihood = Program(terms, model.free_RVs)
        else:
            self._has_truth = all(
                np.shape(example.parameters.get(name, ())) == value.shape
                for name, value in fitted.parameters.items()
            )
        if not self.shared:
            raise ValueError(
                "The generating model and the fitted model share no variable of the same name and shape."
            )

    def _log_likelihoods(
        self, simulation: Simulation, variables: Arrays, parameters: Arrays
    ) -> tuple[np.ndarray, np.ndarray]:
        """At the truth and at the draws. Only its ranks catch a posterior that ignores the data."""
        family, model = self._fitted.recipe.family, self._fitted.model
        if family is not None:
            stacked = {
                name: np.concatenate([simulation.parameters[name][None], draws])
                for name, draws in parameters.items()
            }
            values = family.log_likelihood(simulation.data, stacked).sum(1)
        else:
            data = self._compiled.given(simulation.observations)
            data |= {rv: simulation.observations[rv.name] for rv in model.observed_RVs}
            points = [simulation.truth, *(pick(variables, n) for n in range(N_RANKS - 1))]
            given = (data | {rv: np.asarray(point[rv.name]) for rv in model.free_RVs} for point in points)
            values = np.array([sum(self._likelihood(point, np.random.default_rng(0))) for point in given])
        return values[0], values[1:]

    def _signs(self, run: Run, values: Arrays, leading_axes: int) -> Arrays:
        """Values with the mirror's sign taken out, since the data cannot tell it."""
        names = (
            [name for name in self._fitted.recipe.mirror if name in values] if run.mirror.places.size else []
        )
        if not names:
            return values
        lead = values[names[0]].reshape(*values[names[0]].shape[:leading_axes], -1).sum(-1)
        return values | {name: (values[name].T * np.where(lead < 0, -1, 1)).T for name in names}

    def __call__(self, rng: np.random.Generator) -> Result:
        simulation = self._simulator(rng, self._given)
        family = self._fitted.recipe.family
        run = self._fitted.fit(simulation, STUDY_SETTINGS, rng)
        kept = spaced(len(run.chains.rows), N_RANKS - 1)
        whole = {name: values.reshape(-1, *values.shape[2:]) for name, values in run.variables.items()}
        thinned, parameters = pick(whole, kept), {}
        if family is not None:
            parameters = run.posterior.parameters(run.chains.rows[kept])
            persons = [name for name in self._persons if name in self.shared]
            if any(name not in whole for name in persons):
                thinned |= family.draw_latent(simulation.data, parameters, rng, _N_PERSONS)
            thinned |= {name: thinned[name][:, :_N_PERSONS] for name in persons}
        truth = {
            name: simulation.truth[name][:_N_PERSONS] if name in self._persons else simulation.truth[name]
            for name in self.shared
        }
        recovery = self._recovery(
            run, truth, whole | {name: thinned[name] for name in self._persons if name in truth}
        )
        truth, draws = self._signs(run, truth, 0), self._signs(run, thinned, 1)
        if self._has_truth:
            truth[LOG_LIKELIHOOD], draws[LOG_LIKELIHOOD] = self._log_likelihoods(
                simulation, thinned, parameters
            )
        ranks = [
            (draws[name] < value).sum(0) + rng.integers((draws[name] == value).sum(0) + 1)
            for name, value in truth.items()
        ]
        verdict = run.verdict
        return outcome(verdict.problems, verdict.multimodal) | {
            "ranks": np.hstack([np.ravel(rank) for rank in ranks]),
            "recovery": recovery,
        }

    def _recovery(self, run: Run, truth: Arrays, draws: Arrays) -> list[list[float]]:
        """For each variable, over its elements: the posterior mean's error, its square, and coverage."""
        mirrored = (
            [name for name in self._fitted.recipe.mirror if name in truth] if run.mirror.places.size else []
        )
        agreement = sum(
            (truth[name] * draws[name].mean(0)).sum() for name in mirrored if name not in self._persons
        )
        rows = []
        for name, value in truth.items():
            value = -value if name in mirrored and agreement < 0 else value
            errors = draws[name].mean(0) - value
            (low, high) = np.quantile(draws[name], interval_ends(self._prob), axis=0, method="weibull")
            rows.append([errors.mean(), (errors**2).mean(), ((low <= value) & (value <= high)).mean()])
        return rows

    def quantities(self) -> list[str]:
        model = self._fitted.model
        arrays = labelled(
            model, {name: value for name, value in self.shared.items() if name not in self._persons}, ()
        )
        names = [
            [f"{name}[{n + 1}]" for n in range(len(value))]
            if name in self._persons
            else element_names(arrays[name])
            for name, value in self.shared.items()
        ]
        return [name for group in names for name in group] + [LOG_LIKELIHOOD] * self._has_truth


def against_truth(
    model: pm.Model, generator: pm.Model | None, parameters: Mapping[str, Any] | None, prob: float, count: int
) -> Study:
    """The study that calibration and recovery both read."""
    interval_ends(prob)
    generator = model if generator is None else generator
    given = Simulator(generator).checked(parameters)
    inputs = {"model": model, "generator": generator, "given": given, "prob": prob}
    return Study("calibration", _Replication, inputs, whole_number("n_simulations", count, least=2))
