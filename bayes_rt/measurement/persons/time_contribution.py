"""What response times add to the measurement of ability."""

from dataclasses import replace

import numpy as np
import pandas as pd
import xarray as xr

from ...data import checked_keywords
from ...models.record import count_draws, read_record
from ..items.bank import check_max_draws
from .answers import Answers, Scoring, prepare
from .mixing import enough_draws, mix
from .scores import person_index
from .time_residuals import visible_scores

# The two posteriors share their draws, so their difference needs fewer than either.
_DRAWS = 100


@checked_keywords
def time_contribution(
    fit: xr.DataTree, new_data: Answers = None, *, covariates: object = None, max_draws: int | None = None
) -> pd.DataFrame:
    """How much the times add to the precision of each person's ability, and how far they move it.

    Each person is scored twice under the same fit: with the times, and as if none had been recorded. A
    score that a time-out hides then counts as missing at random, so with many time-outs the SD without times
    is somewhat too small, and so is the gain. For `bihm` the ability is ``overall_ability``.

    Parameters
    ----------
    fit
        A fit of `hm` or `bihm`.
    new_data, covariates
        As in `person_scores`.
    max_draws : int, optional
        The number of draws to mix over; by default at most 100.

    Returns
    -------
    DataFrame
        Indexed by person, in input order.

        - ``ability``, ``ability_sd``, ``ability_without_times``, ``ability_without_times_sd``.
        - ``shift``: the first mean less the second. ``shift_in_sds`` divides it by the SD without times.
        - ``precision_gain``: the ratio of the two precisions, less 1. At 0.2 the times do for this person
          what 20% more information would.

        ``attrs["summary"]`` holds, over the persons with answers, the ``reliability`` with and without times,
        the ``precision_gain`` of their mean variance, and the ``rms_shift`` and ``largest_shift``.

    Examples
    --------
    >>> import bayes_rt as brt
    >>> model = brt.hm(brt.persons_by_items(persons=100, items=5, time_unit="s"))
    >>> frame = brt.simulate(model, {"ability_speed_corr": 0.8}, random_seed=1)
    >>> data = brt.Responses.from_wide(frame, scores="item?", times="item?_time", time_unit="s")
    >>> fit = brt.sample(brt.hm(data), random_seed=1, progress=False)
    >>> time_contribution(fit).attrs["summary"]["precision_gain"] > 0
    True
    """
    check_max_draws(max_draws)
    scoring = prepare(fit, new_data, covariates=covariates)
    if scoring.model.times is None:
        raise ValueError("time_contribution needs the fit of a model with times: hm or bihm.")
    data = scoring.data
    size = min(max_draws or min(enough_draws(read_record(fit).data), _DRAWS), count_draws(scoring.draws))
    untimed = data.with_outcomes(visible_scores(scoring), np.full(data.scores.shape, np.nan))
    (mean, variance), (plain, plain_variance) = (
        _ability(replace(scoring, data=answers), size) for answers in (data, untimed)
    )
    columns = {
        "ability": mean,
        "ability_sd": np.sqrt(variance),
        "ability_without_times": plain,
        "ability_without_times_sd": np.sqrt(plain_variance),
        "shift": mean - plain,
        "shift_in_sds": (mean - plain) / np.sqrt(plain_variance),
        "precision_gain": plain_variance / variance - 1,
    }
    table = pd.DataFrame(columns, person_index(data))
    table.attrs["summary"] = contribution_summary(table[(data.scores >= 0).any(1)])
    return table


def _ability(scoring: Scoring, size: int) -> tuple[np.ndarray, np.ndarray]:
    mixture = mix(scoring, size)
    moments = mixture.moments["overall_ability" if scoring.has_general else "ability"][mixture.row_of_person]
    return moments[:, 0], moments[:, 1] - moments[:, 0] ** 2


def contribution_summary(table: pd.DataFrame) -> dict[str, float]:
    """Over the rows of a result of `time_contribution`."""
    summary, errors = {}, {}
    for ending in ("", "_without_times"):
        spread, errors[ending] = (
            table[f"ability{ending}"].var(ddof=0),
            (table[f"ability{ending}_sd"] ** 2).mean(),
        )
        summary[f"reliability{ending}"] = spread / (spread + errors[ending])
    summary["precision_gain"] = errors["_without_times"] / errors[""] - 1
    summary |= {"rms_shift": (table["shift"] ** 2).mean() ** 0.5, "largest_shift": table["shift"].abs().max()}
    return {name: float(value) for name, value in summary.items()}
