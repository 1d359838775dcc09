"""Item fit where a person's answers decide which items they get, as in adaptive and multistage tests.

There the set of items gives the answers away, so a statistic that conditions on it, like S-X2, flags sound
items. A Lagrange multiplier test uses the likelihood alone, and such a design leaves that as it is. This one
asks whether an item's residuals follow a cubic in ability.
"""

import numpy as np
import pandas as pd
from scipy.special import chdtri

from ..persons.answers import Scoring
from ..persons.patterns import compact
from ..persons.score_posteriors import score_posteriors

_POWERS = 4
_FEWEST_PERSONS = 30
# The chance of taking a design that ignores the answers for one that does not.
_FALSE_ALARM = 0.001


def follows_the_answers(scoring: Scoring) -> bool:
    """Whether those who got an item did better or worse than their priors expect, unlike the others."""
    answered = scoring.data.scores >= 0
    seen = answered.any(1)
    takers, n = answered.sum(0), seen.sum()
    if not (varies := (takers > 0) & (takers < n)).any():
        return False
    means = np.concatenate([block.mean_and_variance()[0] for block in score_posteriors(scoring)])
    surprise = means - scoring.prior_mean
    surprise = seen * (surprise - surprise[seen].mean())
    share = takers / n
    sums, squares = (np.einsum("ij,i->j", answered, values) for values in (surprise, surprise**2))
    variance = np.maximum(
        squares * (1 - 2 * share) + share**2 * (surprise @ surprise),
        share * (1 - share) * (surprise @ surprise),
    )
    return bool((sums**2 > chdtri(1, _FALSE_ALARM / varies.sum()) * variance)[varies].any())


def multiplier_fit(scoring: Scoring, owners: np.ndarray, n_parameters: np.ndarray) -> pd.DataFrame:
    """A row per item: the statistic, its degrees of freedom, the persons and the root mean square gap.

    The arguments are those of `score_group_fit`.
    """
    members = compact(owners[:, None] == np.arange(len(n_parameters)))
    gradient, persons = np.zeros((len(n_parameters), _POWERS)), np.zeros(len(n_parameters))
    information, noise = np.zeros((len(n_parameters), _POWERS, _POWERS)), np.zeros(len(n_parameters))
    for block in score_posteriors(scoring):
        grid, scores = block.grid, block.scoring.data.scores
        mean, variance, _ = grid.moments
        # Bounded, so that a few persons far out cannot decide the test.
        standard = np.tanh((grid.ability - scoring.prior_mean.mean()) / (2 * scoring.prior_sd.max()))
        basis = standard ** np.arange(_POWERS)[:, None]
        counts, values = (
            block.counts(),
            np.concatenate([np.arange(size) for size in scoring.bank.n_categories]),
        )
        mass, total = (np.add.reduceat(part, grid.starts[:-1]) for part in (counts, counts * values[:, None]))
        gradient += members.T @ (total - mass * mean) @ basis.T
        # An answer tells of a change as far as it moves the person's expected score, against the score's
        # variance. The observed products of residuals would be too small whenever no rare answer occurred.
        moves = np.stack([(block.weights * power) @ variance.T for power in basis])
        spread = block.weights @ (variance + mean**2).T - (block.weights @ mean.T) ** 2
        takers = np.zeros(spread.shape)
        np.add.at(takers, block.rows, scores >= 0)
        by_column = np.einsum("aij,bij->abj", moves * takers / np.maximum(spread, 1e-12), moves)
        information += (members.T @ by_column.reshape(_POWERS**2, -1).T).reshape(information.shape)
        persons += mass.sum(1) @ members
        noise += (mass * variance).sum(1) / (scoring.bank.n_categories - 1) ** 2 @ members
    statistic = np.einsum("ja,jab,jb->j", gradient, np.linalg.pinv(information, hermitian=True), gradient)
    df = _POWERS - np.minimum(n_parameters, 2)
    # Beyond its degrees of freedom, the statistic sums the persons' squared gaps over their scores' variance.
    rmsd = np.sqrt(np.maximum(statistic - df, 0) * noise) / np.maximum(persons, 1)
    table = {"statistic": statistic, "df": df, "n": persons, "rmsd": rmsd}
    return pd.DataFrame(table).where(pd.Series(persons >= _FEWEST_PERSONS))
