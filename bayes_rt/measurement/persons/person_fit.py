"""How well each person's scores and times follow the model."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
import pymc as pm
from scipy import special
from scipy.special import ndtr

from ...data import checked_keywords
from ...models.record import with_model
from ..items.bank import ItemSource
from .answers import Answers, ByGroup, Scoring, prepare
from .scores import person_index
from .time_residuals import time_residuals, upper_tail_moments
from .wle import weighted_likelihood

_PERSONS_AT_ONCE = 20_000


@checked_keywords
def person_fit(
    source: ItemSource,
    data: Answers = None,
    *,
    ability_mean: ByGroup = None,
    ability_sd: ByGroup = None,
    covariates: Any = None,
    model: pm.Model | None = None,
) -> pd.DataFrame:
    """Whether each person's pattern of scores, and of times, is one that the model produces.

    Neither statistic reacts to being able or fast, only to being uneven. A small p-value is a reason to
    look at the answers: 5% of persons who follow the model have one below 0.05.

    Parameters
    ----------
    source : fit, item table or its path
        A fit's parameters are taken at their posterior means.
    data, ability_mean, ability_sd, covariates, model
        As in `person_scores`.

    Returns
    -------
    DataFrame
        Indexed by person, in input order, with NaN where there are too few answers or times to tell.

        - ``n_answered``, ``lz``: Snijders' lz*, the standardised log likelihood of the scores, corrected for
          the estimation of ability (the WLE; in Bi-HM, the means of ability and the general factor). It is
          negative for a person who fails easy items and solves hard ones.
        - ``score_p_value``: the chance of a lower ``lz``, allowing for its skewness.
        - From `hm` and `bihm`: ``n_times``, and ``time_chi2``, the sum of squared standardised residuals of
          log time about the person's own best-fitting speed (and general factor), with ``time_df`` degrees of
          freedom. A censored time counts by its expectation.
        - ``time_p_value``: the chance of a larger ``time_chi2``. One near 1 means times that are too regular.

    Examples
    --------
    >>> items = pd.DataFrame({"item": list("abcd"), "model": "rasch", "difficulty": [-2, -1, 1, 2]})
    >>> answers = pd.DataFrame([[1, 1, 0, 0], [0, 0, 1, 1]], columns=list("abcd"))
    >>> (person_fit(items, answers)["score_p_value"] < 0.01).tolist()
    [False, True]
    """
    scoring = prepare(with_model(source, model), data, ability_mean, ability_sd, covariates)
    timed = scoring.model.times is not None
    if scoring.has_general:
        persons = scoring.factor_means()
        columns = _score_fit(scoring, persons["ability"], persons["general"])
    else:
        wle = np.nan_to_num(weighted_likelihood(scoring)[0])
        columns = _score_fit(scoring, wle, np.zeros(len(wle)))
    table = pd.DataFrame(columns)
    if timed:
        table = table.join(pd.concat(map(_time_fit, scoring.blocks()), ignore_index=True))
    return table.set_axis(person_index(scoring.data))


def _score_terms(
    scoring: Scoring, ability: np.ndarray, general: np.ndarray
) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]]:
    """For each item: who answered, their scores, the probabilities, and three terms with mean 0.

    The terms, of shape (3, categories, persons), are the log probability and its slopes by the two factors.
    """
    for item, weight in enumerate(scoring.general_weight):
        scores = scoring.data.scores[:, item]
        answered = np.flatnonzero(scores >= 0)
        for start in range(0, len(answered), _PERSONS_AT_ONCE):
            who = answered[start : start + _PERSONS_AT_ONCE]
            (p,), (slopes,) = scoring.bank.probabilities_and_slopes(
                item, ability[who] + weight * general[who]
            )
            log_p = np.log(np.maximum(p, 1e-300))
            yield who, scores[who], p, np.stack([log_p - (p * log_p).sum(0), slopes, weight * slopes])


def _score_fit(scoring: Scoring, ability: np.ndarray, general: np.ndarray) -> dict[str, np.ndarray]:
    """Snijders' correction takes from the log likelihood its regression on its own slopes."""
    covariance = np.zeros((len(ability), 3, 3))
    for who, _, p, terms in _score_terms(scoring, ability, general):
        covariance[who] += np.einsum("akn,bkn->nab", terms * p, terms)
    regression = np.linalg.pinv(covariance[:, 1:, 1:], rcond=1e-10, hermitian=True) @ covariance[:, 1:, :1]
    weights = np.column_stack([np.ones(len(ability)), -regression[..., 0]])
    total, variance, third = np.zeros((3, len(ability)))
    for who, scores, p, terms in _score_terms(scoring, ability, general):
        corrected = np.einsum("akn,na->kn", terms, weights[who])
        squares = p * corrected**2
        total[who] += corrected[scores, np.arange(len(who))]
        variance[who] += squares.sum(0)
        third[who] += (squares * corrected).sum(0)
    answered = (scoring.data.scores >= 0).sum(1)
    sd = np.sqrt(np.where((variance > 1e-10) & (answered > 1), variance, np.nan))
    p_value = _skewed_cdf(total / sd, np.nan_to_num(third / sd**3))
    return {"n_answered": answered, "lz": total / sd, "score_p_value": p_value}


def _time_fit(scoring: Scoring) -> pd.DataFrame:
    p = scoring.parameters
    residuals = time_residuals(scoring, scoring.factor_means())
    seen = ~np.isnan(residuals.value)
    value = np.nan_to_num(residuals.value)
    loadings = (
        np.array([p["speed_loading"], *([p["general_time_loading"]] if scoring.has_general else [])])
        / p["time_sd"]
    )
    products = (loadings[:, None] * loadings).reshape(len(loadings) ** 2, -1)
    inverse = np.linalg.pinv(
        (seen @ products.T).reshape(len(seen), len(loadings), -1), rcond=1e-10, hermitian=True
    )
    kept = seen * (1 - inverse.reshape(len(seen), -1) @ products)
    evidence = value @ loadings.T
    chi2 = (value**2 + kept * np.nan_to_num(residuals.variance)).sum(1)
    chi2 -= np.einsum("na,nab,nb->n", evidence, inverse, evidence)
    df = kept.sum(1).round()

    # Expectations in place of censored times vary less than the times would have.
    variance, limited = 2 * df, np.isfinite(residuals.limit)
    limit, hidden = residuals.limit[limited], np.zeros(seen.shape)
    _, second, fourth = upper_tail_moments(limit)
    hidden[limited] = ndtr(-limit) * (fourth - second**2)
    variance = variance - (hidden * kept).sum(1)
    observed = seen & ~(residuals.variance > 0)
    testable = (observed.sum(1) > seen.sum(1) - df) & (variance > 0)
    scale = np.where(testable, variance, np.nan) / (2 * np.maximum(df, 1))
    columns = {
        "n_times": seen.sum(1),
        "time_chi2": np.where(testable, np.maximum(chi2, 0), np.nan),
        "time_df": df.astype(int),
        "time_p_value": special.chdtrc(df / scale, chi2 / scale),
    }
    return pd.DataFrame(columns)


def _skewed_cdf(z: np.ndarray, skew: np.ndarray) -> np.ndarray:
    """Pearson's type III: a gamma variable with mean 0, SD 1 and this skewness."""
    skew = np.copysign(np.maximum(np.abs(skew), 1e-4), skew)
    shape = 4 / skew**2
    below = special.gammainc(shape, np.maximum(shape + 2 * z / skew, 0))
    return np.where(skew > 0, below, special.gammaincc(shape, np.maximum(shape + 2 * z / skew, 0)))
