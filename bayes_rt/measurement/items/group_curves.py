"""Every item's curves in every group, estimated as departures from those of a fit.

::

    P(Y = k | theta) in a group  is proportional to  exp(-tilt_k) P_fit(Y = k | x)
    x = centre + exp(stretch) (theta - shift - centre)

Each group has its own shift of each item, its own tilts of the inner categories, and its own SD. An item's
stretch is shared by the groups. For partial credit items this is a calibration of each group with common
slopes, and the shift is the change in the mean step. It asks a score model for nothing but its curves.

The posterior is taken as normal about its mode, with the persons integrated out.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import linalg, sparse
from scipy.special import logsumexp

from ...backend.threads import one_blas_thread
from ...data.patterns import starts
from ..persons.answers import Scoring
from ..persons.patterns import chosen
from ..persons.score_posteriors import Grid, score_posteriors
from .posterior_covariance import covariance_factors

# The SDs of normal priors about the fit. They matter only where a group's data say next to nothing.
_SHIFT_SD, _TILT_SD, _LOG_SCALE_SD = 2.0, 1.0, 0.5
_FIXED_SD = 1e-4
# The most that the unknown abilities may take of the information in any direction.
_MOST_MISSING = 0.995
# The search ends when a step would raise the log posterior by less than this.
_LAST_GAIN = 1e-4


@dataclass(frozen=True, eq=False)
class GroupShifts:
    """The normal posterior of the shifts. A group's are known only up to one constant."""

    means: np.ndarray  # (groups, items)
    covariances: np.ndarray  # (groups, items, items), given the stretches
    by_stretch: np.ndarray  # (groups, items, items): the effects of independent standard errors of those

    def difference(self, group: int, reference: int) -> tuple[np.ndarray, np.ndarray]:
        """The mean and covariance of one group's shifts minus another's."""
        shared = self.by_stretch[group] - self.by_stretch[reference]
        covariance = self.covariances[group] + self.covariances[reference] + shared @ shared.T
        return self.means[group] - self.means[reference], covariance


