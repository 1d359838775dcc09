"""How well each item's scores follow its curve."""

import numpy as np
import pandas as pd
import pymc as pm
from scipy.special import chdtrc, ndtri

from ...backend.threads import one_blas_thread
from ...data import checked_keywords
from ...data.names import whole_number
from ...models.record import count_draws, pick, spaced, with_model
from ..persons.answers import Answers, ByGroup, Scoring, prepare
from ..persons.patterns import compact, score_moments
from ..persons.score_posteriors import ScorePosteriors, score_posteriors
from ..persons.wle import weighted_likelihood
from ..scales import each_scale
from ..summaries import DEFAULT_PROB, interval_ends
from .adaptive_fit import follows_the_answers, multiplier_fit
from .bank import ItemBank, ItemSource, fitted_bank
from .engaged import engaged_answers
from .score_groups import score_group_fit

# Far from an item its variance underflows, and so do the residuals that are divided by it.
_LEAST_VARIANCE = 1e-100
# Misfit below this root mean square share of the highest score changes no decision.
_NEGLIGIBLE_RMSD = 0.02


@checked_keywords
@each_scale
@one_blas_thread()
def item_fit(
    source: ItemSource,
    data: Answers = None,
    *,
    ability_mean: ByGroup = None,
    ability_sd: ByGroup = None,
    covariates: pd.DataFrame | None = None,
    model: pm.Model | None = None,
) -> pd.DataFrame:
    """How well each item fits: infit and outfit, and S-X2 by score group.

    With E and V the mean and variance of the score at an ability, over the persons who answered::

        infit  = sum of <(score - E)^2> / sum of <V>
        outfit = mean of <(score - E)^2 / V>

    Both are 1 for an item that fits. Above 1 its scores are noisier than its curve, and below 1 steeper;
    0.7 to 1.3 is a common tolerance. Outfit reacts to a few surprises far from the item. An item with a free
    discrimination has absorbed most of what infit measures, so read S-X2 there: it sets the item's scores
    against the model's in each group of persons with one sum score, and sees a curve of the wrong shape.

    Parameters
    ----------
    source : fit, item table or its path
        A fit's parameters are taken at their posterior means. Times serve only to leave out rapid guesses
        and time-outs, where the model has those.
    data, ability_mean, ability_sd, covariates, model
        As in `person_scores`.

    Returns
    -------
    DataFrame
        Indexed by item, with ``n_answered`` and:

        - ``infit``, ``outfit``: < > is the *posterior expectation* over each person's ability (and general
          factor), as in TAM's ``msq.itemfit``.
        - ``infit_at_wle``, ``outfit_at_wle``: < > is the value *at the WLE*, extreme scores included. In a
          short test these lie below 1, because the WLE was fitted to the same scores.
        - ``infit_t``, ``outfit_t``, ``infit_at_wle_t``, ``outfit_at_wle_t``: the Wilson-Hilferty standardised
          values, roughly N(0, 1). In a large sample they pass 2 for misfit too small to matter.
        - ``chi2``, ``df``, ``p_value``, ``rmsea``: S-X2, as in mirt's ``itemfit``. A person with missing
          answers is judged given the sum of their own answers, in the group of their expected full score.
        - ``test``: "S-X2", or "LM" if the items that persons got depend on how they did, as in an adaptive
          test. S-X2 fails there, and ``chi2`` is a Lagrange multiplier test for a cubic in the logits.
        - ``rmsd``: the size of the misfit, as the root mean square gap between the observed and
          expected mean scores beyond chance, in shares of the highest score.
        - ``flag``: the p-value is below 0.05, as it is for one sound item in 20, and ``rmsd`` is above 0.02.

    Examples
    --------
    >>> items = pd.DataFrame({"item": ["a", "b"], "model": "rasch", "difficulty": 0.0})
    >>> item_fit(items, pd.DataFrame({"a": [1, 0], "b": [0, 1]}))["outfit_at_wle"].round(3).tolist()
    [1.0, 1.0]
    """
    scoring = engaged_answers(prepare(with_model(source, model), data, ability_mean, ability_sd, covariates))
    columns = scoring.model.columns
    estimated = _n_parameters(scoring) if data is None else np.zeros(len(columns.items), int)
    table = mean_squares(residual_sums(scoring), columns.item).join(
        _shape_fit(scoring, columns.item, estimated)
    )
    return table.set_axis(pd.Index(columns.items, name="item"))


