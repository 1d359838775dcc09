"""What a calibration says about its items: parameters, thresholds and information."""

from collections import defaultdict

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import ArrayLike

from ...data import Responses
from ...data.names import checked_keywords
from ...models.record import Record, item_model_draws, read_record, spaced
from ..linking.constants import ability_grid
from ..summaries import DEFAULT_PROB, interval_ends, summarise
from .bank import ItemBank, ItemSource, item_bank
from .thresholds import step_thresholds

# Thresholds that must be searched for use as many draws as this many probabilities allow, but no fewer than
# `_FEWEST_DRAWS`. That is 4,000 draws of 50 five-category items.
_SEARCH_CELLS = 4_000_000
_FEWEST_DRAWS = 1000


@checked_keywords
def item_table(source: ItemSource, prob: float = DEFAULT_PROB) -> pd.DataFrame:
    """The parameters of each item and step, with their uncertainty.

    Step k leads from score k - 1 to score k. Each parameter has the columns NAME (the posterior mean),
    NAME_sd, NAME_lower and NAME_upper. Those of a whole item are repeated over its steps.

    Parameters
    ----------
    source : fit, item table or its path
        A table's values are returned in the logistic metric (D = 1), with NaN for SDs and intervals.
    prob : float
        The probability of the equal-tailed intervals.

    Returns
    -------
    DataFrame
        It is itself an item table, for scoring, linking or ``fixed_items=``.

        - ``item``, ``step``, ``model``, ``discrimination``; ``guessing`` if the source has it.
        - ``difficulty``: where scores k - 1 and k are equally likely, or in the GRM where P(Y >= k) = 1/2.
        - ``thurstonian_threshold``: where P(Y >= k) = 1/2.
        - ``expected_score_threshold``: where E[Y] = k - 1/2.
        - From `hm` and `bihm`: ``easiness`` (minus discrimination times mean difficulty), ``time_intensity``
          and ``time_sd`` (in log time), ``speed_loading`` where it is free, ``general_score_loading`` and
          ``general_time_loading``. Bi-HM's thresholds are those at general factor 0.
        - ``disordered``: the difficulty lies below that of the step before, and ``p_disordered``, the
          posterior probability of that. Score k - 1 is then nowhere the likeliest, which is no defect.
        - From a fit: ``count``, the persons with score k; ``n_answered``; and ``flag``, any remark from the
          data, such as a step that rests on the prior.

    Notes
    -----
    Difficulties and thresholds divide by the discrimination. Where its interval comes near 0 they have
    heavy tails, and the interval says more than the mean and SD.

    Thresholds without a closed form use all draws up to 4,000 of 50 five-category items. For more items or
    categories they use fewer, evenly spaced, but at least 1,000.

    Examples
    --------
    >>> steps = pd.DataFrame({"item": "q", "step": [1, 2], "model": "pcm", "difficulty": [1.3, -0.6]})
    >>> item_table(steps)[["thurstonian_threshold", "expected_score_threshold", "disordered"]].round(4)
       thurstonian_threshold  expected_score_threshold  disordered
    0                 0.1578                   -0.3107       False
    1                 0.5422                    1.0107        True
    """
    interval_ends(prob)
    bank = item_bank(source)
    owner, difficulty = bank.step_items, bank.difficulty
    step = np.arange(len(owner)) - bank.starts[owner] + 1
    columns = {"item": np.array(bank.items)[owner], "step": step, "model": np.array(bank.models)[owner]}

    def per_item(name: str, draws: np.ndarray) -> dict[str, np.ndarray]:
        return {key: values[owner] for key, values in summarise(name, draws, prob).items()}

    columns |= per_item("discrimination", bank.discrimination) | summarise("difficulty", difficulty, prob)
    if bank.guessing.any() or "3pl" in bank.models:
        columns["guessing"] = bank.guessing[owner]
    columns |= _thresholds(bank, prob)
    record = read_record(source) if isinstance(source, xr.DataTree) else None
    if record is not None and isinstance(source, xr.DataTree):
        for name, draws in _joint_parameters(source, record, bank).items():
            columns |= per_item(name, draws)
    falls = (np.diff(difficulty, prepend=np.nan) < 0) & (step > 1)
    columns["disordered"] = (np.diff(columns["difficulty"], prepend=np.nan) < 0) & (step > 1)
    columns["p_disordered"] = falls.mean(0) if bank.n_draws > 1 else np.full(len(step), np.nan)
    table = pd.DataFrame(columns)
    return table if record is None else _with_counts(table, record.data)