@dataclass(frozen=True, eq=False)
class _Group:
    """One group's likelihood. Its parameters are the stretches, the shifts, the tilts and its log SD."""

    scoring: Scoring
    grid: Grid
    owners: np.ndarray  # the item of each column
    centre: float

    @cached_property
    def places(self) -> list[np.ndarray]:
        """For each column, where its item's stretch, shift and tilts are among the parameters."""
        n_items = self.owners.max() + 1
        sizes = self.scoring.bank.n_categories[np.unique(self.owners, return_index=True)[1]]
        tilts = 2 * n_items + starts(sizes - 2)
        return [np.array([j, n_items + j, *range(tilts[j], tilts[j + 1])]) for j in self.owners]

    def _curves(self, column: int, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """A column's log probabilities, and their derivatives, of shape (parameters, categories, nodes)."""
        (stretch, shift), bank = values[:2], self.scoring.bank
        ability = self.grid.ability + self.scoring.general_weight[column] * self.grid.general
        x = np.exp(stretch) * (ability - shift - self.centre)
        p, slopes = (part[0] for part in bank.probabilities_and_slopes(column, self.centre + x))
        log_p = np.log(np.maximum(p, 1e-300)) - np.pad(values[2:], 1)[:, None]
        log_p -= logsumexp(log_p, axis=0)
        tilts = np.broadcast_to(-np.eye(len(p))[1:-1, :, None], (len(p) - 2, *p.shape))
        derivatives = np.concatenate([[slopes * x, -np.exp(stretch) * slopes], tilts])
        return log_p, derivatives - (derivatives * np.exp(log_p)).sum(1, keepdims=True)

    def evaluate(self, values: np.ndarray, curvature: bool) -> tuple[float, np.ndarray, np.ndarray]:
        """The log likelihood, its gradient and, if `curvature`, the information.

        That is the information if abilities were known, less the variance over each person's posterior of
        their gradient (Louis 1982). The two are returned apart.
        """
        grid, size = self.grid, len(values)
        log_p, derivatives = zip(
            *(self._curves(j, values[at]) for j, at in enumerate(self.places)), strict=True
        )
        table = np.concatenate(log_p)
        # A row for each column, parameter and category.
        curves = np.concatenate([part.reshape(-1, table.shape[1]) for part in derivatives])
        spans = list(zip(self.places, grid.starts, grid.starts[1:], strict=False))
        category = np.concatenate([np.tile(np.arange(first, last), len(at)) for at, first, last in spans])
        parameter = np.concatenate([np.repeat(at, last - first) for at, first, last in spans])
        summed = sparse.csr_array(
            (np.ones(len(curves)), (np.arange(len(curves)), parameter)), (len(curves), size)
        )

        total, spread, counts = 0.0, 0.0, np.zeros(table.shape)
        information = np.zeros((2, size, size))
        for block in self.scoring.blocks(max(curves.shape) * (4 if curvature else 1)):
            given = chosen(block.bank, block.data.scores)
            mean, sd = block.prior_mean[:, None], block.prior_sd[:, None] * np.exp(values[-1])
            squares = ((grid.ability - mean) / sd) ** 2
            weights = given @ table + grid.log_prior - 0.5 * squares
            top = weights.max(1, keepdims=True)
            weights = np.exp(np.maximum(weights - top, -500))
            mass = weights.sum(1, keepdims=True)
            weights /= mass
            total += (top + np.log(mass / sd)).sum()
            spread += np.vdot(weights, squares)
            counts += given.T @ weights
            if curvature:
                functions = np.vstack([curves, grid.ability**2, grid.ability])
                picked = (given.toarray() if sparse.issparse(given) else given)[:, category]
                for factor in covariance_factors(grid, weights, functions):
                    swing = (factor[:, :-2] * picked) @ summed
                    swing[:, -1] = (factor[:, -2] - 2 * mean[:, 0] * factor[:, -1]) / sd[:, 0] ** 2
                    information[1] += swing.T @ swing
        gradient = (curves * counts[category]).sum(1) @ summed
        gradient[-1] = spread - len(self.scoring.prior_sd)
        for (at, first, last), logs, part in zip(spans, log_p, derivatives, strict=True):
            expected = counts[first:last].sum(0) * np.exp(logs)
            information[0][np.ix_(at, at)] += np.einsum("akn,bkn,kn->ab", part, part, expected)
        information[0, -1, -1] = 2 * spread
        return total, gradient, information


@one_blas_thread()
def group_shifts(scoring: Scoring, owners: np.ndarray, free_slopes: np.ndarray) -> GroupShifts:
    """The shifts of all items in all groups of the data.

    `owners` gives the item of each column, and `free_slopes` the items whose slopes the fit estimated.
    """
    grid, data, n_items = next(score_posteriors(scoring)).grid, scoring.data, len(free_slopes)
    centre = float(scoring.prior_mean.mean())
    groups = [
        _Group(scoring.take(data.groups == code), grid, owners, centre)
        for code in range(len(data.group_labels))
    ]
    size = max(at.max() for at in groups[0].places) + 2
    sds = np.full((len(groups), size), _TILT_SD)
    # Each group bears an equal part of the prior of the stretches.
    sds[:, :n_items] = np.where(free_slopes, _LOG_SCALE_SD, _FIXED_SD) * np.sqrt(len(groups))
    sds[:, n_items : 2 * n_items], sds[:, -1] = _SHIFT_SD, _LOG_SCALE_SD
    if free_slopes.all():
        sds[0, -1] = _FIXED_SD

    def evaluate(values: np.ndarray, curvature: bool) -> tuple[float, np.ndarray, list[np.ndarray]]:
        totals, gradients, information = zip(
            *(group.evaluate(row, curvature) for group, row in zip(groups, values, strict=True)), strict=True
        )
        precisions = [_precision(parts, sd) for parts, sd in zip(information, sds, strict=True) if curvature]
        return (
            sum(totals) - 0.5 * ((values / sds) ** 2).sum(),
            np.array(gradients) - values / sds**2,
            precisions,
        )

    values = np.zeros(sds.shape)
    height, gradients, precisions = evaluate(values, True)
    newton, length, stale = _Newton(precisions, n_items), 1.0, 0
    for _ in range(300):
        step = newton.step(gradients)
        if length * np.vdot(step, gradients) < 2 * _LAST_GAIN:
            return _Newton(evaluate(values, True)[2], n_items).shifts(values)
        trial = values + step * length / max(1, np.abs(step).max())
        # The curvature costs several gradients, and an old one serves for a few steps.
        new_height, new_gradients, precisions = evaluate(trial, stale >= 3)
        if new_height > height:
            values, height, gradients, length = trial, new_height, new_gradients, min(1, 2 * length)
            newton, stale = (_Newton(precisions, n_items), 0) if precisions else (newton, stale + 1)
        else:
            length /= 3
    raise FloatingPointError(
        "The groups' item parameters could not be estimated. Check that the fit converged."
    )


def _precision(information: np.ndarray, prior_sd: np.ndarray) -> np.ndarray:
    """The posterior precision, held positive where the data leave a direction open."""
    complete, missing = information[0] + np.diag(prior_sd**-2.0), information[1]
    shares, directions = linalg.eigh(missing, complete)
    back = complete @ directions
    return (back * (1 - np.minimum(shares, _MOST_MISSING))) @ back.T


class _Newton:
    """The inverse of a precision in which the groups meet only through the first `n_items` parameters."""

    def __init__(self, precisions: list[np.ndarray], n_items: int) -> None:
        whole, shared, apart = np.array(precisions), slice(n_items), slice(n_items, None)
        self.n_items = n_items
        self.within = np.linalg.inv(whole[:, apart, apart])
        self.response = -self.within @ whole[:, apart, shared]
        self.between = np.linalg.inv(
            (whole[:, shared, shared] + whole[:, shared, apart] @ self.response).sum(0)
        )

    def step(self, gradients: np.ndarray) -> np.ndarray:
        shared, apart = np.split(gradients, [self.n_items], axis=1)
        common = self.between @ (shared.sum(0) + np.einsum("gas,ga->s", self.response, apart))
        rest = np.einsum("gab,gb->ga", self.within, apart) + self.response @ common
        return np.hstack([np.tile(common, (len(rest), 1)), rest])

    def shifts(self, values: np.ndarray) -> GroupShifts:
        n = self.n_items
        by_stretch = self.response[:, :n] @ np.linalg.cholesky(self.between)
        return GroupShifts(values[:, n : 2 * n], self.within[:, :n, :n], by_stretch)
