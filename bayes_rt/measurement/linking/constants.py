"""The four ways to find A and B in theta_reference = A theta_new + B, for all draws at once."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from ...data.names import check_choice, listing
from ...data.tests.item_tables import RASCH_FAMILY
from ..items.bank import ItemBank

MOMENT_METHODS = ("mean_mean", "mean_sigma")
METHODS = (*MOMENT_METHODS, "haebara", "stocking_lord")
# A slope below this share of the anchors' upper quartile makes its difficulty swamp a mean or an SD.
_FLAT = 0.15
_LAST_STEP = 1e-6


def ability_grid(theta: ArrayLike | None, weights: ArrayLike | None) -> tuple[np.ndarray, np.ndarray]:
    """Abilities with weights that sum to 1: equal ones unless given; by default N(0, 1) at 41 points."""
    if theta is None:
        if weights is not None:
            raise ValueError("weights= needs theta=, the abilities that they weigh.")
        theta = np.linspace(-4, 4, 41)
        weights = np.exp(-0.5 * theta**2)
    points = np.atleast_1d(np.asarray(theta, float))
    if points.ndim != 1 or not points.size or not np.isfinite(points).all():
        raise ValueError("theta= must be a list of finite abilities.")
    mass = np.ones(len(points)) if weights is None else np.atleast_1d(np.asarray(weights, float))
    if mass.shape != points.shape:
        raise ValueError(f"weights= has {mass.size} values and theta= has {points.size}. They must pair up.")
    if not np.isfinite(mass).all() or mass.min() < 0 or mass.sum() == 0:
        raise ValueError("weights= must be finite, not negative and not all 0.")
    return points, mass / mass.sum()


@dataclass(frozen=True, eq=False)
class Criterion:
    """What a link minimises. The moment methods use only `method`."""

    method: str
    theta: np.ndarray
    weights: np.ndarray
    symmetric: bool = False

    def __post_init__(self) -> None:
        check_choice("method", self.method, METHODS)


def shares_unit(new: ItemBank, reference: ItemBank) -> bool:
    """Whether the anchors' models fix the unit of both scales, so that only B is estimated."""
    return set(new.models + reference.models) <= set(RASCH_FAMILY)


def check_anchors(new: ItemBank, reference: ItemBank, criterion: Criterion, informed: np.ndarray) -> None:
    """Stop where the criterion would give constants without meaning. `informed` is as for `constants`."""
    method = criterion.method
    if method not in MOMENT_METHODS:
        points = criterion.theta[criterion.weights > 0]
        if len(np.unique(points)) < (1 if shares_unit(new, reference) else 2):
            raise ValueError(
                "theta= needs at least two different abilities with weight, to find both A and B."
            )
        if len(points) > 1:
            _check_reach(reference.mean(), points, "reference")
            if criterion.symmetric:
                _check_reach(new.mean(), points, "new")
        return
    if not informed.any():
        raise ValueError(
            f"Every step of the anchors borders on a score that hardly anyone got, so {method} would rest on "
            "the prior. Pass method='stocking_lord' or 'haebara'."
        )
    for side, bank in (("new", new.mean()), ("reference", reference.mean())):
        slopes = bank.discrimination[0]
        flat = np.flatnonzero(slopes < _FLAT * np.quantile(slopes, 0.75))
        if len(flat):
            raise ValueError(
                f"In the {side} form the discrimination of {listing(bank.items[j] for j in flat)} is near "
                f"zero ({listing(slopes[flat].round(3))}), so the difficulty is ill determined and would "
                f"wreck {method}. Pass exclude={[new.items[j] for j in flat]}, "
                "or method='stocking_lord' or 'haebara'."
            )
        spread = np.ptp(bank.difficulty[:, informed])
        if method == "mean_sigma" and not shares_unit(new, reference) and spread < 1e-8:
            raise ValueError(
                f"The anchors' difficulties do not vary in the {side} form, and mean_sigma divides by "
                "their SD. Choose another method=."
            )


def _check_reach(bank: ItemBank, points: np.ndarray, side: str) -> None:
    if np.ptp(bank.total_score(points)) < 0.05 * bank.starts[-1]:
        raise ValueError(
            f"The {side} form's anchors hardly change between abilities {points.min():g} and "
            f"{points.max():g}; their difficulties run from {bank.difficulty.min():.3g} to "
            f"{bank.difficulty.max():.3g}. Pass theta= and weights= that cover that scale."
        )


