"""The compiled form of the item response functions whose steps are logistic in one predictor.

An item with categories 0..K has K step logits x + c_h. The predictor x is discrimination times ability
(plus the general factor's term in Bi-HM), and c_h = -discrimination * difficulty_h is an intercept.

- Adjacent categories (Rasch, 2PL, PCM, RSM, GPCM): the logit is that of Y = h against Y = h - 1.
- Graded (GRM): the logit is that of Y >= h, so the intercepts must fall.

With two categories the two are the same model.
"""

import math

import numpy as np
from numpy.typing import ArrayLike

from ...backend.kernels import kernel, loop
from ...backend.vector_math import exp, fill, log, softplus
from ...data.patterns import starts


@loop
def _cumulative_step(
    x: np.ndarray, intercept: float, gap: float, below: np.ndarray, above: np.ndarray
) -> None:
    for n in range(x.size):
        above[n] = -softplus(x[n] + intercept)
    for n in range(x.size):
        below[n] += above[n]
        above[n] += x[n] + intercept + gap


@loop
def fill_log_probabilities(x: np.ndarray, intercepts: np.ndarray, graded: bool, out: np.ndarray) -> None:
    """Write log P(Y = k | x[n]) to out[k, n]."""
    top = intercepts.size
    if graded or top == 1:
        # P(Y = k) = P(Y >= k) P(Y < k + 1) (1 - exp(c_{k+1} - c_k)), which never subtracts probabilities.
        fill(out[0], 0.0)
        for h in range(top):
            gap = math.log(-math.expm1(intercepts[h + 1] - intercepts[h])) if h + 1 < top else 0.0
            _cumulative_step(x, intercepts[h], gap, out[h], out[h + 1])
        return
    # Category 0 has the term 0, so its row can hold the largest term and then the normaliser.
    normaliser = out[0]
    fill(normaliser, 0.0)
    total = 0.0
    for k in range(1, top + 1):
        total += intercepts[k - 1]
        row = out[k]
        for n in range(x.size):
            term = k * x[n] + total
            normaliser[n] = term if term > normaliser[n] else normaliser[n]
    # The last row holds the sum until its own turn.
    summed = out[top]
    fill(summed, 0.0)
    total = 0.0
    for k in range(top + 1):
        for n in range(x.size):
            summed[n] += exp(k * x[n] + total - normaliser[n])
        total += intercepts[min(k, top - 1)]
    for n in range(x.size):
        normaliser[n] = -normaliser[n] - log(summed[n])
    total = 0.0
    for k in range(1, top + 1):
        total += intercepts[k - 1]
        row = out[k]
        for n in range(x.size):
            row[n] = k * x[n] + total + normaliser[n]


@loop
def pull_back(
    log_p: np.ndarray,
    weights: np.ndarray,
    intercepts: np.ndarray,
    graded: bool,
    d_intercepts: np.ndarray,
    d_x: np.ndarray,
    at_least: np.ndarray,
) -> None:
    """Differentiate sum(weights * log_p): add to d_intercepts and write d_x. at_least is scratch space.

    An adjacent-category item may have weight in category 0 only, since its other categories differ
    from that one by terms linear in x.
    """
    fill(d_x, 0.0)
    fill(at_least, 0.0)
    for h in range(intercepts.size, 0, -1):
        row, total = log_p[h], 0.0
        if graded:
            above, below, above_total = weights[h], weights[h - 1], 0.0
            for n in range(d_x.size):
                at_least[n] += exp(row[n])
                change = above[n] - (above[n] + below[n]) * at_least[n]
                d_x[n] += change
                total += change
                above_total += above[n]
            if h < intercepts.size:
                gap = above_total / math.expm1(intercepts[h - 1] - intercepts[h])
                total += gap
                d_intercepts[h] -= gap
        else:
            lowest = weights[0]
            for n in range(d_x.size):
                at_least[n] += exp(row[n])
                change = -lowest[n] * at_least[n]
                d_x[n] += change
                total += change
        d_intercepts[h - 1] += total


@kernel
def _fill_batch(x: np.ndarray, intercepts: np.ndarray, graded: bool, out: np.ndarray) -> None:
    for row in range(x.shape[0]):
        fill_log_probabilities(x[row], intercepts[row], graded, out[row])


def log_probabilities(x: ArrayLike, intercepts: ArrayLike, graded: bool) -> np.ndarray:
    """Log probabilities of an item's categories.

    Parameters
    ----------
    x : array of shape (..., n)
        The predictor at n points.
    intercepts : array of shape (..., K)
        The step intercepts. Leading axes, such as draws or items of equal K, broadcast with those of x.
    graded : bool
        Whether the logits are cumulative.

    Returns
    -------
    array of shape (..., K + 1, n)

    Examples
    --------
    >>> np.exp(log_probabilities([0.0], [0.0, 0.0], graded=False)).round(3).ravel().tolist()
    [0.333, 0.333, 0.333]
    """
    x, intercepts = np.asarray(x, float), np.asarray(intercepts, float)
    batch = np.broadcast_shapes(x.shape[:-1], intercepts.shape[:-1])
    size, points, top = math.prod(batch), x.shape[-1], intercepts.shape[-1]
    out = np.empty((size, top + 1, points))
    _fill_batch(
        np.require(np.broadcast_to(x, (*batch, points)), requirements=["C", "W"]).reshape(size, points),
        np.require(np.broadcast_to(intercepts, (*batch, top)), requirements=["C", "W"]).reshape(size, top),
        bool(graded),
        out,
    )
    return out.reshape(*batch, top + 1, points)


def log_probability_slopes(probabilities: np.ndarray, graded: bool) -> np.ndarray:
    """The derivative of each log probability by x, from probabilities of shape (..., K + 1, n)."""
    at_least = np.flip(np.flip(probabilities, -2).cumsum(-2), -2)
    if graded:
        return 1 - 2 * at_least + probabilities
    return np.arange(probabilities.shape[-2])[:, None] - at_least[..., 1:, :].sum(-2, keepdims=True)


@kernel
def _invert(x: np.ndarray, intercepts: np.ndarray, graded: bool, uniform: np.ndarray) -> np.ndarray:
    log_p, scores = np.empty((intercepts.size + 1, x.size)), np.zeros(x.size, np.int8)
    fill_log_probabilities(x, intercepts, graded, log_p)
    for k in range(intercepts.size):
        for n in range(x.size):
            uniform[n] -= exp(log_p[k, n])
            scores[n] += uniform[n] > 0
    return scores


def draw_categories(
    x: np.ndarray, intercepts: np.ndarray, graded: bool, rng: np.random.Generator
) -> np.ndarray:
    """Simulate one score at each value of the predictor."""
    return _invert(np.array(x, float), np.array(intercepts, float), bool(graded), rng.random(len(x)))


def step_starts(n_categories: np.ndarray) -> np.ndarray:
    """Where each item's steps start in a vector of all steps, and where the last item's end."""
    return starts(np.asarray(n_categories) - 1)
