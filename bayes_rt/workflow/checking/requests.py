"""The splits and the statistics that a user asks a check for."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
import pymc as pm
from numpy.typing import ArrayLike

from ...data import Responses, Trials, unknown_name
from ...data.tests.covariates import by_person
from ...models.recipe import recipe_of
from .splits import Split, shares_by, values_by
from .statistics import Measure, Statistic

type By = (
    str | ArrayLike | pd.Series | pd.DataFrame | Sequence[str | pd.Series] | Mapping[str, ArrayLike] | None
)
type Functions = Mapping[str, Callable[[Any], Any]] | None


def _known_columns(model: pm.Model) -> dict[str, Any]:
    """What a model holds for each trial or person, by name."""
    record = recipe_of(model).record
    data = record.data
    if isinstance(data, Trials):
        return dict(data.frame.items())
    if not isinstance(data, Responses):
        return dict(model.coords) | {held.name: held.get_value() for held in model.data_vars}
    columns = (
        {}
        if record.covariates is None
        else dict(zip(record.covariates.names, record.covariates.matrix.T, strict=True))
    )
    if data.groups is not None:
        columns |= dict.fromkeys(
            ("group", data.group_column), pd.Categorical.from_codes(data.groups, list(data.group_labels))
        )
    return columns | ({} if data.person_columns is None else dict(data.person_columns.items()))


def _in_order(data: object, name: str, values: Any) -> Any:
    """A user's values for each trial or person. A Series is matched by its index."""
    if isinstance(values, pd.Series) and isinstance(data, Responses):
        return by_person(data, values, "by").iloc[:, 0]
    if (
        isinstance(values, pd.Series)
        and isinstance(data, Trials)
        and not values.index.equals(data.frame.index)
    ):
        if not (values.index.is_unique and data.frame.index.isin(values.index).all()):
            raise ValueError(
                f"{name!r} in by= needs one value for each fitted trial, under the trials' index."
            )
        return values.loc[data.frame.index]
    if isinstance(data, Trials | Responses):
        count = len(data.outcome if isinstance(data, Trials) else data.scores)
        if np.shape(values) != (count,):
            raise ValueError(
                f"{name!r} in by= has the shape {np.shape(values)}, but needs {count:,} values, one a row."
            )
    return values


def by_columns(model: pm.Model, by: By) -> pd.DataFrame:
    """The columns of `by`, with a row for each trial, person or observation in the model's order."""
    known, data = _known_columns(model), recipe_of(model).record.data
    entries: list[tuple[Any, Any]]
    if isinstance(by, Mapping | pd.DataFrame):
        entries = list(by.items())
    else:
        is_list = (
            isinstance(by, list | tuple)
            and len(by) < 10
            and all(isinstance(one, str) or np.ndim(one) for one in by)
        )
        listed: Any = [] if by is None else by if is_list else [by]
        entries = [
            (one if isinstance(one, str) else getattr(one, "name", None) or f"by{n or ''}", one)
            for n, one in enumerate(listed)
        ]
    columns = {}
    for name, values in entries:
        if isinstance(values, str) and values not in known:
            raise ValueError(
                f"{unknown_name('column in by=', values, known)} A fit keeps only the columns that its model "
                f"uses; pass any other itself, as in by=frame[{values!r}]."
            )
        values = known[values] if isinstance(values, str) else _in_order(data, name, values)
        columns[str(name)] = pd.Series(np.ravel(values) if np.ndim(values) > 1 else values).reset_index(
            drop=True
        )
    if len({len(column) for column in columns.values()}) > 1:
        raise ValueError("The columns in by= differ in length.")
    return pd.DataFrame(columns)


def person_measure(data: Responses, splits: Sequence[Split]) -> Measure:
    """A test's scores and times for each kind of person."""
    scored = np.nonzero(data.scores >= 0)
    timed = np.nonzero(np.zeros((0, 0)) if data.times is None else ~np.isnan(data.times))

    def of_cells(split: Split, persons: np.ndarray) -> Split:
        return Split(split.name, split.codes[persons], split.levels, split.differences)

    cells = [(split, of_cells(split, scored[0]), of_cells(split, timed[0])) for split in splits]

    def measure(outcomes: Responses) -> Iterator[Statistic]:
        for split, of_scores, of_times in cells:
            shares = outcomes.scores[scored] / (data.n_categories - 1)[scored[1]]
            yield from shares_by("mean share of the top score", shares, of_scores)
            yield from values_by("sum score", np.maximum(outcomes.scores, 0).sum(1), split, step=1)
            if outcomes.times is not None:
                yield from values_by(
                    f"response time ({data.time_unit})", outcomes.times[timed], of_times, is_time=True
                )

    return measure


def function_measure(functions: Functions, by: pd.DataFrame) -> Measure:
    """A user's functions of the data, in the form that `simulate` gives them and with the columns of `by`."""
    if functions is not None and not (
        isinstance(functions, Mapping) and all(map(callable, functions.values()))
    ):
        raise TypeError(
            'statistics= takes functions of the data by name, such as {"SD": lambda d: d["rt"].std()}.'
        )
    first_levels: dict[str, pd.Index] = {}

    def measure(outcomes: Any) -> Iterator[Statistic]:
        for name, function in (functions or {}).items():
            given = dict(outcomes) if isinstance(outcomes, dict) else outcomes.to_frame()
            if isinstance(given, pd.DataFrame) and len(given) == len(by):
                given = given.assign(
                    **{str(key): column.array for key, column in by.items() if key not in given}
                )
            found = function(given)
            if np.ndim(found) > 1 or np.asarray(found).dtype.kind not in "biuf":
                raise TypeError(
                    f"The statistic {name!r} must return a number or a Series of numbers, not {found!r}."
                )
            if np.ndim(found) == 0:
                yield Statistic(str(name), float(found))
                continue
            # A simulated data set may lack a level of the observed one, or have another.
            levels = first_levels.setdefault(name, (series := pd.Series(found, dtype=float)).index)
            values = series if series.index.equals(levels) else series.reindex(levels)
            over = " x ".join(str(key) for key in levels.names if key is not None) or "element"
            yield Statistic(str(name), values.to_numpy(), over, list(levels))

    return measure