def constants(
    new: ItemBank,
    reference: ItemBank,
    criterion: Criterion,
    used: np.ndarray | None = None,
    informed: np.ndarray | bool = True,
) -> tuple[np.ndarray, np.ndarray]:
    """A and B for each draw of two banks that hold the same anchors in the same order.

    `used`, of shape (draws, anchors), says which anchors count in each draw; all by default.
    `informed` says which steps rest on data. The moment methods pass over the others, which the curves hardly
    feel.
    """
    used = np.ones(new.discrimination.shape) if used is None else used.astype(float)
    A = np.average(new.discrimination, 1, used) / np.average(reference.discrimination, 1, used)
    free = not shares_unit(new, reference)
    if criterion.method in MOMENT_METHODS:
        counted = used[:, new.step_items] * informed
        before, after = new.difficulty, reference.difficulty
        means = [np.average(values, 1, counted) for values in (before, after)]
        if free and criterion.method == "mean_sigma":
            squares = np.average((before - means[0][:, None]) ** 2, 1, counted)
            A = np.sqrt(
                np.average((after - means[1][:, None]) ** 2, 1, counted) / np.maximum(squares, 1e-300)
            )
        return A, means[1] - A * means[0]
    # A median is a start that one flat anchor cannot throw off.
    shifts = reference.difficulty - A[:, None] * new.difficulty
    point = np.column_stack([np.log(A), np.median(shifts, 1)])
    # Haebara's criterion holds all anchors' curves at once.
    for chunk in new.chunks(
        len(criterion.theta) * (1 + len(new.items) // 20 * (criterion.method == "haebara"))
    ):
        point[chunk] = _minimise(
            new.at(chunk), reference.at(chunk), used[chunk], criterion, point[chunk], free
        )
    return np.exp(point[:, 0]) if free else A, point[:, 1]


def _curves(
    bank: ItemBank, theta: np.ndarray, used: np.ndarray, method: str
) -> tuple[np.ndarray, np.ndarray]:
    """The curves that a criterion compares and their derivatives, each of shape (draws, curves, n)."""
    if method == "stocking_lord":
        total, rise = bank.total_score_and_slope(theta, used)
        return total[:, None], rise[:, None]
    parts = [bank.probabilities_and_slopes(item, theta) for item in range(len(bank.items))]
    p, slopes = (np.concatenate(arrays, axis=1) for arrays in zip(*parts, strict=True))
    p *= np.repeat(used, bank.n_categories, axis=1)[..., None]
    return p, p * slopes


def _minimise(
    new: ItemBank, reference: ItemBank, used: np.ndarray, criterion: Criterion, start: np.ndarray, free: bool
) -> np.ndarray:
    """Gauss-Newton in (log A, B), halving any step that does not lower its draw's criterion."""
    theta, weights, method = criterion.theta, criterion.weights, criterion.method
    sides = [(new, reference), (reference, new)][: 1 + bool(criterion.symmetric)]
    targets = [_curves(fixed, theta, used, method)[0] for _, fixed in sides]

    def evaluate(rows: np.ndarray, point: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        A, B = np.exp(point[:, :1]), point[:, 1:]
        back = (theta - B) / A
        # Where each side's moving curves are read, and the derivatives of that place by log A and B.
        places = [(back, -back, -1 / A), (A * theta + B, A * theta, np.ones_like(A))]
        loss = np.zeros(len(rows))
        gradient = np.zeros((len(rows), 2))
        curvature = np.zeros((len(rows), 2, 2))
        for (moving, _), target, (place, by_log_a, by_b) in zip(sides, targets, places, strict=False):
            value, slope = _curves(moving.at(rows), place, used[rows], method)
            miss = value - target[rows]
            chain = np.stack(np.broadcast_arrays(by_log_a * free, by_b), axis=1)
            loss += (miss * miss).sum(1) @ weights
            gradient += np.einsum("din,dn->di", chain, (miss * slope).sum(1) * weights)
            curvature += np.einsum("din,djn,dn->dij", chain, chain, (slope * slope).sum(1) * weights)
        step = -(np.linalg.pinv(curvature, hermitian=True) @ gradient[..., None])[..., 0]
        return loss, step / np.maximum(1, np.abs(step[:, :1]))

    point, rows = start.copy(), np.arange(len(start))
    loss, step = evaluate(rows, point)
    for _ in range(500):
        rows = np.flatnonzero(np.abs(step).max(1) > _LAST_STEP)
        if not len(rows):
            return point + step
        trial_loss, trial_step = evaluate(rows, point[rows] + step[rows])
        lower = trial_loss < loss[rows]
        moved = rows[lower]
        point[moved] += step[moved]
        loss[moved], step[moved] = trial_loss[lower], trial_step[lower]
        step[rows[~lower]] /= 2
        if np.abs(point[:, 0] - start[:, 0]).max() > 10:
            break
    raise ValueError(
        f"No scale brings the anchors' curves together under {method}. Check that the anchors are the "
        "same items, scored alike, in both forms, and that theta= covers their difficulties."
    )