def _thresholds(bank: ItemBank, prob: float) -> dict[str, np.ndarray]:
    sizes = bank.n_categories[bank.n_categories > 2]
    affordable = _SEARCH_CELLS // max(1, int(sizes @ (sizes - 1)))
    fewer = bank.at(spaced(bank.n_draws, max(_FEWEST_DRAWS, affordable)))
    columns = defaultdict(list)
    for item, size in enumerate(bank.n_categories):
        thurstonian, expected = step_thresholds(fewer if size > 2 else bank, item)
        if bank.graded[item] and size > 2:
            thurstonian = -bank.intercept[:, bank.steps(item)] / bank.discrimination[:, item, None]
        for name, draws in (("thurstonian_threshold", thurstonian), ("expected_score_threshold", expected)):
            for key, values in summarise(name, draws, prob).items():
                columns[key].append(values)
    return {key: np.concatenate(parts) for key, parts in columns.items()}


def _joint_parameters(fit: xr.DataTree, record: Record, bank: ItemBank) -> dict[str, np.ndarray]:
    """Draws of the item parameters that only the models of scores and times have."""
    parameters = item_model_draws(fit)
    if not parameters.time_intensity.size:
        return {}
    names = ["time_intensity", "time_sd"]
    if record.builder == "bihm" or record.options.get("speed_loadings"):
        names.append("speed_loading")
    if parameters.general_score_loading.size:
        names += ["general_score_loading", "general_time_loading"]
    return {"easiness": bank.item_means(bank.intercept)} | {name: getattr(parameters, name) for name in names}


def _with_counts(table: pd.DataFrame, data: Responses) -> pd.DataFrame:
    summary = data.summary()
    remarks = defaultdict(list)
    for item, flag in summary.flagged_items[["item", "flag"]].itertuples(index=False):
        remarks[item, 0].append(flag)
    for item, step, flag in summary.flagged_steps[["item", "step", "flag"]].itertuples(index=False):
        remarks[item, step].append(flag)
    steps = zip(table["item"], table["step"], strict=True)
    return table.assign(
        count=summary.categories.query("score > 0")["count"].to_numpy(),
        n_answered=table["item"].map(summary.items["n_answered"]),
        flag=["; ".join(remarks[item, 0] + remarks[item, step]) for item, step in steps],
    )


@checked_keywords
def information(
    source: ItemSource,
    theta: ArrayLike | None = None,
    *,
    per_item: bool = False,
    prob: float = DEFAULT_PROB,
    max_draws: int | None = 1000,
) -> pd.DataFrame:
    """Fisher information about ability from the scores, and the standard error that it implies.

    ::

        information(theta) = sum over items and categories of P'(theta)^2 / P(theta)
        standard_error(theta) = 1 / sqrt(information(theta))

    It holds for a person who answers every item, and includes neither the prior nor the response times.

    Parameters
    ----------
    source : fit, item table or its path
    theta : array, optional
        The abilities; by default 81 points from -4 to 4.
    per_item : bool
        Whether to give each item's own information, with a column ``item``, rather than the test's.
    prob : float
        The probability of the equal-tailed intervals.
    max_draws : int or None
        The most posterior draws to use.

    Returns
    -------
    DataFrame
        ``theta``, ``information`` and ``standard_error``, the last two with _sd, _lower and _upper.

    Examples
    --------
    >>> items = pd.DataFrame({"item": list("abcd"), "model": "2pl", "discrimination": 2, "difficulty": 0})
    >>> information(items, [0])[["theta", "information", "standard_error"]].round(6)
       theta  information  standard_error
    0    0.0          4.0             0.5
    """
    interval_ends(prob)
    bank = item_bank(source, max_draws)
    points, _ = ability_grid(np.linspace(-4, 4, 81) if theta is None else theta, None)

    def table(draws: np.ndarray) -> pd.DataFrame:
        # The floor keeps the error finite far from every item, where the information underflows.
        error = summarise("standard_error", np.maximum(draws, 1e-200) ** -0.5, prob)
        return pd.DataFrame({"theta": points} | summarise("information", draws, prob) | error)

    each = (bank.information(item, points) for item in range(len(bank.items)))
    if not per_item:
        return table(np.asarray(sum(each)))
    tables = pd.concat(map(table, each), keys=bank.items, names=["item"])
    return tables.reset_index("item").reset_index(drop=True)
