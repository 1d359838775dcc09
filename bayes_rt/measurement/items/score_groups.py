"""Item fit by score group: Orlando and Thissen's S-X2, for any pattern of missing answers.

Given a person's sum score on the items that they answered, the model gives the probability of each of their
scores, whatever their ability. Those are summed over the persons of a score group and set against the counts.
"""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from ...data.patterns import first_of_each, row_codes
from ...models.record import spaced
from ..persons.answers import Scoring
from ..persons.patterns import chosen, compact, largest_information
from ..persons.score_posteriors import Grid, score_posteriors

# Cells are joined until each expects this many persons, as in mirt.
_LEAST_EXPECTED = 1.0
# Persons with a pattern of answered items of their own cost nodes x frequencies each. Evenly spaced ones
# are used, as many as this allows but no fewer than `_FEWEST_PERSONS`.
_MOST_CELLS, _FEWEST_PERSONS = 100_000_000, 5000
_BLOCK_CELLS = 1_000_000


def score_group_fit(scoring: Scoring, owners: np.ndarray, n_parameters: np.ndarray) -> pd.DataFrame:
    """A row per item: the statistic, its degrees of freedom, the persons and the root mean square gap.

    `owners` gives the item of each column of the data, and `n_parameters` how many of each item's parameters
    were estimated from these persons.
    """
    grid = next(score_posteriors(scoring)).grid
    sums = _group_sums(scoring, grid)
    by_column = np.split(sums, grid.starts[1:-1], axis=2)
    rows = [
        _statistic(np.sum([by_column[column] for column in np.flatnonzero(owners == item)], 0), estimated)
        for item, estimated in enumerate(n_parameters)
    ]
    return pd.DataFrame(rows, columns=["statistic", "df", "n", "rmsd"])