def items_at_mean(scoring: Scoring) -> ItemBank:
    """The items, where `scoring.bank` has the columns: with raters, as an average rater scores them."""
    return fitted_bank(scoring.model, pick(scoring.parameters, None))


def some_draws(scoring: Scoring) -> ItemBank:
    """The items at a few draws, which show what was estimated and what was fixed."""
    return fitted_bank(scoring.model, pick(scoring.draws, spaced(count_draws(scoring.draws), 20)))


def _shape_fit(scoring: Scoring, owners: np.ndarray, n_parameters: np.ndarray) -> pd.DataFrame:
    name, test = ("LM", multiplier_fit) if follows_the_answers(scoring) else ("S-X2", score_group_fit)
    statistic, df, n, rmsd = test(scoring, owners, n_parameters).to_numpy().T
    p_value = chdtrc(df, statistic)
    return pd.DataFrame(
        {
            "test": name,
            "chi2": statistic,
            "df": df,
            "p_value": p_value,
            "rmsea": np.sqrt(np.maximum(statistic - df, 0) / (df * (n - 1))),
            "rmsd": rmsd,
            "flag": (p_value < 0.05) & (rmsd > _NEGLIGIBLE_RMSD),
        }
    )


def _n_parameters(scoring: Scoring) -> np.ndarray:
    """How many parameters of each item were estimated."""
    bank = some_draws(scoring)
    steps = np.where(np.array(bank.models) == "rsm", 1, bank.n_categories - 1)
    located = np.ptp(bank.item_means(bank.difficulty), axis=0) > 0
    return located * steps + sum(
        np.ptp(values, axis=0) > 0 for values in (bank.discrimination, *bank.others.values())
    )


def residual_sums(scoring: Scoring) -> np.ndarray:
    """What the mean squares need, of shape (2, columns, 6): over the posterior, and at the WLE."""
    expected, plugged = np.zeros((2, len(scoring.bank.items), 6))
    for block in score_posteriors(scoring):
        by_item = np.split(block.counts(), block.grid.starts[1:-1])
        for item, counts in enumerate(by_item):
            expected[item] += _sums(np.arange(len(counts))[:, None], counts, *block.grid.moments[:, item])
    wle, _ = weighted_likelihood(scoring)
    for item, scores in enumerate(scoring.data.scores.T):
        answered = (scores >= 0) & ~np.isnan(wle)
        moments = score_moments(scoring.bank.probabilities(item, wle[answered])[0])
        plugged[item] = _sums(scores[None, answered], np.ones((1, answered.sum())), *moments)
    return np.stack([expected, plugged])


def mean_squares(sums: np.ndarray, owners: np.ndarray) -> pd.DataFrame:
    """Infit and outfit of sets of columns, such as those of an item or a rater; `owners` numbers the sets."""
    expected, plugged = (owners == np.arange(owners.max() + 1)[:, None]) @ sums
    columns = {"n_answered": np.rint(expected[:, 4]).astype(int)}
    return pd.DataFrame(columns | _mean_squares(expected, "") | _mean_squares(plugged, "_at_wle"))


def _sums(
    scores: np.ndarray, counts: np.ndarray, mean: np.ndarray, variance: np.ndarray, fourth: np.ndarray
) -> np.ndarray:
    """What the mean squares and their variances need, from counts of shape (scores, abilities)."""
    squares, mass = (counts * (scores - mean) ** 2).sum(0), counts.sum(0)
    variance = np.maximum(variance, _LEAST_VARIANCE)
    noise = fourth - variance**2
    weighted = [squares.sum(), mass @ variance, mass @ noise]
    return np.array([*weighted, squares @ (1 / variance), mass.sum(), mass @ (noise / variance**2)])


def _mean_squares(sums: np.ndarray, suffix: str) -> dict[str, np.ndarray]:
    values, standardised = {}, {}
    for name, (squares, total, noise) in zip(("infit", "outfit"), np.split(sums.T, 2), strict=True):
        total = np.where(total > 0, total, np.nan)
        value = squares / total
        sd = np.sqrt(np.where(noise > 1e-12 * total, noise, np.nan)) / total
        values[name + suffix] = value
        standardised[f"{name}{suffix}_t"] = (np.cbrt(value) - 1) * 3 / sd + sd / 3
    return values | standardised


