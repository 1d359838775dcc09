"""How severe raters are, and how consistent."""

import numpy as np
import pandas as pd
import xarray as xr

from ...data import checked_keywords
from ...models.builders import item_model_of
from ...models.record import item_model_draws, read_record
from ..persons.answers import prepare
from ..scales import scale_fits
from ..summaries import DEFAULT_PROB, interval_ends, summarise
from .item_fit import mean_squares, residual_sums


@checked_keywords
def rater_table(fit: xr.DataTree, prob: float = DEFAULT_PROB) -> pd.DataFrame:
    """Each rater's severity and fit.

    Parameters
    ----------
    fit
        Of data that were read with ``rater=``.
    prob : float
        The probability of the equal-tailed intervals.

    Returns
    -------
    DataFrame
        A row per ``rater``.

        - ``n``, ``n_persons``: the scores that the rater gave, and the persons who got them.
        - ``mean_score``: their mean, counted from 0. It depends on whom the rater met; severity does not.
        - ``severity``, with _sd, _lower and _upper: what the rater adds to every difficulty, in units of
          ability. The severities sum to 0, and a positive one gives lower scores.
        - ``infit``, ``outfit``, ``infit_t``, ``outfit_t``: as in `item_fit`, over the rater's scores. Above 1
          the rater is erratic, and below 1 keeps to the middle or gives all criteria one score.
    """
    interval_ends(prob)
    if not isinstance(fit, xr.DataTree):
        raise TypeError(f"Expected the fit of a test model, not {type(fit).__name__}.")
    data = read_record(fit).data
    if not (raters := item_model_of(fit).columns.raters):
        raise ValueError("This fit has no raters. Read the data with rater=, and fit again.")
    by_rater = [data.scores[:, data.rater_of_column == rater] for rater in range(len(raters))]
    scorings = [prepare(part) for part in scale_fits(fit).values()]
    owners = [
        raters.index(scoring.model.columns.raters[rater])
        for scoring in scorings
        for rater in np.asarray(scoring.model.columns.rater)
    ]
    squares = mean_squares(np.concatenate(list(map(residual_sums, scorings)), axis=1), np.array(owners))
    table = {
        "rater": raters,
        "n": squares["n_answered"],
        "n_persons": [(given >= 0).any(1).sum() for given in by_rater],
        "mean_score": [np.maximum(given, 0).sum() for given in by_rater] / squares["n_answered"],
    }
    table |= summarise("severity", item_model_draws(fit)["severity"], prob)
    return pd.DataFrame(table).join(squares[["infit", "outfit", "infit_t", "outfit_t"]])
