"""Whether Bayes factors give calibrated posterior model probabilities (Schad et al. 2023)."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import pymc as pm
from scipy import special

from ...data import check_choice, checked_keywords
from ...data.names import check_share, whole_number
from ..evidence.bayes_factors import hypotheses
from ..evidence.nulls import null_model
from ..simulation import Simulator
from .fast_factors import FastFactor
from .replication import Execution, Result, Study
from .settings import (
    count_failed,
    fits_table,
    outcome,
    share_interval,
    study_verdict,
    too_few,
)

# Factors vary far more between data sets than by this error of their logs.
STUDY_MCSE = 0.1
_N_NULL_DRAWS, _N_BINS = 20_000, 10
_METHODS = ("fast", "full")


def _tolerance(log_factor: float) -> float:
    """Beyond a log factor of 5 the probability is over 99%, and it matters only that it stays so."""
    return max(STUDY_MCSE, (abs(log_factor) - 5) / 5)


class _CoinTossFactor:
    """Simulates data from one of two models, chosen at random, and computes the Bayes factor."""

    def __init__(
        self, alternative: pm.Model, null: pm.Model, generators: Sequence[pm.Model], method: str
    ) -> None:
        self._factor, self._method = FastFactor(alternative, null), method
        self._simulators = [Simulator(generator) for generator in generators]
        self._factor.prepare(self._simulators[0](np.random.default_rng(0)))

    def __call__(self, rng: np.random.Generator) -> Result:
        chosen = int(rng.integers(len(self._simulators)))
        simulation = self._simulators[chosen](rng)
        found = (
            self._factor(simulation, _tolerance, rng)
            if self._method == "fast"
            else self._factor.by_sampling(simulation, STUDY_MCSE, rng)
        )
        value, error = found.estimate
        return outcome(found.problems) | {"generator": chosen, "log_bf10": value, "mcse": error}


def _statistics(truths: np.ndarray, log_factors: np.ndarray) -> np.ndarray:
    """For each row of truths, in the order of the factors: the three ways of being miscalibrated."""
    residuals = truths - special.expit(log_factors)
    running = residuals.cumsum(-1)
    drift = np.maximum(running.max(-1), 0) - np.minimum(running.min(-1), 0)
    return np.stack([abs(running[..., -1]), drift, abs(residuals @ np.clip(log_factors, -30, 30))])


def _tests(truths: np.ndarray, log_factors: np.ndarray, rng: np.random.Generator) -> pd.DataFrame:
    """If the probabilities are right, each truth is a coin toss with its own, which can be simulated."""
    order = np.argsort(log_factors)
    truths, log_factors = truths[order], log_factors[order]
    observed, as_large = _statistics(truths, log_factors), np.zeros(3)
    for _ in range(_N_NULL_DRAWS // 100):
        coins = rng.random((100, len(truths))) < special.expit(log_factors)
        as_large += (_statistics(coins, log_factors) >= observed[:, None] - 1e-12).sum(1)
    p_values = (as_large + 1) / (_N_NULL_DRAWS + 1)
    names = pd.Index(["bias overall", "bias in a range", "too sure or too unsure"], name="test")
    return pd.DataFrame({"p_value": p_values, "p_adjusted": np.minimum(3 * p_values, 1)}, names)


def _reliability(truths: np.ndarray, probabilities: np.ndarray) -> pd.DataFrame:
    bins = np.minimum((probabilities * _N_BINS).astype(int), _N_BINS - 1)
    rows = []
    for place in np.unique(bins):
        hits = truths[bins == place]
        rows.append(
            [
                len(hits),
                probabilities[bins == place].mean(),
                hits.mean(),
                *share_interval(hits.sum(), len(hits)),
            ]
        )
    return pd.DataFrame(rows, columns=["n", "probability", "share_h1", "share_h1_lower", "share_h1_upper"])


@dataclass(frozen=True, eq=False, repr=False)
class FactorCalibration:
    """The result of calibrating a Bayes factor.

    Attributes
    ----------
    verdict
        "FAILED" if one of the `tests` rejects at the rate `alpha` over all three, or over 5% of the fits
        failed. Otherwise "passed" or, below 100 simulations, "inconclusive".
    passed
        Whether the verdict is "passed".
    table
        In bins of the posterior probability of H1: its mean, and the share of data sets that came from
        H1, with an 89% interval. The two should agree.
    factors
        Each simulation's `truth`, `log_bf10`, `mcse`, `probability` of H1, `status` and `problem`.
    """

    passed: bool
    table: pd.DataFrame
    tests: pd.DataFrame
    factors: pd.DataFrame
    n_simulations: int
    n_failed: int
    alpha: float
    random_seed: int

    @property
    def verdict(self) -> str:
        rejected = self.tests["p_adjusted"].min() < self.alpha
        return "passed" if self.passed else study_verdict(rejected, self.n_failed, self.n_simulations)

    def __repr__(self) -> str:
        mean = self.factors["probability"].mean()
        share = (self.factors["truth"].dropna() == "H1").mean()
        return (
            f"Bayes factor calibration {self.verdict}: smallest adjusted p-value "
            f"{self.tests['p_adjusted'].min():.2g} ({self.tests['p_adjusted'].idxmin()}).\n"
            f"The mean probability of H1 is {mean:.3f}, and {share:.3f} of the data sets came from it. Of "
            f"{self.n_simulations} factors, {self.n_failed} failed."
        ) + too_few(self.verdict, self.n_simulations)


@checked_keywords
def calibrate_bayes_factor(
    alternative: pm.Model,
    null: pm.Model | Mapping[str, Any],
    n_simulations: int = 500,
    *,
    generators: Sequence[pm.Model] | None = None,
    method: str = "fast",
    alpha: float = 0.01,
    random_seed: int | np.random.Generator | None = None,
    cores: int | None = None,
    executor: Any = None,
    checkpoint: str | os.PathLike[str] | None = None,
    progress: bool | None = None,
) -> FactorCalibration:
    """Check that a Bayes factor means what it says.

    Each simulation tosses a fair coin for the true model, simulates from its priors and computes the factor.
    Of the data sets that give H1 a probability of p, a share p should have come from it.

    Parameters
    ----------
    alternative, null
        As in `bayes_factor`, but a design is enough.
    generators
        The models that simulate for H1 and for H0, if they are not the ones fitted.
    method : {"fast", "full"}
        "fast" computes factors as plans do, by importance sampling where its weights allow. "full" takes the
        route of `bayes_factor`, and so also tests that function's sampler on your model.
    n_simulations, alpha, random_seed, cores, executor, checkpoint, progress
        As in `calibrate`.

    Examples
    --------
    >>> import bayes_rt as brt
    >>> design = brt.between_subjects(subjects=20, conditions={"x": [-0.5, 0.5]})
    >>> model = brt.mixed_model("rt ~ x", design, time_unit="ms")
    >>> brt.calibrate_bayes_factor(model, {"x": 0}, n_simulations=100, cores=1, random_seed=1).verdict
    'passed'
    """
    check_share("alpha", alpha, 0.01)
    check_choice("method", method, _METHODS)
    models = [hypothesis.model for hypothesis in hypotheses(alternative, null)]
    if generators is not None and len(generators) != 2:
        raise ValueError("generators= takes two models: the one that simulates for H1, then the one for H0.")
    generators = models if generators is None else [generators[0], null_model(*generators)]
    inputs = {"alternative": models[0], "null": models[1], "generators": generators, "method": method}
    study = Study(
        "factor calibration", _CoinTossFactor, inputs, whole_number("n_simulations", n_simulations, least=2)
    )
    (results,), seed = Execution(random_seed, cores, executor, checkpoint, progress).run([study])
    factors = pd.DataFrame(results, columns=["generator", "log_bf10", "mcse"]).rename_axis("simulation")
    factors.insert(0, "truth", factors.pop("generator").map({0: "H1", 1: "H0"}))
    factors = factors.assign(probability=special.expit(factors["log_bf10"])).join(fits_table(results))
    computed = factors.dropna(subset="log_bf10")
    failed = count_failed(results)
    truths = (computed["truth"] == "H1").to_numpy()
    tests = _tests(truths, computed["log_bf10"].to_numpy(), np.random.default_rng(seed))
    passed = study_verdict(tests["p_adjusted"].min() < alpha, failed, n_simulations) == "passed"
    table = _reliability(truths, computed["probability"].to_numpy())
    return FactorCalibration(passed, table, tests, factors, n_simulations, failed, alpha, seed)
