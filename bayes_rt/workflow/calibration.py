"""Simulation-based calibration (Talts et al. 2018; Modrák et al. 2023) and recovery studies."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import pymc as pm

from ..data import checked_keywords
from ..data.names import whole_number
from ..measurement.summaries import DEFAULT_PROB, interval_ends
from ..models.recipe import Arrays
from ..models.record import spaced
from .evidence import Hypothesis
from .fitted import element_names, pick
from .graphs import Program
from .replication import Execution, Result, Study, count_failed, outcome
from .sampler import Run, Settings
from .sampling import labelled
from .simulation import Simulation, Simulator
from .uniformity import ecdf_counts, simultaneous_band, uniformity_p_value

# The truth is ranked among this many less one thinned draws, and a fit must hold half again as many
# effective ones.
N_RANKS = 100
STUDY_SETTINGS: Settings = Settings(draws=300, chains=2, max_draws=2400, min_ess=150, max_r_hat=1.05)
# A check with more failed fits than this has not shown that the posterior is right.
MAX_FAILED_SHARE = 0.05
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
        own = Simulator(model)(np.random.default_rng(0))
        _check_same_design(own.observations, self._fitted.observations(example))
        shapes = [
            {name: value.shape for name, value in simulation.truth.items()} for simulation in (own, example)
        ]
        self._persons = [
            name for name in own.truth if name not in model.named_vars or name in self._fitted.recipe.latent
        ]
        self.shared = {name: value for name, value in own.truth.items() if shapes[1].get(name) == value.shape}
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
                for name, value in own.parameters.items()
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
            values = np.array([sum(self._likelihood(own, np.random.default_rng(0))) for own in given])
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
            "ranks": np.hstack([np.ravel(own) for own in ranks]),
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
        own = labelled(
            model, {name: value for name, value in self.shared.items() if name not in self._persons}, ()
        )
        names = [
            [f"{name}[{n + 1}]" for n in range(len(value))]
            if name in self._persons
            else element_names(own[name])
            for name, value in self.shared.items()
        ]
        return [name for group in names for name in group] + [LOG_LIKELIHOOD] * self._has_truth


def fits_table(results: list[Result]) -> pd.DataFrame:
    table = pd.DataFrame(results, columns=["status", "problem"])
    return table.rename_axis("simulation")


def _recovery_table(results: list[Result], variables: list[str]) -> pd.DataFrame:
    figures = np.array([result["recovery"] for result in results if "recovery" in result])
    columns = {}
    for n, name in enumerate(("bias", "mse", "coverage")):
        columns[name] = figures[..., n].mean(0)
        columns[f"{name}_mcse"] = figures[..., n].std(0) / np.sqrt(max(len(figures) - 1, 1))
    table = pd.DataFrame(columns, pd.Index(variables, name="variable"))
    return table.assign(simulations=len(results), failed=count_failed(results))


@dataclass(frozen=True, eq=False, repr=False)
class Calibration:
    """The result of simulation-based calibration.

    Attributes
    ----------
    passed
        True if no quantity's ranks depart from uniform, at the false-alarm rate `alpha` over all of them,
        and at most 5% of the fits failed.
    table
        For each test quantity: its mean rank from 0 to 1 (above 0.5, the posterior lies too low), the
        `p_value` of its uniformity, that p-value times the number of quantities, and whether it `passed`.
    ranks
        Simulations by quantities, from 0 to 99. Fits that did not converge are included.
    recovery
        For each variable: bias and mean squared error of the posterior mean, and the coverage of intervals.
    fits
        Each simulation's status ("ok", "unconverged", "multimodal" or "error") and its problem.
    n_failed, n_multimodal
        Errors and fits that did not converge; and, counted apart, fits split between modes.
    """

    passed: bool
    table: pd.DataFrame
    ranks: pd.DataFrame
    recovery: pd.DataFrame
    fits: pd.DataFrame
    n_simulations: int
    n_failed: int
    n_multimodal: int
    alpha: float
    random_seed: int

    def ecdf_differences(self) -> tuple[pd.DataFrame, pd.DataFrame]:
        """Each quantity's ECDF less the uniform's, and the band that all should keep to."""
        n = len(self.ranks)
        places = pd.Index(np.arange(1, N_RANKS) / N_RANKS, name="rank")
        curves = {name: ecdf_counts(ranks.to_numpy(), N_RANKS) for name, ranks in self.ranks.items()}
        band = dict(
            zip(("lower", "upper"), simultaneous_band(n, N_RANKS, self.alpha / len(curves)), strict=True)
        )
        return tuple((pd.DataFrame(own, places) / n).sub(places, axis=0) for own in (curves, band))

    def __repr__(self) -> str:
        worst = self.table["p_adjusted"].idxmin()
        missed = self.table.index[~self.table["passed"]]
        return (
            f"Calibration {'passed' if self.passed else 'FAILED'}: {len(missed)} of {len(self.table)} "
            f"quantities depart from uniform ranks at a false-alarm rate of {self.alpha:g}.\n"
            f"Smallest adjusted p-value: {self.table.loc[worst, 'p_adjusted']:.2g} ({worst}). Of "
            f"{self.n_simulations} fits, {self.n_failed} failed and {self.n_multimodal} had several modes."
        )


def _run(
    model: pm.Model,
    generator: pm.Model | None,
    parameters: Any,
    prob: float,
    count: int,
    execution: Execution,
) -> tuple[Any, ...]:
    generator = model if generator is None else generator
    _ = interval_ends(prob)
    inputs = {
        "model": model,
        "generator": generator,
        "given": Simulator(generator).checked(parameters),
        "prob": prob,
    }
    (results,), seed = execution.run(
        [Study("calibration", _Replication, inputs, whole_number("n_simulations", count, least=2))],
        "Simulating",
    )
    return _Replication(**inputs), results, seed


def check_alpha(alpha: float) -> None:
    if not 0 < alpha < 1:
        raise ValueError(f"alpha must lie between 0 and 1, such as 0.01, not {alpha!r}.")


@checked_keywords
def calibrate(
    model: pm.Model,
    n_simulations: int = 500,
    *,
    generator: pm.Model | None = None,
    alpha: float = 0.01,
    prob: float = DEFAULT_PROB,
    random_seed: int | np.random.Generator | None = None,
    cores: int | None = None,
    executor: Any = None,
    checkpoint: str | os.PathLike[str] | None = None,
    progress: bool | None = None,
) -> Calibration:
    """Check that a model's posteriors are right, by simulation-based calibration.

    Each simulation draws parameters from the priors and data from them, fits the data, and ranks the truth
    among 99 thinned draws, with ties broken at random. The ranks of a right posterior are uniform. The test
    quantities are all parameters, the first five persons and the log likelihood.

    Parameters
    ----------
    model
        A builder's model, on a design or on data, or your own PyMC model.
    generator
        The model that simulates, if it is not the one fitted. Variables that both have are compared.
    alpha
        The false-alarm rate over all quantities together.
    prob
        The probability of the intervals whose coverage `recovery` reports.
    cores, executor
        All local cores by default; or any `concurrent.futures.Executor`, or a Dask client. Results do not
        depend on either.
    checkpoint
        A folder to which each result is written as it ends. The same call then resumes, and a larger
        `n_simulations` extends the run. A changed model, prior or seed never reuses results.

    Examples
    --------
    >>> import bayes_rt as brt
    >>> model = brt.hm(brt.persons_by_items(persons=200, items=10, time_unit="s"))
    >>> brt.calibrate(model, n_simulations=500, random_seed=1).passed  # doctest: +SKIP
    True
    """
    check_alpha(alpha)
    execution = Execution(random_seed, cores, executor, checkpoint, progress)
    replication, results, seed = _run(model, generator, None, prob, n_simulations, execution)
    ranked = {n: result["ranks"] for n, result in enumerate(results) if "ranks" in result}
    ranks = pd.DataFrame(
        np.array(list(ranked.values()), np.int8),
        pd.Index(ranked, name="simulation"),
        replication.quantities(),
    )
    p_values = np.array([uniformity_p_value(own, N_RANKS) for own in ranks.to_numpy().T])
    adjusted = np.minimum(p_values * len(p_values), 1)
    columns = {
        "mean_rank": (ranks.mean().to_numpy() + 0.5) / N_RANKS,
        "p_value": p_values,
        "p_adjusted": adjusted,
    }
    table = pd.DataFrame(columns | {"passed": adjusted >= alpha}, ranks.columns.rename("quantity"))
    fits, failed = fits_table(results), count_failed(results)
    passed = bool(table["passed"].all()) and failed <= MAX_FAILED_SHARE * n_simulations
    counts = n_simulations, failed, int((fits["status"] == "multimodal").sum())
    return Calibration(
        passed, table, ranks, _recovery_table(results, list(replication.shared)), fits, *counts, alpha, seed
    )


@checked_keywords
def recovery(
    model: pm.Model,
    n_simulations: int = 100,
    *,
    parameters: Mapping[str, Any] | None = None,
    generator: pm.Model | None = None,
    prob: float = DEFAULT_PROB,
    random_seed: int | np.random.Generator | None = None,
    cores: int | None = None,
    executor: Any = None,
    checkpoint: str | os.PathLike[str] | None = None,
    progress: bool | None = None,
) -> pd.DataFrame:
    """How well a model recovers known values from simulated data.

    Parameters
    ----------
    parameters
        True values to hold in every simulation, as in `simulate`. The rest are drawn each time.
    model, n_simulations, generator, prob, random_seed, cores, executor, checkpoint, progress
        As in `calibrate`.

    Returns
    -------
    DataFrame
        For each variable, averaged over its elements (for persons, the first five): `bias` and `mse` of
        the posterior mean and the `coverage` of the interval, each with its Monte Carlo error; and the
        number of simulations and of failed fits.
    """
    execution = Execution(random_seed, cores, executor, checkpoint, progress)
    replication, results, seed = _run(model, generator, parameters, prob, n_simulations, execution)
    table = _recovery_table(results, list(replication.shared))
    table.attrs = {"random_seed": seed, "prob": prob}
    return table
