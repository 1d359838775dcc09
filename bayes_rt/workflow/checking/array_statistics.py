"""What predictive checks measure in the observed variables of a model that no builder made."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from ...models.recipe import Arrays
from .splits import Split, shares_by, values_by
from .statistics import MOST_LEVELS, Measure, Statistic, quantiles, runs, shape

# A table with at most this many columns holds different outcomes, such as a time and a choice.
_MOST_OUTCOMES, _MOST_CHOICES = 8, 6


def outcome_columns(arrays: Arrays) -> Arrays:
    """Each outcome by itself: a variable, or one of its few columns, as ``y[:, 0]``."""
    columns = {}
    for name, values in arrays.items():
        sizes = np.array(values.shape)
        if (
            values.ndim > 1
            and 1 < (size := sizes[sizes > 1].min(initial=_MOST_OUTCOMES + 1)) <= _MOST_OUTCOMES
            and size < values.size
        ):
            axis = np.flatnonzero(sizes == size)[-1]
            for n in range(size):
                index = ", ".join(str(n) if other == axis else ":" for other in range(values.ndim))
                columns[f"{name}[{index}]"] = values.take(n, axis)
        else:
            columns[name] = values
    return columns


def is_whole(values: np.ndarray) -> bool:
    """Whether an outcome counts or chooses. Beside a time in one array, it has the type of a real number."""
    return values.dtype.kind != "f" or (
        bool((values % 1 == 0).all()) and len(np.unique(values)) <= min(_MOST_CHOICES, values.size / 2)
    )


def _along(split: Split, values: np.ndarray, axis: int) -> Split:
    """A split of one axis as a split of all values, in flat order."""
    places = [-1 if other == axis else 1 for other in range(values.ndim)]
    return replace(split, codes=np.broadcast_to(split.codes.reshape(places), values.shape).ravel())


def _splits(values: np.ndarray, requested: Sequence[Split]) -> list[Split]:
    splits = []
    for split in requested:
        if len(split.codes) in values.shape:
            splits.append(_along(split, values, values.shape.index(len(split.codes))))
        elif len(split.codes) == values.size:
            splits.append(split)
    if values.ndim > 1 and 1 < (size := values.shape[-1]) <= MOST_LEVELS:
        splits.append(
            _along(Split("column", np.arange(size), list(map(str, range(size))), {}), values, values.ndim - 1)
        )
    return splits


def array_measure(data: Arrays, requested: Sequence[Split] = ()) -> Measure:
    """The function that measures data sets with the shapes of these. Undefined values are NaN."""
    observed = outcome_columns(data)
    steps = {name: float(is_whole(values)) for name, values in observed.items()}
    binary = {name for name, values in observed.items() if steps[name] and np.isin(values, (0, 1)).all()}
    splits = {name: _splits(values, requested) for name, values in observed.items()}
    if requested and not any(split.name == requested[0].name for split in itertools.chain(*splits.values())):
        shapes = ", ".join(f"{name} has the shape {values.shape}" for name, values in data.items())
        raise ValueError(f"by= has {len(requested[0].codes):,} values, which fits no outcome: {shapes}.")
    names = list(observed)[:_MOST_OUTCOMES]
    pairs = [
        (a, b)
        for a, b in itertools.combinations(names, 2)
        if observed[a].shape == observed[b].shape and observed[a].size > 2
    ]
    choices = {name: np.unique(values) for name, values in observed.items() if steps[name]}

    def measure(outcomes: Arrays) -> Iterator[Statistic]:
        flat = {name: values.ravel().astype(float) for name, values in outcome_columns(outcomes).items()}
        for name, values in flat.items():
            step = steps[name]
            yield Statistic(f"mean of {name}", values.mean(), step=step / values.size)
            if name in binary:
                for split in splits[name]:
                    yield from shares_by(f"mean of {name}", values, split)
                continue
            yield from shape(name, values, step)
            yield from quantiles(name, *runs([values]), step=step)
            if step:
                yield Statistic(f"share of zeros in {name}", np.mean(values == 0), step=1 / values.size)
            for split in splits[name]:
                yield from values_by(name, values, split, step)
        for pair in pairs:
            first, second = (flat[name] - flat[name].mean() for name in pair)
            yield Statistic(
                "correlation of {} and {}".format(*pair),
                first @ second / np.sqrt(first @ first * (second @ second)),
            )
            for name, choice in (pair, pair[::-1]):
                if not steps[name] and 1 < len(choices.get(choice, ())) <= _MOST_CHOICES:
                    parts = [flat[name][flat[choice] == value] for value in choices[choice]]
                    yield from quantiles(
                        name, *runs(parts), choice, [f"{value:g}" for value in choices[choice]]
                    )

    return measure
