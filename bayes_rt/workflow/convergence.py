"""The verdict on a fit."""

import json
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
import xarray as xr
from arviz_stats.base import array_stats

from ..models.recipe import Arrays

MAX_R_HAT = 1.01


class ConvergenceWarning(UserWarning):
    """A fit's draws may not represent its posterior."""


@dataclass(frozen=True)
class Verdict:
    """Whether a fit can be trusted, and on what evidence.

    Attributes
    ----------
    converged
        True if `problems` is empty.
    max_r_hat, min_ess_bulk
        The worst rank-normalised R-hat and bulk effective sample size over all variables.
    divergences
        Their number among the kept draws.
    problems
        What failed, in words.
    notes
        What the sampler did beyond a plain run, and which other modes it found.
    modes
        For each mode found, the log of its mass over the heaviest one's.
    multimodal
        Whether modes of comparable mass kept the chains apart.
    """

    converged: bool
    max_r_hat: float
    min_ess_bulk: float
    divergences: int
    problems: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()
    modes: tuple[float, ...] = ()
    multimodal: bool = False

    def __str__(self) -> str:
        figures = (
            f"largest R-hat {self.max_r_hat:.3f}, smallest bulk ESS {self.min_ess_bulk:.0f}, "
            f"{self.divergences} divergences."
        )
        return " ".join(
            ["Converged:" if self.converged else "NOT converged:", figures, *self.problems, *self.notes]
        )

    def to_attributes(self) -> dict[str, Any]:
        return {
            "converged": int(self.converged),
            "verdict": str(self),
            "verdict_details": json.dumps(asdict(self)),
        }


def verdict(fit: xr.DataTree) -> Verdict:
    """The verdict on convergence that `sample` stored with a fit.

    It asks for R-hat <= 1.01 and a bulk ESS of 400 in every variable, no divergence, and no second mode of
    comparable mass that the chains cannot cross to. Print it for a sentence.
    """
    if "verdict_details" not in getattr(fit, "attrs", {}):
        raise TypeError("Only a fit from bayes_rt.sample or bayes_rt.load has a verdict.")
    details = json.loads(fit.attrs["verdict_details"])
    return Verdict(
        **{name: tuple(value) if isinstance(value, list) else value for name, value in details.items()}
    )


@dataclass(frozen=True)
class Mixing:
    """The worst R-hat and ESS, and the variables that have them."""

    r_hat: float
    r_hat_of: str
    ess: float
    ess_of: str


def measure_mixing(variables: Arrays) -> Mixing:
    """From arrays of shape (chain, draw, ...). Elements that never move, or are not finite, do not count."""
    r_hats, sizes = {}, {}
    for name, values in variables.items():
        flat = values.reshape(*values.shape[:2], -1).astype(float, copy=False)
        flat = flat[..., np.isfinite(flat).all((0, 1)) & (flat != flat[:1, :1]).any((0, 1))]
        if flat.size:
            # R-hat needs two chains, so a single one is cut in half.
            halves = (
                flat if len(flat) > 1 else flat[0, : flat.shape[1] // 2 * 2].reshape(2, -1, flat.shape[2])
            )
            with np.errstate(all="ignore"):
                r_hats[name] = np.nan_to_num(
                    array_stats.rhat(halves, chain_axis=0, draw_axis=1), nan=np.inf
                ).max()
                sizes[name] = np.nan_to_num(array_stats.ess(flat, chain_axis=0, draw_axis=1)).min()
    if not sizes:
        return Mixing(np.inf, "every variable", 0.0, "every variable")
    worst, fewest = max(r_hats, key=r_hats.__getitem__), min(sizes, key=sizes.__getitem__)
    return Mixing(float(r_hats[worst]), worst, float(sizes[fewest]), fewest)
