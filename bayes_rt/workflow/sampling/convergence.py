"""The verdict on a fit."""

import json
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
import xarray as xr

from ...measurement.diagnostics import diagnostics
from ...models.recipe import Arrays
from ...parts.variables import stated_name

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
    return Verdict(**details | {name: tuple(details[name]) for name in ("problems", "notes", "modes")})


@dataclass(frozen=True)
class Mixing:
    """The worst R-hat and ESS, and the variables that have them."""

    r_hat: float
    r_hat_of: str
    ess: float
    ess_of: str


def measure_mixing(variables: Arrays) -> Mixing:
    """From arrays of shape (chain, draw, ...). Elements that never move, or are not finite, do not count."""
    worst: dict[str, Any] = {}
    for name, values in variables.items():
        flat = values.reshape(*values.shape[:2], -1)
        moving = np.flatnonzero(np.isfinite(flat).all((0, 1)) & (flat != flat[:1, :1]).any((0, 1)))
        if moving.size:
            batches = np.array_split(moving, -(-len(moving) // 16))
            r_hat, ess = np.hstack(
                [diagnostics(np.moveaxis(flat[..., batch], -1, 0).astype(float)) for batch in batches]
            )
            worst[name] = float(r_hat.max()), float(ess.min())
    if not worst:
        return Mixing(np.inf, "every variable", 0.0, "every variable")
    least_mixed = max(worst, key=lambda name: worst[name][0])
    fewest = min(worst, key=lambda name: worst[name][1])
    return Mixing(worst[least_mixed][0], stated_name(least_mixed), worst[fewest][1], stated_name(fewest))
