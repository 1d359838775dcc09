"""How well each item's times follow the model."""

import numpy as np
import pandas as pd
import xarray as xr
from scipy.special import log_ndtr, ndtr, ndtri, ndtri_exp

from ...data import checked_keywords
from ...data.names import whole_number
from ...engines.persons.integrator import Integrator
from ...models.record import count_draws, each_draw, pick, spaced
from ...parts.tests.composition import Parameters
from ..persons.answers import Answers, Scoring, prepare
from ..persons.time_residuals import normal_scores, score_probabilities, visible_scores

# What each statistic is called, and what its misfit says.
_FINDINGS = {
    "mean": "location",
    "variance": "spread",
    "skewness": "skew",
    "kurtosis": "tails",
    "score_corr": "depends on the score",
    "ability_corr": "depends on ability",
    "speed_corr": "loading on speed",
    "time_out_excess": "time-outs",
}
# The chance that any item of a test that fits is flagged is at most this.
_FALSE_FLAGS = 0.05
_RESOLUTION = 2.0


@checked_keywords
def time_fit(
    fit: xr.DataTree,
    data: Answers = None,
    *,
    covariates: object = None,
    max_draws: int = 30,
    random_seed: int | np.random.Generator | None = 0,
) -> pd.DataFrame:
    """Fit statistics of each item's times.

    A residual is the standard normal value with the rank that a time has under the model, given its score,
    a joint draw of the parameters and the person, and that it came before the limit. Where the model holds,
    residuals are independent of each other and of all that. Each statistic is a mean over the draws, and 0
    for an item that fits.

    Parameters
    ----------
    fit
        A fit of `hm` or `bihm`.
    data, covariates
        Other persons, as in `person_scores`. New persons, like fixed items, show drift in ``mean``.
    max_draws : int
        The number of draws.
    random_seed
        For the draws of the persons.

    Returns
    -------
    DataFrame
        Indexed by item, with ``n_times`` before the limit and ``n_time_outs``.

        - ``mean``, ``variance`` (less 1), ``skewness``, ``kurtosis`` (less 3): of the residuals, as the means
          of their first four Hermite polynomials. The last two call for ``skewed_times=True``, or, if the
          skew is negative, ``rapid_guessing=True``.
        - ``score_corr``: their correlation with the score's residual, which calls for ``times="by_score"``.
        - ``ability_corr``, ``speed_corr``: that with the part of each factor that the other does not predict.
          They call for `bihm` and for ``speed_loadings=True``.
        - ``time_out_excess``: the share of time-outs less the expected one.
        - Each has a ``_z``, its ratio to the standard error of one draw. These vary less than N(0, 1) for an
          item that fits, since the parameters were fitted to the same times.
        - ``flag``: what misfits, at a Bonferroni level of 5% for the whole table.

    Examples
    --------
    >>> import bayes_rt as brt
    >>> model = brt.hm(brt.persons_by_items(persons=100, items=5, time_unit="s"))
    >>> frame = brt.simulate(model, {"ability_speed_corr": 0.8}, random_seed=1)
    >>> data = brt.Responses.from_wide(frame, scores="item?", times="item?_time", time_unit="s")
    >>> time_fit(brt.sample(brt.hm(data), random_seed=1, progress=False))["flag"].tolist()
    ['', '', '', '', '']
    """
    whole_number("max_draws", max_draws, 1)
    scoring = prepare(fit, data, covariates=covariates)
    if scoring.model.times is None or scoring.data.times is None:
        raise ValueError("time_fit needs the fit of a model with times, hm or bihm, and persons with times.")
    rng, sums = np.random.default_rng(random_seed), np.zeros((len(_FINDINGS), 3, len(scoring.data.items)))
    draws = pick(scoring.draws, spaced(count_draws(scoring.draws), max_draws))
    for block in scoring.blocks(20 * len(scoring.data.items)):
        integrator = Integrator(block.model, block.model.observed(block.data), merge=False)
        for p in each_draw(draws):
            drawn = integrator(p, rng, _RESOLUTION).draws
            sums += _sums(
                block, p, {name: values[integrator.row_of_person] for name, values in drawn.items()}
            )
    total, variance, scale = sums.transpose(1, 0, 2) / count_draws(draws)
    n_time_outs = (scoring.data.times >= scoring.data.time_limits).sum(0)
    n_times = (scoring.data.times > 0).sum(0) - n_time_outs
    columns = {"n_times": n_times, "n_time_outs": n_time_outs}
    with np.errstate(divide="ignore", invalid="ignore"):
        z = total / np.sqrt(variance)
        for n, name in enumerate(_FINDINGS):
            size = np.sqrt(variance[n] * scale[n]) if name.endswith("_corr") else scale[n]
            columns |= {name: total[n] / size, f"{name}_z": z[n]}
    flagged = np.abs(z) > -ndtri(_FALSE_FLAGS / (2 * z.size))
    columns["flag"] = np.array(["; ".join(np.array([*_FINDINGS.values()])[row]) for row in flagged.T], object)
    return pd.DataFrame(columns, pd.Index(scoring.data.items, name="item"))


def _sums(scoring: Scoring, p: Parameters, persons: Parameters) -> np.ndarray:
    """By statistic: the sum of its terms, their variance, and their number, for each item."""
    data, scores = scoring.data, visible_scores(scoring)
    assert data.times is not None
    seen, timed = data.times < data.time_limits, data.times > 0
    z, chance = normal_scores(scoring, p, persons, scores, data.times), np.zeros(seen.shape)
    if np.isfinite(data.time_limits).any():
        limit = normal_scores(scoring, p, persons, scores, data.time_limits)
        z = ndtri_exp(np.minimum(log_ndtr(z) - log_ndtr(limit), -1e-12))
        chance = timed * ndtr(-normal_scores(scoring, p, persons, np.full_like(scores, -1), data.time_limits))
    z, count = np.where(seen, z, 0), seen.sum(0)
    powers = {1: z, 2: z * z - 1, 6: z * (z * z - 3), 24: z * z * (z * z - 6) + 3}
    rows: list[tuple[np.ndarray, ...]] = [
        ((seen * terms).sum(0), variance * count, count) for variance, terms in powers.items()
    ]

    chances = score_probabilities(scoring, p, persons)
    surprise = np.where(scores >= 0, scores - np.tensordot(np.arange(len(chances)), chances, 1), 0)
    ability, speed = (
        persons[name] - persons[name].mean()
        for name in ("overall_ability" if scoring.has_general else "ability", "speed")
    )
    for other in (surprise, _apart_from(ability, speed)[:, None], _apart_from(speed, ability)[:, None]):
        rows.append(((z * other).sum(0), (seen * other**2).sum(0), count))
    # The 1 keeps a single time-out on an item that should have none from counting as a large departure.
    rows.append((((timed & ~seen) - chance).sum(0), 1 + (chance * (1 - chance)).sum(0), timed.sum(0)))
    return np.array(rows)


def _apart_from(values: np.ndarray, other: np.ndarray) -> np.ndarray:
    return values - other * (values @ other) / max(other @ other, 1e-300)
