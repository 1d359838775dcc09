"""Dependence between pairs of items that ability does not explain."""

import itertools
from collections import defaultdict

import numpy as np
import pandas as pd
import pymc as pm
from scipy import sparse
from scipy.special import ndtr

from ...backend.threads import one_blas_thread
from ...data import checked_keywords
from ...data.limits import check_size
from ...data.names import check_share
from ...models.record import with_model
from ..persons.answers import Answers, ByGroup, prepare
from ..persons.patterns import compact
from ..persons.score_posteriors import ScorePosteriors, score_posteriors
from ..scales import each_scale
from .bank import ItemSource
from .engaged import engaged_answers
from .posterior_covariance import covariance_factors

MAX_COLUMNS = 5000

type Matrix = np.ndarray | sparse.csr_array


@checked_keywords
@each_scale
@one_blas_thread()
def local_dependence(
    source: ItemSource,
    data: Answers = None,
    *,
    alpha: float = 0.05,
    ability_mean: ByGroup = None,
    ability_sd: ByGroup = None,
    covariates: pd.DataFrame | None = None,
    model: pm.Model | None = None,
) -> pd.DataFrame:
    """Yen's Q3 for each pair of items, and a test of whether the pair shares more than ability.

    ::

        q3 = correlation of score - E(EAP) between the two items, over the persons who answered both
        q3_adjusted = q3 - mean of q3 over all pairs, weighted by their persons

    Q3 is negative without any dependence, most of all between the steepest items, so no one cut-off has a
    known false-alarm rate. The test uses each person's posterior expectation of the product of the two
    residuals, whose mean is exactly 0 in a model that holds. Two items that are steeper than their curves
    raise it too, so a flag also needs the residuals themselves to go together. Read ``flag`` for whether
    there is dependence and ``q3_adjusted`` for its size, where 0.2 is commonly taken to matter.

    With raters, a pair is two scores that one rater gave one person, so a halo shows as dependence. With
    several scales, the pairs are those within a ``scale``.

    Parameters
    ----------
    source, data, ability_mean, ability_sd, covariates, model
        As in `item_fit`.
    alpha : float
        The chance of flagging any pair of a test that has no dependence.

    Returns
    -------
    DataFrame
        A row per pair that someone answered, in the order of the items: ``item_1``, ``item_2``, ``n``,
        ``q3``, ``q3_adjusted``, the test's ``z``, its one-sided ``p_value`` for positive dependence, and
        ``flag``: significant after Holm's correction for the number of pairs, with both Q3s above 0.
        Fewer than three persons give NaN.
    """
    check_share("alpha", alpha, 0.05)
    scoring = engaged_answers(prepare(with_model(source, model), data, ability_mean, ability_sd, covariates))
    columns, size = scoring.model.columns, len(scoring.bank.items)
    items = np.array(columns.items)
    check_size("items for a table of all pairs", size, MAX_COLUMNS)
    sums: dict[str, np.ndarray] = defaultdict(lambda: np.zeros((size, size)))
    for block in score_posteriors(scoring):
        _add_pairs(block, sums)
    if columns.rater is not None:
        members, same_rater = (
            1.0 * (columns.item[:, None] == np.arange(len(items))),
            columns.rater[:, None] == columns.rater,
        )
        sums = {name: members.T @ (values * same_rater) @ members for name, values in sums.items()}
    pairs = np.nonzero(np.triu(sums["n"], 1))
    n, mirrored = sums["n"][pairs], pairs[::-1]
    means = [sums["residual"][side] / n for side in (pairs, mirrored)]
    first, second = (
        sums["square"][side] / n - mean**2 for side, mean in zip((pairs, mirrored), means, strict=True)
    )
    known = (n > 2) & (np.minimum(first, second) > 1e-14)
    q3 = (sums["product"][pairs] / n - means[0] * means[1]) / np.sqrt(np.where(known, first * second, np.nan))
    # Either variance alone is too small in some samples: the model's when a rare pair of surprises
    # occurred, and the sample's when none did.
    variance = np.maximum(sums["sample_variance"], sums["model_variance"])[pairs]
    z = sums["evidence"][pairs] / np.sqrt(np.where((n > 2) & (variance > 0), variance, np.nan))
    adjusted = q3 - (np.average(q3[known], weights=n[known]) if known.any() else np.nan)
    return pd.DataFrame(
        {
            "item_1": items[pairs[0]],
            "item_2": items[pairs[1]],
            "n": n.round().astype(int),
            "q3": q3,
            "q3_adjusted": adjusted,
            "z": z,
            "p_value": ndtr(-z),
            "flag": _holm(ndtr(-z), alpha) & (q3 > 0) & (adjusted > 0),
        }
    )


def _holm(p_values: np.ndarray, alpha: float) -> np.ndarray:
    order = np.argsort(p_values)[: np.isfinite(p_values).sum()]
    flags = np.zeros(len(p_values), bool)
    flags[order] = np.logical_and.accumulate(p_values[order] * np.arange(len(order), 0, -1) <= alpha)
    return flags


def _add_pairs(block: ScorePosteriors, sums: dict[str, np.ndarray]) -> None:
    """Add a block's persons to the sums over those who answered both items of a pair."""
    scoring, grid, weights, rows = block.scoring, block.grid, block.weights, block.rows
    scores, (mean, variance, _) = scoring.data.scores, grid.moments
    answered = compact(scores >= 0)

    def masked(values: np.ndarray) -> Matrix:
        return sparse.csr_array(answered * values) if sparse.issparse(answered) else answered * values

    def add(name: str, left: Matrix, right: Matrix, times: int = 1) -> None:
        product = left.T @ right
        sums[name] += times * (product if isinstance(product, np.ndarray) else product.toarray())

    ability, general = weights @ grid.ability, weights @ grid.general
    at_eap = [
        scoring.bank.expected_score(j, ability + w * general)[0] for j, w in enumerate(scoring.general_weight)
    ]
    residual = masked(scores - np.transpose(at_eap)[rows])
    add("n", answered, answered)
    add("residual", residual, answered)
    add("square", residual * residual, answered)
    add("product", residual, residual)

    # A person's expected product of two residuals is the sum, over these parts, of the two items' product.
    swings = covariance_factors(grid, weights, mean)
    parts = [masked(scores - (weights @ mean.T)[rows]), *(masked(swing[rows]) for swing in swings)]
    for part in parts:
        add("evidence", part, part)
    for left, right in itertools.combinations_with_replacement(parts, 2):
        both = left * right
        add("sample_variance", both, both, 1 if left is right else 2)
    left_over = masked(np.maximum(weights @ variance.T - (swings**2).sum(0), 0)[rows])
    add("model_variance", left_over, left_over)
