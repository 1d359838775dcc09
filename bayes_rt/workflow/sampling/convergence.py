"""The verdict on a fit."""

import json
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
import xarray as xr
from scipy import fft
from scipy.special import ndtri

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


def _normal_scores(values: np.ndarray) -> np.ndarray:
    """Rank-normalise each row."""
    n = values.shape[1]
    order, scores = np.argsort(values, axis=1), np.empty(values.shape)
    ranked, places = np.take_along_axis(values, order, 1), np.arange(n)
    # Equal values, as a rejected move leaves, share the mean of their ranks.
    first = np.maximum.accumulate(np.where(np.diff(ranked, prepend=np.nan) != 0, places, 0), axis=1)
    last = np.minimum.accumulate(np.where(np.diff(ranked, append=np.nan) != 0, places, n)[:, ::-1], axis=1)
    np.put_along_axis(
        scores, order, ndtri((np.arange(2 * n) / 2 + 5 / 8) / (n + 1 / 4))[first + last[:, ::-1]], 1
    )
    return scores


def _r_hat(halves: np.ndarray) -> np.ndarray:
    n, within = halves.shape[2], halves.var(2, ddof=1).mean(1)
    return np.sqrt(halves.mean(2).var(1, ddof=1) / within + (n - 1) / n)


def _effective_size(halves: np.ndarray) -> np.ndarray:
    """By Geyer's initial monotone sequence, as ArviZ computes it (Vehtari et al. 2021)."""
    _, chains, n = halves.shape
    means, padded = halves.mean(2, keepdims=True), fft.next_fast_len(2 * n)
    spectrum = fft.rfft(halves - means, padded)
    covariance = fft.irfft((spectrum.real**2 + spectrum.imag**2).mean(1), padded)[:, :n] / n
    variance = covariance[:, :1] + means.var(1, ddof=1)
    correlation = 1 - (covariance[:, :1] * n / (n - 1) - covariance) / variance
    correlation[:, 0] = 1
    even = correlation[:, : max(n - 2, 1) : 2]
    pairs = even + correlation[:, 1 : max(n - 1, 2) : 2]
    going = np.logical_and.accumulate(pairs[:, :-1] > 0, axis=1)
    last = np.arange(len(pairs)), going.sum(1)
    rest = np.where((even[last] > 0) | (pairs[last] >= 0), even[last], 0)
    time = 2 * (np.minimum.accumulate(pairs[:, :-1], axis=1) * going).sum(1) - 1 + rest
    return chains * n / np.maximum(time, 1 / np.log10(chains * n))


def diagnostics(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Rank-normalised R-hat and bulk ESS for an array of shape (element, chain, draw).

    They equal ArviZ's, which takes longer to import than most models take to sample.
    """
    half = values.shape[2] // 2
    rows = np.concatenate([values[..., :half], values[..., -half:]], axis=2).reshape(len(values), -1)
    bulk, tails = (
        _normal_scores(part).reshape(len(values), -1, half)
        for part in (rows, abs(rows - np.median(rows, 1)[:, None]))
    )
    # A single chain is cut in four.
    shape = (len(values), max(2 * values.shape[1], 4), -1)
    even = slice(None) if values.shape[1] > 1 else slice(half // 2 * 2)
    with np.errstate(all="ignore"):
        r_hats = [_r_hat(scores[..., even].reshape(shape)) for scores in (bulk, tails)]
        return np.nan_to_num(np.fmax(*r_hats), nan=1.0), np.nan_to_num(_effective_size(bulk))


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