@checked_keywords
@each_scale
@one_blas_thread()
def observed_means(
    source: ItemSource,
    data: Answers = None,
    *,
    bins: int = 10,
    prob: float = DEFAULT_PROB,
    ability_mean: ByGroup = None,
    ability_sd: ByGroup = None,
    covariates: pd.DataFrame | None = None,
    model: pm.Model | None = None,
) -> pd.DataFrame:
    """Each item's mean score in bins of ability, to plot against its expected-score curve.

    Bins of point estimates would bend the means away from a true curve. Here each person counts in a bin by
    the posterior probability of being in it, and the bin stands at the ability where the curve has its mean
    over the bin. So an item that fits lies on its curve, up to sampling error. In Bi-HM the general
    factor's part is taken out of the scores, since the curve is that at general factor 0, and so is a
    rater's severity.

    Parameters
    ----------
    source, data, ability_mean, ability_sd, covariates, model
        As in `item_fit`.
    bins : int
        The number of bins, which hold about equal shares of all persons.
    prob : float
        The probability of the intervals.

    Returns
    -------
    DataFrame
        A row per ``item`` and ``bin`` that holds at least one of its persons: their number ``n``,
        ``ability``, the curve's value ``expected``, and ``observed`` with ``observed_se``, ``observed_lower``
        and ``observed_upper``. The error is that of an item that fits; neighbouring bins share persons.
    """
    whole_number("bins", bins, 1)
    width = ndtri(interval_ends(prob)[1])
    scoring = engaged_answers(prepare(with_model(source, model), data, ability_mean, ability_sd, covariates))
    bank, (edges, span) = items_at_mean(scoring), _bin_edges(scoring, bins)
    sums = np.zeros((5, len(bank.items), bins))
    for block in score_posteriors(scoring):
        np.add.at(
            sums.swapaxes(0, 1), scoring.model.columns.item, _bin_sums(block, bank, edges).swapaxes(0, 1)
        )
    item, place = np.nonzero(sums[0] >= 1)
    n = sums[0, item, place]
    (residual, expected, variance, overlap) = sums[1:, item, place] / sums[0, item, place]
    ability, points = np.empty(len(n)), np.linspace(span[0], span[1], 2001)
    for j in np.unique(item):
        ability[item == j] = np.interp(expected[item == j], bank.expected_score(j, points)[0], points)
    top = bank.n_categories[item] - 1
    error = np.sqrt(variance * overlap / n)
    observed = np.clip(expected + residual, 0, top)
    return pd.DataFrame(
        {
            "item": np.array(bank.items)[item],
            "bin": place + 1,
            "n": n,
            # Where a curve is flat to rounding, any ability of the bin will do.
            "ability": np.clip(
                ability, edges[place] - np.ptp(span) / 20, edges[place + 1] + np.ptp(span) / 20
            ),
            "expected": expected,
            "observed": observed,
            "observed_se": error,
            "observed_lower": np.maximum(observed - width * error, 0),
            "observed_upper": np.minimum(observed + width * error, top),
        }
    )


def _bin_edges(scoring: Scoring, bins: int) -> tuple[np.ndarray, np.ndarray]:
    """Quantiles of a normal with the mean and variance of the persons' abilities, and a range beyond them."""
    means, variances = np.concatenate(
        [block.mean_and_variance() for block in score_posteriors(scoring)], axis=1
    )
    sd = np.sqrt(means.var() + variances.mean())
    return means.mean() + sd * ndtri(np.linspace(0, 1, bins + 1)), means.mean() + sd * np.array([-6, 6])


def _bin_sums(block: ScorePosteriors, items: ItemBank, edges: np.ndarray) -> np.ndarray:
    """By column and bin: the persons, and the sums of residual, curve, variance and squared membership."""
    grid, bank = block.grid, block.scoring.bank
    # A node stands for a cell, which an edge may cut.
    membership = np.diff(np.clip((edges - grid.ability[:, None]) / grid.spacing + 0.5, 0, 1))
    counts, (mean, variance, _) = block.counts(), grid.moments
    scores = np.concatenate([np.arange(size) for size in bank.n_categories])[:, None]
    mass, total = (np.add.reduceat(values, grid.starts[:-1]) for values in (counts, counts * scores))
    curves = np.concatenate(
        [items.expected_score(item, grid.ability) for item in block.scoring.model.columns.item]
    )
    sums = np.stack([mass, total - mass * mean, mass * curves, mass * variance]) @ membership
    overlap = compact(block.scoring.data.scores >= 0).T @ ((block.weights @ membership) ** 2)[block.rows]
    return np.concatenate([sums, overlap[None]])
