"""What studies of many fits share: the settings of a fit, its status, and shares of simulations."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
import scipy

from ...measurement.summaries import DEFAULT_PROB
from ...models.recipe import Arrays
from ..sampling.settings import Settings
from .replication import Result

STUDY_SETTINGS: Settings = Settings(draws=200, chains=2, max_draws=2400, min_ess=150, max_r_hat=1.05)
# A factor's fit draws on until it has converged, so that none is lost to a budget.
FACTOR_SETTINGS: Settings = replace(STUDY_SETTINGS, draws=300, max_draws=9600)
# A check with more failed fits than this has not shown that the posterior is right.
MAX_FAILED_SHARE = 0.05
# Nor has one with fewer simulations than this, which would miss even a posterior that is off by half an SD.
MIN_SIMULATIONS = 100


def study_verdict(rejected: bool, n_failed: int, n_simulations: int) -> str:
    """A small study can show a fault, but not that there is none."""
    if rejected or n_failed > MAX_FAILED_SHARE * max(n_simulations, MIN_SIMULATIONS):
        return "FAILED"
    return "passed" if n_simulations >= MIN_SIMULATIONS else "inconclusive"


def too_few(verdict: str, n_simulations: int) -> str:
    """The line that explains an inconclusive verdict."""
    return (
        f"\n{n_simulations} simulations are too few to find a fault. Run n_simulations={MIN_SIMULATIONS} at "
        "least, and 500 for a result to report."
    ) * (verdict == "inconclusive")


def fits_table(results: list[Result]) -> pd.DataFrame:
    table = pd.DataFrame(results, columns=["status", "problem"])
    return table.rename_axis("simulation")


def outcome(problems: Sequence[str], multimodal: bool = False) -> Result:
    """The status of a replication that ran to its end."""
    status = "multimodal" if multimodal else "unconverged" if problems else "ok"
    return {"status": status, "problem": " ".join(problems)}


def count_failed(results: Sequence[Result]) -> int:
    """Errors and fits that did not converge. Fits with several modes are counted apart."""
    return sum(result["status"] in ("error", "unconverged") for result in results)


def pilot_draw(pilot: Arrays, rng: np.random.Generator) -> Arrays:
    """One joint draw of a pilot's variables."""
    place = rng.random()
    return {name: np.asarray(draws[int(place * len(draws))]) for name, draws in pilot.items()}


def share_interval(hits: int, total: int, prob: float = DEFAULT_PROB) -> tuple[float, float]:
    """Wilson's interval for a share."""
    interval = scipy.stats.binomtest(int(hits), int(total)).proportion_ci(prob, method="wilson")
    return interval.low, interval.high
