"""The abilities at which an item's or a test's curves reach given heights."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from ...parts.tests.response_functions import LogisticSteps
from .bank import ItemBank

type Curve = Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]

# Newton's error is about the square of its last step.
_LAST_STEP = 1e-5


def invert(
    curve: Curve, height: np.ndarray, start: np.ndarray, low: np.ndarray, high: np.ndarray
) -> np.ndarray:
    """Where rising curves reach `height` between `low` and `high`; `curve` gives values and slopes."""
    x = np.clip(start, low, high)
    for turn in range(200):
        value, slope = curve(x)
        miss = value - height
        low, high = np.where(miss < 0, x, low), np.where(miss > 0, x, high)
        # On a plateau the root is lost in rounding, and any point of it will do.
        step = np.where(np.abs(miss) < 1e-12, 0.0, miss / np.maximum(slope, 1e-100))
        x = x - step
        moving = np.abs(step) > _LAST_STEP
        if not moving.any():
            return x
        # Newton's method can circle inside the bracket, so late turns alternate with bisection.
        astray = (x <= low) | (x >= high) | (turn > 8 and turn % 2 == 0)
        x = np.where(moving & astray, (low + high) / 2, x)
    raise FloatingPointError("A curve could not be inverted. Check the item parameters for extreme values.")


def step_thresholds(bank: ItemBank, item: int) -> tuple[np.ndarray, np.ndarray]:
    """An item's Thurstonian and expected-score thresholds, each of shape (draws, steps).

    They solve P(Y >= k) = 1/2 and E[Y] = k - 1/2, and are NaN where the curve never falls that low.
    """
    slope = bank.discrimination[:, item, None]
    crossing = -bank.intercept[:, bank.steps(item)]
    steps = np.arange(1, bank.n_categories[item])
    if not bank.has_steps:
        return _first_crossings(bank, item)
    if len(steps) == 1 and isinstance(bank.functions[item], LogisticSteps):
        return crossing / slope, crossing / slope
    # With slope 1 and centred steps, all draws have roots near those of their mean.
    centre = crossing.mean(1, keepdims=True)
    unit = replace(
        bank.select([bank.items[item]]), discrimination=np.ones_like(slope), intercept=centre - crossing
    )
    scores = np.arange(len(steps) + 1.0)[:, None]
    expected = centre + _roots(unit, scores + 0 * steps, steps - 0.5)
    thurstonian = (
        crossing if bank.cumulative[item] else centre + _roots(unit, 1.0 * (scores >= steps), 0.5 + 0 * steps)
    )
    return thurstonian / slope, expected / slope


def _first_crossings(bank: ItemBank, item: int) -> tuple[np.ndarray, np.ndarray]:
    """The thresholds of curves of any shape: where each first rises through its height, on a grid."""
    points, parts = np.linspace(-8, 8, 321), []
    for chunk in bank.chunks(len(points)):
        at_least = np.flip(np.flip(bank.at(chunk).probabilities(item, points), 1).cumsum(1), 1)[:, 1:]
        halves = np.arange(at_least.shape[1])[:, None] + 0.5
        excess = np.stack([at_least - 0.5, at_least.sum(1, keepdims=True) - halves])
        rises = (excess[..., :-1] < 0) & (excess[..., 1:] >= 0)
        before = rises.argmax(-1)[..., None]
        low, high = (np.take_along_axis(excess, before + n, -1)[..., 0] for n in (0, 1))
        share = low / np.where(rises.any(-1), low - high, np.nan)
        parts.append(points[before[..., 0]] + share * (points[1] - points[0]))
    thurstonian, expected = np.concatenate(parts, axis=1)
    return thurstonian, expected


def _roots(unit: ItemBank, credit: np.ndarray, height: np.ndarray) -> np.ndarray:
    """For each step k, where the sum over categories c of credit[c, k] P(Y = c) reaches height[k]."""

    def solve(part: ItemBank, start: np.ndarray) -> np.ndarray:
        def curve(x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            p, slopes = part.probabilities_and_slopes(0, x)
            return np.einsum("dck,ck->dk", p, credit), np.einsum("dck,dck,ck->dk", p, slopes, credit)

        # This far beyond the outermost step, the outermost category alone decides both heights.
        reach = np.abs(part.intercept).max(1, keepdims=True) + np.log(4 * len(credit))
        floor = part.lowest_scores() if len(height) == 1 else 0.0
        reached = floor < height - 1e-6
        reach = reach - np.log(np.where(reached, 1 - floor / height, 1))
        roots = invert(curve, np.where(reached, height, (1 + floor) / 2), start, -reach, reach)
        return np.where(reached, roots, np.nan)

    middle = unit.mean()
    start = np.nan_to_num(solve(middle, np.sort(-middle.intercept)))
    return np.concatenate([solve(unit.at(chunk), start) for chunk in unit.chunks(len(height))])


def abilities_at_scores(bank: ItemBank, scores: np.ndarray) -> np.ndarray:
    """The abilities, of shape (draws, scores), at which the expected sum score equals each score.

    The scores must lie below the highest score. One that the curve never falls to gets NaN.
    """

    def solve(part: ItemBank, start: np.ndarray) -> np.ndarray:
        # At 40 logits from every step the curve is at its asymptote to the last digit.
        reach = 40 / part.discrimination.min(1, keepdims=True) + np.abs(part.difficulty).max(1, keepdims=True)
        floor = part.lowest_scores().sum(1, keepdims=True)
        # The margin keeps a sum such as 5 * 0.2 from falling a rounding error short of its score.
        reached = scores > floor + 1e-9
        heights = np.where(reached, scores, (floor + part.starts[-1]) / 2)
        return np.where(reached, invert(part.total_score_and_slope, heights, start, -reach, reach), np.nan)

    middle = bank.mean()
    start = np.nan_to_num(solve(middle, np.quantile(middle.difficulty, scores / bank.starts[-1])))
    return np.concatenate([solve(bank.at(chunk), start) for chunk in bank.chunks(len(scores))])
