"""R-hat and effective sample sizes (Vehtari et al. 2021).

They equal ArviZ's, which takes longer to import than most models take to sample.
"""

import numpy as np
from scipy import fft
from scipy.special import ndtri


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
    """By Geyer's initial monotone sequence."""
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


def _halves(values: np.ndarray) -> np.ndarray:
    """A row for each element, without the middle draw of chains of odd length."""
    half = values.shape[2] // 2
    return np.concatenate([values[..., :half], values[..., -half:]], axis=2).reshape(len(values), -1)


def diagnostics(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Rank-normalised R-hat and bulk ESS for an array of shape (element, chain, draw)."""
    half, rows = values.shape[2] // 2, _halves(values)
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


def effective_size(draws: np.ndarray) -> float:
    """That of the mean of draws of shape (chain, draw). Draws that never differ all count."""
    halves = _halves(np.asarray(draws, float)[None]).reshape(1, 2 * len(draws), -1)
    return float(_effective_size(halves)[0] if np.ptp(halves) else halves.size)


def tail_size(draws: np.ndarray) -> float:
    """The smaller effective size of the 5% and 95% quantiles."""
    return min(effective_size(draws <= end) for end in np.quantile(draws, (0.05, 0.95)))
