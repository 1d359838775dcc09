"""What a fit of trials says about each condition, and about differences between conditions."""

import itertools
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import ArrayLike

from ...data import Trials, check_choice, checked_keywords, unknown_name
from ...data.columns import as_list
from ...data.names import listing
from ...data.trials.cells import (
    cells_of,
    cross,
    difference_label,
    grouping_columns,
    is_covariate,
    predictor_columns,
    reference_rows,
    values_of,
)
from ...models.record import read_record
from ...models.trial_family import trial_family
from ..items.bank import check_max_draws
from ..summaries import DEFAULT_PROB, interval_ends, summarise
from .predictions import predicted

type Columns = str | Sequence[str] | None
type Values = Mapping[str, ArrayLike] | None
type Seed = int | np.random.Generator | None

MAX_CELLS = 20_000
_ROWS_AT_ONCE, _MOST_ROWS, _FEWEST_AVERAGED = 2000, 4000, 16
_SUMMARY = ("mean", "sd", "lower", "upper")


class MissingCellsError(ValueError):
    """A difference needs combinations of conditions that the design does not have."""


@dataclass(frozen=True)
class Quantity:
    """A statistic of one outcome, whose unit is a time unit, "proportion", or "" for a plain number."""

    outcome: str
    statistic: str
    unit: str

    @property
    def label(self) -> str:
        if self.unit == "proportion":
            return f"{self.outcome}: proportion" + " of the median person" * (self.statistic == "median")
        return f"{self.statistic} {self.outcome}" + (f" ({self.unit})" if self.unit else "")


def outcome_units(fit: xr.DataTree) -> dict[str, str]:
    """The unit of each outcome of a fit of trials, by column."""
    record = read_record(fit)
    is_binary, data = trial_family(record).outcome.is_binary, record.data
    units = {data.outcome_name: "proportion" if is_binary else data.time_unit or ""}
    return units if data.correct is None else units | {str(data.correct_name): "proportion"}


def quantity_of(fit: xr.DataTree, outcome: str | None, statistic: str | None) -> Quantity:
    """What a user asked for: by default the first outcome, as a median or as a proportion."""
    units = outcome_units(fit)
    names = {"accuracy" if unit == "proportion" else "time": name for name, unit in units.items() if unit}
    names |= {name: name for name in units}
    if outcome is not None:
        check_choice("outcome", outcome, names)
    name = next(iter(units)) if outcome is None else names[outcome]
    statistic = statistic or ("mean" if units[name] == "proportion" else "median")
    check_choice("statistic", statistic, ("median", "mean"))
    return Quantity(name, statistic, units[name])


def quantities_of(fit: xr.DataTree) -> list[Quantity]:
    """What a results section reports: the median and the mean of a time, and the mean of anything else."""
    is_time = trial_family(read_record(fit)).outcome.is_time
    return [
        Quantity(name, statistic, unit)
        for name, unit in outcome_units(fit).items()
        for statistic in (("median", "mean") if is_time and unit != "proportion" else ("mean",))
    ]


def row_draws(
    fit: xr.DataTree, rows: pd.DataFrame, quantity: Quantity, max_draws: int | None, random_seed: Seed
) -> np.ndarray:
    """Draws by rows. All rows share each draw's effects."""
    check_max_draws(max_draws)
    seed = int(np.random.default_rng(random_seed).integers(2**63))
    parts = (rows.iloc[start : start + _ROWS_AT_ONCE] for start in range(0, len(rows), _ROWS_AT_ONCE))
    return np.hstack(
        [
            predicted(fit, part, quantity.statistic, max_draws=max_draws, random_seed=seed)[quantity.outcome]
            for part in parts
        ]
    )


