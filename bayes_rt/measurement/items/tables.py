"""What a calibration says about its items: parameters, thresholds and information."""

from collections import defaultdict
from typing import Any

import numpy as np
import pandas as pd
import pymc as pm
import xarray as xr
from numpy.typing import ArrayLike

from ...data import Responses
from ...data.names import checked_keywords
from ...data.tests.item_tables import ItemTable
from ...models.builders import item_model_of
from ...models.record import item_model_draws, read_record, spaced, with_model
from ...parts.tests.composition import ItemModel, Parameters
from ...parts.tests.items import BY_SCORE
from ...parts.tests.observed import Observed
from ...parts.tests.populations import prior_means
from ...parts.tests.response_functions import PER_STEP
from ...parts.tests.user_function import PREFIX
from ..linking.constants import ability_grid
from ..scales import each_scale
from ..summaries import DEFAULT_PROB, interval_ends, summarise
from .bank import ItemBank, ItemSource, fitted_bank, item_bank, read_source
from .thresholds import step_thresholds

# Thresholds that must be searched for use as many draws as this many probabilities allow, but no fewer than
# `_FEWEST_DRAWS`. That is 4,000 draws of 50 five-category items.
_SEARCH_CELLS = 4_000_000
_FEWEST_DRAWS = 1000


@checked_keywords
@each_scale
def item_table(
    source: ItemSource, prob: float = DEFAULT_PROB, *, model: pm.Model | None = None
) -> pd.DataFrame:
    """The parameters of each item and step, with their uncertainty.

    Step k leads from score k - 1 to score k. Each parameter has the columns NAME (the posterior mean),
    NAME_sd, NAME_lower and NAME_upper. Those of a whole item are repeated over its steps.

    Parameters
    ----------
    source : fit, item table or its path
        A table's values are returned in the logistic metric (D = 1), with NaN for SDs and intervals.
    prob : float
        The probability of the equal-tailed intervals.
    model : optional
        The model of a loaded `item_model` fit, to check that it is that fit's. This table needs no code.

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
        - With their options: ``time_shift`` and ``time_sd_ratio`` of score k (with that of score 0, the first
          sum to 0 and the second multiply to 1), ``time_skew``, ``time_tail`` and ``engagement``.
        - ``disordered``: the difficulty lies below that of the step before, and ``p_disordered``, the
          posterior probability of that. Score k - 1 is then nowhere the likeliest, which is no defect.
        - From a fit: ``count``, the persons with score k; ``n_answered``; and ``flag``, any remark from the
          data, such as a step that rests on the prior.
        - ``ability_mean``, ``ability_sd``: the population in which the items were calibrated, by which the
          table scores persons as its fit does. With groups, also ``ability_mean[GROUP]`` and so on.

        With several scales, ``scale`` names each item's. With raters the difficulties are those for an
        average rater. A fit of `item_model` has a row for each item, with the parameters of its function.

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
    if not isinstance(source, xr.DataTree):
        known = read_source(source)
        table = _step_table(item_bank(known), {}, prob)
        stated = known.population_columns if isinstance(known, ItemTable) else {}
        return table.assign(**{name: np.repeat(v, known.n_categories - 1) for name, v in stated.items()})
    draws, record = item_model_draws(source), read_record(with_model(source, model))
    parts = item_model_of(record)
    data = parts.columns.by_item(record.data)
    if PER_STEP not in draws:
        table = pd.DataFrame({"item": data.items, "model": parts.scores.models})
        for name in parts.score_parameters:
            table = table.assign(**summarise(name.removeprefix(PREFIX), draws[name], prob))
        return table.assign(n_answered=(data.scores >= 0).sum(0))
    bank = fitted_bank(parts, draws)
    timed: list[Any] = (
        [] if parts.times is None else [parts.times, *parts.ties, *filter(None, [parts.rapid_guessing])]
    )
    others = {"easiness": bank.item_means(bank.intercept)} if timed else {}
    others |= {name: draws[name] for part in timed for name in part.item_parameters}
    table = _with_counts(_step_table(bank, others, prob), data)
    table = table.assign(time_unit=data.time_unit) if timed else table
    return table.assign(**_population(parts, record.data, draws))


def _step_table(bank: ItemBank, others: Parameters, prob: float) -> pd.DataFrame:
    owner, difficulty = bank.step_items, bank.difficulty
    step = np.arange(len(owner)) - bank.starts[owner] + 1
    columns = {"item": np.array(bank.items)[owner], "step": step, "model": np.array(bank.models)[owner]}

    def per_item(parameters: Parameters) -> dict[str, np.ndarray]:
        # Step k has the row of score k.
        rows = {name: np.arange(len(owner)) + owner + 1 if name in BY_SCORE else owner for name in parameters}
        return {
            key: values[rows[name]]
            for name, draws in parameters.items()
            for key, values in summarise(name, draws, prob).items()
        }

    columns |= per_item({"discrimination": bank.discrimination}) | summarise("difficulty", difficulty, prob)
    columns |= per_item(bank.others) | _thresholds(bank, prob) | per_item(others)
    falls = (np.diff(difficulty, prepend=np.nan) < 0) & (step > 1)
    columns["disordered"] = (np.diff(columns["difficulty"], prepend=np.nan) < 0) & (step > 1)
    columns["p_disordered"] = falls.mean(0) if bank.n_draws > 1 else np.full(len(step), np.nan)
    return pd.DataFrame(columns)


def _thresholds(bank: ItemBank, prob: float) -> dict[str, np.ndarray]:
    sizes = bank.n_categories[bank.n_categories > 2]
    affordable = _SEARCH_CELLS // max(1, int(sizes @ (sizes - 1)))
    fewer = bank.at(spaced(bank.n_draws, max(_FEWEST_DRAWS, affordable)))
    columns, cumulative = defaultdict(list), bank.cumulative
    for item, size in enumerate(bank.n_categories):
        thurstonian, expected = step_thresholds(fewer if size > 2 else bank, item)
        if cumulative[item]:
            thurstonian = -bank.intercept[:, bank.steps(item)] / bank.discrimination[:, item, None]
        for name, draws in (("thurstonian_threshold", thurstonian), ("expected_score_threshold", expected)):
            defined = ~np.isnan(draws).any(1)
            for key, values in summarise(
                name, draws[defined] if defined.mean() > 0.95 else draws, prob
            ).items():
                columns[key].append(values)
    return {key: np.concatenate(parts) for key, parts in columns.items()}


def _population(parts: ItemModel, data: Responses, draws: Parameters) -> dict[str, float]:
    """The mean and SD of ability among all persons and in each group, with what covariates explain."""
    p = {name: values.mean(0) for name, values in draws.items()}
    observed = Observed.of(data, parts.population.covariates, timed=False)
    means, variances = prior_means(observed, p, "ability"), p["ability_sd"][observed.groups] ** 2
    sets = {"": observed.groups >= 0} | {
        f"[{g}]": observed.groups == n for n, g in enumerate(data.group_labels)
    }
    columns = {}
    for ending, members in sets.items():
        if members.any():
            columns[f"ability_mean{ending}"] = means[members].mean()
            columns[f"ability_sd{ending}"] = np.sqrt(variances[members].mean() + means[members].var())
    return columns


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
@each_scale
def information(
    source: ItemSource,
    theta: ArrayLike | None = None,
    *,
    per_item: bool = False,
    prob: float = DEFAULT_PROB,
    max_draws: int | None = 1000,
    model: pm.Model | None = None,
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
    model : optional
        The model of a loaded `item_model` fit.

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
    bank = item_bank(with_model(source, model), max_draws)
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
