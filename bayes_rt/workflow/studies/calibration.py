"""Simulation-based calibration (Talts et al. 2018; Modrák et al. 2023)."""

import os
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import pymc as pm

from ...data import checked_keywords
from ...data.names import check_share
from ...measurement.summaries import DEFAULT_PROB
from .ranking import N_RANKS, against_truth
from .recovery import recovery_table
from .replication import Execution
from .settings import count_failed, fits_table, study_verdict, too_few
from .uniformity import ecdf_counts, simultaneous_band, uniformity_p_value


@dataclass(frozen=True, eq=False, repr=False)
class Calibration:
    """The result of simulation-based calibration.

    Attributes
    ----------
    verdict
        "FAILED" if some quantity's ranks depart from uniform, at the false-alarm rate `alpha` over all of
        them, or over 5% of the fits failed. Otherwise "passed" or, below 100 simulations, "inconclusive".
    passed
        Whether the verdict is "passed".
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

    @property
    def verdict(self) -> str:
        rejected = not self.table["passed"].all()
        return "passed" if self.passed else study_verdict(rejected, self.n_failed, self.n_simulations)

    def ecdf_differences(self) -> tuple[pd.DataFrame, pd.DataFrame]:
        """Each quantity's ECDF less the uniform's, and the band that all should keep to."""
        n = len(self.ranks)
        places = pd.Index(np.arange(1, N_RANKS) / N_RANKS, name="rank")
        curves = {name: ecdf_counts(ranks.to_numpy(), N_RANKS) for name, ranks in self.ranks.items()}
        band = dict(
            zip(("lower", "upper"), simultaneous_band(n, N_RANKS, self.alpha / len(curves)), strict=True)
        )
        return tuple((pd.DataFrame(counts, places) / n).sub(places, axis=0) for counts in (curves, band))

    def __repr__(self) -> str:
        worst = self.table["p_adjusted"].idxmin()
        missed = self.table.index[~self.table["passed"]]
        return (
            f"Calibration {self.verdict}: {len(missed)} of {len(self.table)} "
            f"quantities depart from uniform ranks at a false-alarm rate of {self.alpha:g}.\n"
            f"Smallest adjusted p-value: {self.table.loc[worst, 'p_adjusted']:.2g} ({worst}). Of "
            f"{self.n_simulations} fits, {self.n_failed} failed and {self.n_multimodal} had several modes."
        ) + too_few(self.verdict, self.n_simulations)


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
    >>> model = brt.pcm(brt.persons_by_items(persons=50, items=3))
    >>> brt.calibrate(model, n_simulations=5, cores=1, random_seed=1).verdict
    'inconclusive'
    """
    check_share("alpha", alpha, 0.01)
    study = against_truth(model, generator, None, prob, n_simulations)
    (results,), seed = Execution(random_seed, cores, executor, checkpoint, progress).run([study])
    ranked = {n: result["ranks"] for n, result in enumerate(results) if "ranks" in result}
    ranks = pd.DataFrame(
        np.array(list(ranked.values()), np.int8),
        pd.Index(ranked, name="simulation"),
        study.ready.quantities(),
    )
    p_values = np.array([uniformity_p_value(column, N_RANKS) for column in ranks.to_numpy().T])
    adjusted = np.minimum(p_values * len(p_values), 1)
    columns = {
        "mean_rank": (ranks.mean().to_numpy() + 0.5) / N_RANKS,
        "p_value": p_values,
        "p_adjusted": adjusted,
    }
    table = pd.DataFrame(columns | {"passed": adjusted >= alpha}, ranks.columns.rename("quantity"))
    fits, failed = fits_table(results), count_failed(results)
    passed = study_verdict(not table["passed"].all(), failed, n_simulations) == "passed"
    counts = n_simulations, failed, int((fits["status"] == "multimodal").sum())
    return Calibration(
        passed, table, ranks, recovery_table(results, list(study.ready.shared)), fits, *counts, alpha, seed
    )