def checked_columns(data: Trials, columns: Columns, argument: str) -> list[str]:
    """Names as the formulas spell them."""
    names = []
    for name in [] if columns is None else as_list(columns):
        if not isinstance(name, str):
            raise TypeError(
                f"{argument}= takes names of columns that the model uses, not {type(name).__name__}."
            )
        found = (
            [name] if name in data.frame else [key for key in data.frame if str(key).lower() == name.lower()]
        )
        if len(found) != 1:
            raise ValueError(
                f"{unknown_name(f'column in {argument}=', name, data.frame)} These are the model's columns."
            )
        if found[0] in _SUMMARY:
            raise ValueError(f"The result has a column {name!r} of its own. Rename yours, and fit again.")
        names.append(str(found[0]))
    if len(set(names)) < len(names):
        raise ValueError(f"{argument}= names a column twice: {listing(names)}.")
    return names


def default_columns(data: Trials) -> list[str]:
    """The predictors that are conditions."""
    return [name for name in predictor_columns(data) if not is_covariate(data, name)]


def _stated(data: Trials, at: Values) -> dict[str, pd.Series]:
    if not isinstance(at, Mapping | None):
        raise TypeError('at= takes values by predictor, as in {"age": [20, 60]}.')
    stated = {}
    for name, values in zip(checked_columns(data, list(at or {}), "at"), (at or {}).values(), strict=True):
        stated[name] = pd.Series(np.atleast_1d(values), name=name).drop_duplicates()
        if stated[name].empty or name in grouping_columns(data):
            raise ValueError(
                f"at= takes at least one value of a predictor. For persons or items, use by={name!r}."
            )
    return stated


