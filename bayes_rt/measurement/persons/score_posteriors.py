"""Each person's weights on a grid given the scores alone, over which fit statistics take expectations."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from ...data.limits import check_size
from .answers import Scoring
from .patterns import category_starts, chosen, compact, largest_information, merge, score_moments

_REACH_IN_SDS = 8.0
_EDGE_WEIGHT = 1e-9
_MAX_TABLE_CELLS = 50_000_000


@dataclass(frozen=True, eq=False)
class Grid:
    """Nodes of ability and, for Bi-HM, of the general factor, with the items' curves there."""

    ability: np.ndarray
    general: np.ndarray
    spacing: float  # of ability
    log_prior: np.ndarray  # of the general factor, as weights
    on_edge: np.ndarray
    log_probabilities: np.ndarray  # (categories of all items, nodes)
    starts: np.ndarray  # of each item's categories

    @cached_property
    def moments(self) -> np.ndarray:
        """`score_moments` of each item, of shape (3, items, nodes)."""
        parts = np.split(np.exp(self.log_probabilities), self.starts[1:-1])
        return np.stack([score_moments(part) for part in parts], axis=1)


@dataclass(frozen=True, eq=False)
class ScorePosteriors:
    """The posteriors of a block of persons. Those with the same posterior share a row."""

    scoring: Scoring
    grid: Grid
    first: np.ndarray  # a person of each row
    rows: np.ndarray  # each person's row
    weights: np.ndarray  # (rows, nodes), summing to 1

    def mean_and_variance(self) -> tuple[np.ndarray, np.ndarray]:
        """Of each person's ability."""
        mean = self.weights @ self.grid.ability
        return mean[self.rows], (self.weights @ self.grid.ability**2 - mean**2)[self.rows]

    def counts(self) -> np.ndarray:
        """The expected number of persons at each node who gave each category of each item."""
        return chosen(self.scoring.bank, self.scoring.data.scores).T @ self.weights[self.rows]


def score_posteriors(scoring: Scoring) -> Iterator[ScorePosteriors]:
    """The posteriors of all persons, block after block. The grid widens until it holds them."""
    information, reach = largest_information(scoring.bank), _REACH_IN_SDS
    sharpest = np.zeros(2)
    for block in scoring.blocks():
        added = compact(block.data.scores >= 0) @ np.stack(
            [information, information * scoring.general_weight**2], 1
        )
        sharpest = np.maximum(sharpest, added.max(0))
    steepest = np.array([information.max(), (information * scoring.general_weight**2).max()])
    precision = sharpest + 4 * steepest + [scoring.prior_sd.min() ** -2, 1]
    # A spacing of one posterior SD integrates well. Bins of ability, with one factor, need half.
    spacing = precision**-0.5 * (1.0 if scoring.has_general else 0.5)
    grid = _lay_grid(scoring, spacing, reach)
    for block in scoring.blocks(len(grid.ability)):
        posteriors = _weigh(block, grid)
        while posteriors.weights[:, grid.on_edge].max() > _EDGE_WEIGHT:
            reach *= 1.5
            grid = _lay_grid(scoring, spacing, reach)
            posteriors = _weigh(block, grid)
        yield posteriors


def _lay_grid(scoring: Scoring, spacing: np.ndarray, reach: float) -> Grid:
    bank, margin = scoring.bank, reach * scoring.prior_sd
    ends = np.array([(scoring.prior_mean - margin).min(), (scoring.prior_mean + margin).max()]) / spacing[0]
    half = int(np.ceil(reach / spacing[1])) if scoring.has_general else 0
    check_size(
        "grid cells (is ability_sd far too wide, or an item far too steep?)",
        int((ends[1] - ends[0]) * (2 * half + 1) * bank.n_categories.sum()),
        _MAX_TABLE_CELLS,
    )
    steps: Any = np.meshgrid(np.arange(np.floor(ends[0]), np.ceil(ends[1]) + 1), np.arange(-half, half + 1))
    ability, general = (steps[axis].ravel() * spacing[axis] for axis in range(2))
    on_edge = (ability == ability[0]) | (ability == ability[-1]) | (np.abs(steps[1].ravel()) == (half or -1))
    log_prior = -0.5 * general**2 - np.log(np.exp(-0.5 * np.unique(general) ** 2).sum())
    table = [
        bank.log_probabilities(item, ability + weight * general)[0]
        for item, weight in enumerate(scoring.general_weight)
    ]
    return Grid(
        ability, general, spacing[0], log_prior, on_edge, np.concatenate(table), category_starts(bank)
    )


def _weigh(block: Scoring, grid: Grid) -> ScorePosteriors:
    scores = block.data.scores
    others = [block.prior_mean, block.prior_sd, *([scores] if block.has_general else [])]
    first, rows = merge(block.bank, scores, *others)
    mean, sd = block.prior_mean[first, None], block.prior_sd[first, None]
    weights = chosen(block.bank, scores[first]) @ grid.log_probabilities
    weights += grid.log_prior - 0.5 * ((grid.ability - mean) / sd) ** 2
    top = weights.max(1, keepdims=True)
    # The floor keeps subnormal numbers, which are slow, out of later products.
    weights = np.exp(np.maximum(weights - top, -500))
    return ScorePosteriors(block, grid, first, rows, weights / weights.sum(1, keepdims=True))