def _group_sums(scoring: Scoring, grid: Grid) -> np.ndarray:
    """Of shape (3, score groups, categories of all columns): observed, expected, and squared probabilities.

    The last are taken about their mean in the group, and are 0 if its persons share one distribution.
    """
    scores, tops = scoring.data.scores, scoring.bank.n_categories - 1
    answered, totals = scores >= 0, np.maximum(scores, 0).sum(1)
    possible = compact(answered) @ tops
    # An extreme score, or a single answer, leaves nothing to predict.
    kept = np.flatnonzero((totals > 0) & (totals < possible) & (answered.sum(1) > 1))
    highest = int(possible.max())
    sums = np.zeros((3, highest + 1, grid.starts[-1]))
    if not len(kept):
        return sums

    def rows_of(persons: np.ndarray) -> np.ndarray:
        priors = scoring.prior_mean[persons], scoring.prior_sd[persons]
        return row_codes(np.packbits(answered[persons], axis=1), totals[persons], *priors)

    nodes = _nodes(scoring, grid)
    affordable = max(_FEWEST_PERSONS, _MOST_CELLS // (len(nodes) * (highest // 2 + 1)))
    if (rows := rows_of(kept)).max() >= affordable:
        kept = kept[spaced(len(kept), affordable)]
        rows = rows_of(kept)
    first, sizes = kept[first_of_each(rows)], np.bincount(rows)
    given, whole_test = _given_totals(scoring.take(first), grid, nodes, highest)
    # With every item answered, the group is the sum score itself.
    groups = np.where(np.isfinite(whole_test), np.rint(whole_test * highest / tops.sum()), -1)
    members = compact((groups == np.arange(highest + 1)[:, None]) * sizes)
    sums[1:] = members @ given, members @ given**2
    for start in range(0, len(kept), step := max(1, _BLOCK_CELLS // int(grid.starts[-1]))):
        members = groups[rows[start : start + step]] == np.arange(highest + 1)[:, None]
        counts = compact(members) @ chosen(scoring.bank, scores[kept[start : start + step]])
        sums[0] += counts if isinstance(counts, np.ndarray) else counts.toarray()
    persons = np.repeat(np.add.reduceat(sums[0], grid.starts[:-1], axis=1), tops + 1, axis=1)
    sums[2] -= sums[1] ** 2 / np.maximum(persons, 1)
    return sums


def _nodes(scoring: Scoring, grid: Grid) -> np.ndarray:
    """The nodes that matter: those within 6 SDs of a person's prior, a posterior SD apart."""
    reach = 6 * scoring.prior_sd
    inside = (grid.ability >= (scoring.prior_mean - reach).min()) & (np.abs(grid.general) <= 6)
    inside &= grid.ability <= (scoring.prior_mean + reach).max()
    if not scoring.has_general:
        return np.flatnonzero(inside)[::2]
    # With ability summed out, a sum score's chance varies with the general factor no faster than this.
    information = largest_information(scoring.bank)
    width = scoring.prior_sd.min() * np.sqrt(
        information.sum() / (information @ scoring.general_weight**2 + 1e-9)
    )
    levels, level = np.unique(grid.general, return_inverse=True)
    stride = max(int(0.7 / np.hypot(1, 1 / width) / (levels[1] - levels[0])), 1)
    return np.flatnonzero(inside & (level % stride == 0))


def _given_totals(
    scoring: Scoring, grid: Grid, nodes: np.ndarray, highest: int
) -> tuple[np.ndarray, np.ndarray]:
    """Each person's P(category | their sum score), and their expected score on all items."""
    scores, sizes = scoring.data.scores, scoring.bank.n_categories
    sums = np.zeros((len(scores), 3 + grid.starts[-1]))
    step = max(1, _BLOCK_CELLS // (int(grid.starts[-1]) * (highest // 2 + 1)))
    for start in range(0, len(nodes), step):
        for part, terms in _sums_over_nodes(scoring, grid, nodes[start : start + step], highest):
            sums[part] += terms
    prior, chance = sums[:, :2].T
    # The transform is exact to about 1e-15, so it cannot resolve a sum score far rarer than this.
    sums = sums[:, 2:] / np.where(chance < 1e-11 * prior, np.nan, chance)[:, None]
    given = np.nan_to_num(sums[:, 1:]).clip(0, 1) * np.repeat(scores >= 0, sizes, axis=1)
    return given, np.maximum(scores, 0).sum(1) + sums[:, 0]


def _sums_over_nodes(
    scoring: Scoring, grid: Grid, nodes: np.ndarray, highest: int
) -> Iterator[tuple[slice, np.ndarray]]:
    """For runs of persons, sums of the prior's weights.

    The columns hold the weights alone, times the chance of the person's sum score, that times the expected
    score on the items left out, and times the chance of the sum score together with each category.

    The distribution of a sum is the Fourier transform of a product over its items. So any set of items, and
    that set less each one, is a product of matrices, where a recursion would run once for each.
    """
    period = highest + 1 + highest % 2  # odd, since at the frequency pi a factor can be 0
    frequencies = 2 * np.pi * np.arange(period // 2 + 1) / period
    sizes = scoring.bank.n_categories
    values = np.concatenate([np.arange(size) for size in sizes])
    terms = np.exp(grid.log_probabilities[:, nodes, None] + 1j * values[:, None, None] * frequencies)
    factors = np.add.reduceat(terms, grid.starts[:-1])
    log_factors = np.log(factors).reshape(len(sizes), -1).view(float)
    # As pairs of real numbers, a product with the conjugate gives the real part, which is all that is needed.
    shares = np.conj(terms / np.repeat(factors, sizes, axis=0)).reshape(len(values), -1).view(float)
    means = grid.moments[0][:, nodes]
    step = max(1, _BLOCK_CELLS // factors[0].size)
    for part in (slice(start, start + step) for start in range(0, len(scoring.prior_sd), step)):
        scores = scoring.data.scores[part]
        answered, totals = scores >= 0, np.maximum(scores, 0).sum(1)
        z = (grid.ability[nodes] - scoring.prior_mean[part, None]) / scoring.prior_sd[part, None]
        prior = np.exp(grid.log_prior[nodes] - 0.5 * z**2)
        logs = np.ascontiguousarray(compact(answered) @ log_factors).view(complex)
        joint = np.exp(logs).reshape(len(scores), len(nodes), -1)
        joint *= prior[..., None]
        joint *= (np.exp(-1j * np.outer(totals, frequencies)) * np.where(frequencies, 2, 1) / period)[:, None]
        posterior = joint.real.sum(2)
        left_out = (posterior @ means.T * ~answered).sum(1)
        given = joint.reshape(len(scores), -1).view(float) @ shares.T
        yield part, np.column_stack([prior.sum(1), posterior.sum(1), left_out, given])


def _statistic(sums: np.ndarray, n_parameters: int) -> tuple[float, ...]:
    """An item's figures, from its sums of shape (3, score groups, categories)."""
    groups = _joined_groups(sums[:, sums[0].sum(1) > 0])
    cells = [_joined_categories(group) for group in groups]
    free = sum(part.shape[1] - 1 for part in cells)
    if free <= n_parameters:
        return (np.nan,) * 4
    observed, expected, unlike = np.concatenate(cells, axis=1)
    # Persons of one group who answered different items differ in their probabilities, which steadies a count.
    steadying = max(1 - (unlike / expected).sum() / free, 0.1)
    statistic, df = ((observed - expected) ** 2 / expected).sum() / steadying, free - n_parameters
    observed, expected, _ = np.stack(groups, axis=1)
    sizes, shares = observed.sum(1), np.linspace(0, 1, observed.shape[1])
    noise = steadying * (expected @ shares**2 / sizes - (expected @ shares / sizes) ** 2).sum() * df / free
    squares = (((observed - expected) @ shares) ** 2 / sizes).sum()
    return statistic, df, sizes.sum(), np.sqrt(max(squares - noise, 0) / sizes.sum())


def _joined(parts: list[np.ndarray], strengths: list[float]) -> None:
    """Join the weakest of the parts, in place, to the weaker of its neighbours."""
    weakest = int(np.argmin(strengths))
    beside = min((n for n in (weakest - 1, weakest + 1) if 0 <= n < len(parts)), key=strengths.__getitem__)
    parts[beside] = parts[beside] + parts[weakest]
    del parts[weakest]


def _joined_groups(sums: np.ndarray) -> list[np.ndarray]:
    """Score groups, each (3, categories), that expect enough persons outside their likeliest score."""
    groups = list(sums.swapaxes(0, 1))
    while groups:
        strengths = [group[1].sum() - group[1].max() for group in groups]
        if min(strengths) >= _LEAST_EXPECTED:
            return groups
        if len(groups) == 1:
            break
        _joined(groups, strengths)
    return []


def _joined_categories(group: np.ndarray) -> np.ndarray:
    cells = list(group.T)
    while len(cells) > 1 and min(strengths := [cell[1] for cell in cells]) < _LEAST_EXPECTED:
        _joined(cells, strengths)
    return np.transpose(cells)