def cell_draws(
    fit: xr.DataTree,
    names: list[str],
    at: Values,
    quantity: Quantity,
    max_draws: int | None,
    random_seed: Seed,
) -> tuple[pd.DataFrame, np.ndarray]:
    """The cells of some columns, and draws by cells, averaged evenly over the other predictors."""
    data = read_record(fit).data
    stated = _stated(data, at)
    cells = cells_of(data, names, stated)
    if len(cells) > MAX_CELLS:
        raise ValueError(f"{listing(names)} make {len(cells):,} cells, and the limit is {MAX_CELLS:,}.")
    rest = [name for name in predictor_columns(data) if name not in cells]
    others = reference_rows(data, rest, max(_MOST_ROWS // len(cells), _FEWEST_AVERAGED), stated)
    draws = row_draws(fit, cross([cells, others]), quantity, max_draws, random_seed)
    return cells[names], draws.reshape(len(draws), len(cells), -1).mean(2)


def summary_table(labels: pd.DataFrame, draws: np.ndarray, quantity: Quantity, prob: float) -> pd.DataFrame:
    table = labels.assign(**summarise("", draws, prob))
    table.attrs = {
        "outcome": quantity.outcome,
        "statistic": quantity.statistic,
        "unit": quantity.unit,
        "prob": prob,
    }
    return table


@checked_keywords
def condition_means(
    fit: xr.DataTree,
    by: Columns = None,
    *,
    statistic: str | None = None,
    outcome: str | None = None,
    at: Values = None,
    prob: float = DEFAULT_PROB,
    max_draws: int | None = 4000,
    random_seed: Seed = 0,
) -> pd.DataFrame:
    """Each condition's median or mean time, or its proportion correct, as the model predicts it.

    A cell is averaged evenly over the other conditions, with covariates at their means. Times are in their
    own unit, as if there were no time limit. A mixture's cells hold its guesses too.

    Parameters
    ----------
    fit
        Of `mixed_model`, `joint_model` or `guessing_mixture`.
    by : column or list
        Columns of the model; by default all its conditions. A grouping factor such as ``"subj"`` gives each
        person's own cells. A covariate is taken at five values across its range.
    statistic : {"median", "mean"}
        The median is that of a typical person and item, and the default for times. The mean is over the
        populations of persons and items, and so estimates the plain average of such trials. For accuracy the
        default is the mean: the proportion correct.
    outcome
        Where there are two: "time" (the default), "accuracy", or the column's name.
    at
        Values of predictors to use instead, as in ``{"age": [20, 60]}``.
    prob : float
        The probability of the equal-tailed intervals.
    max_draws : int or None
        The most posterior draws to use.
    random_seed
        For effects that were integrated out.

    Returns
    -------
    DataFrame
        A row for each cell: the columns of `by`, then the posterior ``mean``, ``sd``, ``lower`` and ``upper``
        of its statistic. `attrs` has the outcome, the statistic and the unit.

    Examples
    --------
    >>> cells = condition_means(factorial_fit, by=["a", "b"], statistic="mean")
    """
    interval_ends(prob)
    quantity, data = quantity_of(fit, outcome, statistic), read_record(fit).data
    names = checked_columns(data, default_columns(data) if by is None else by, "by")
    return summary_table(*cell_draws(fit, names, at, quantity, max_draws, random_seed), quantity, prob)


@checked_keywords
def contrast(
    fit: xr.DataTree,
    between: str | Sequence[str],
    within: Columns = None,
    *,
    statistic: str | None = None,
    outcome: str | None = None,
    at: Values = None,
    prob: float = DEFAULT_PROB,
    max_draws: int | None = 4000,
    random_seed: Seed = 0,
) -> pd.DataFrame:
    """Differences between the cells of `condition_means`, in the time unit or as proportions.

    They do not depend on how the predictors were coded.

    Parameters
    ----------
    fit
        Of `mixed_model`, `joint_model` or `guessing_mixture`.
    between : column or list
        Each level less each earlier one; for a covariate, a high value less a low one. Two columns give the
        difference of differences, which is their interaction on this scale.
    within : column or list
        Columns at each of whose levels the difference is taken. ``"subj"`` gives each person's effect.
    statistic, outcome, at, prob, max_draws, random_seed
        As in `condition_means`. `at` also chooses the levels to compare, and their order.

    Returns
    -------
    DataFrame
        The columns of `between`, with labels such as ``hard - easy``; those of `within`; then ``mean``,
        ``sd``, ``lower`` and ``upper``.

    Examples
    --------
    >>> simple_effects = contrast(factorial_fit, "a", within="b")
    >>> interaction = contrast(factorial_fit, ["a", "b"])
    """
    interval_ends(prob)
    quantity, data = quantity_of(fit, outcome, statistic), read_record(fit).data
    compared, held = checked_columns(data, between, "between"), checked_columns(data, within, "within")
    if not compared or set(compared) & set(held):
        raise ValueError("between= needs a column to compare, which within= does not name too.")
    stated = {name: values_of(data, name).iloc[[0, -1]] for name in compared if is_covariate(data, name)}
    stated |= _stated(data, at)
    pairs = [list(itertools.combinations(stated.get(name, values_of(data, name)), 2)) for name in compared]
    cells, draws = cell_draws(fit, held + compared, stated, quantity, max_draws, random_seed)
    place = {cell: n for n, cell in enumerate(cells.itertuples(False, None))}
    strata = list(dict.fromkeys(cell[: len(held)] for cell in place))
    if (count := len(strata) * math.prod(map(len, pairs))) > MAX_CELLS:
        raise ValueError(
            f"That makes {count:,} differences, and the limit is {MAX_CELLS:,}. Choose levels with at=."
        )
    labels, corners = [], []
    for stratum, *chosen in itertools.product(strata, *pairs):
        places = [place.get(stratum + corner) for corner in itertools.product(*chosen)]
        if None not in places:
            labels.append([*(difference_label(later, earlier) for earlier, later in chosen), *stratum])
            corners.append(places)
    if not labels:
        where = f" at one level of {listing(held)}" if held else ""
        raise MissingCellsError(
            f"The trials do not have all the cells of a difference between {listing(compared)}{where}."
        )
    signs = np.prod(list(itertools.product((-1, 1), repeat=len(compared))), axis=1)
    return summary_table(
        pd.DataFrame(labels, columns=compared + held), draws[:, np.array(corners)] @ signs, quantity, prob
    )
