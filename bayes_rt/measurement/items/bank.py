"""Items as curves over ability, whether they come from a fit or from a plain table."""

import os
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import ArrayLike

from ...data.tests.item_tables import ItemTable, locate_items, read_item_table
from ...models.builders import item_model_of
from ...models.record import item_model_draws, pick, spaced
from ...parts.tests.composition import ItemModel, Parameters
from ...parts.tests.guessing import THREE_PL
from ...parts.tests.items import known_parameters
from ...parts.tests.logistic_steps import step_starts
from ...parts.tests.response_functions import ADJACENT, GRADED, PER_STEP, ResponseFunction
from ..scales import check_one_scale

# Numbers in one working array: small enough to stay in the processor's cache.
CHUNK_CELLS = 100_000


@dataclass(frozen=True, eq=False)
class ItemBank:
    """Draws of item parameters; a plain table is one draw.

    The logit of a step is ``discrimination * theta + intercept``, so Bi-HM's curves are those at general
    factor 0. For a user's own function, which has no such steps, these two only say where its curves rise.

    In the methods, `item` is a position and `theta` has the shape (n,) or (draws, n). They work on one item
    at a time, so memory does not grow with the number of items; `chunks` bounds it in the draws too.
    """

    items: tuple[str, ...]
    models: tuple[str, ...]
    n_categories: np.ndarray
    functions: tuple[ResponseFunction, ...]
    discrimination: np.ndarray  # (draws, items)
    intercept: np.ndarray  # (draws, steps), item after item
    others: Mapping[str, np.ndarray] = field(
        default_factory=dict
    )  # what else the functions take, like the first

    def __post_init__(self) -> None:
        others = {name: np.broadcast_to(v, self.discrimination.shape) for name, v in self.others.items()}
        object.__setattr__(self, "others", others)

    @property
    def n_draws(self) -> int:
        return len(self.discrimination)

    @cached_property
    def starts(self) -> np.ndarray:
        """Where each item's steps start, and where the last item's end."""
        return step_starts(self.n_categories)

    @cached_property
    def step_items(self) -> np.ndarray:
        """The position of each step's item."""
        return np.repeat(np.arange(len(self.items)), self.n_categories - 1)

    @property
    def difficulty(self) -> np.ndarray:
        """Shape (draws, steps)."""
        return -self.intercept / self.discrimination[:, self.step_items]

    @property
    def has_steps(self) -> bool:
        """Whether the discriminations and intercepts are the items' own parameters."""
        return all(PER_STEP in function.parameters for function in self.functions)

    @property
    def cumulative(self) -> np.ndarray:
        """For each item, whether it has several steps whose logits are cumulative."""
        return np.array([function.cumulative for function in self.functions]) & (self.n_categories > 2)

    @property
    def parameters(self) -> dict[str, np.ndarray]:
        """By the names that the likelihood has for them."""
        return {"discrimination": self.discrimination, PER_STEP: self.intercept, **self.others}

    def steps(self, item: int) -> slice:
        """An item's place among all steps."""
        return slice(self.starts[item], self.starts[item + 1])

    def item_means(self, values: np.ndarray) -> np.ndarray:
        """Each item's mean of values whose last axis runs over the steps."""
        return np.add.reduceat(values, self.starts[:-1], axis=-1) / (self.n_categories - 1)

    def select(self, items: Iterable[object]) -> "ItemBank":
        """The named items, in the order given."""
        kept, steps = locate_items(items, self.items, self.n_categories)
        return ItemBank(
            tuple(self.items[j] for j in kept),
            tuple(self.models[j] for j in kept),
            self.n_categories[kept],
            tuple(self.functions[j] for j in kept),
            self.discrimination[:, kept],
            self.intercept[:, steps],
            pick(self.others, np.s_[:, kept]),
        )

    def at(self, draws: Any) -> "ItemBank":
        """The draws picked by a slice or an array of positions."""
        return replace(
            self,
            discrimination=self.discrimination[draws],
            intercept=self.intercept[draws],
            others=pick(self.others, draws),
        )

    def mean(self) -> "ItemBank":
        """One draw, at the means of the parameters."""
        means = {name: values.mean(0)[None] for name, values in self.parameters.items()}
        return replace(
            self, discrimination=means.pop("discrimination"), intercept=means.pop(PER_STEP), others=means
        )

    def chunks(self, points: int) -> Iterator[slice]:
        """Runs of draws for which one item's curves at `points` abilities make a small array."""
        size = max(1, CHUNK_CELLS // (points * int(self.n_categories.max())))
        return (slice(start, start + size) for start in range(0, self.n_draws, size))

    def rescaled(self, A: ArrayLike, B: ArrayLike) -> "ItemBank":
        """The same items on the scale ``A * theta + B``; each constant is a number or one per draw."""
        if not self.has_steps:
            raise ValueError(
                "The parameters of an item_model cannot be put on another scale, so it cannot be linked."
            )
        slopes = self.discrimination / np.reshape(A, (-1, 1))
        intercepts = self.intercept - slopes[:, self.step_items] * np.reshape(B, (-1, 1))
        return replace(self, discrimination=slopes, intercept=intercepts)

    def _values(self, item: int) -> dict[str, np.ndarray]:
        return {
            name: v[:, self.steps(item) if name == PER_STEP else item] for name, v in self.parameters.items()
        }

    def log_probabilities(self, item: int, theta: ArrayLike) -> np.ndarray:
        """log P(Y = k | theta), of shape (draws, categories, n)."""
        return self.functions[item].log_probabilities(np.asarray(theta, float), self._values(item))

    def probabilities(self, item: int, theta: ArrayLike) -> np.ndarray:
        """P(Y = k | theta), of shape (draws, categories, n)."""
        return np.exp(self.log_probabilities(item, theta))

    def probabilities_and_slopes(self, item: int, theta: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
        """P(Y = k | theta), and the derivative of its log by theta."""
        return self.functions[item].with_slopes(np.asarray(theta, float), self._values(item))

    def expected_score(self, item: int, theta: ArrayLike) -> np.ndarray:
        """E[Y | theta] with categories scored 0, 1, ..., of shape (draws, n)."""
        return np.arange(self.n_categories[item], dtype=float) @ self.probabilities(item, theta)

    def lowest_scores(self) -> np.ndarray:
        """Each item's expected score far below its steps, of shape (draws, items)."""
        far = np.minimum.reduceat(self.difficulty, self.starts[:-1], axis=1) - 60 / self.discrimination
        floors = [self.expected_score(item, far[:, [item]]) for item in range(len(self.items))]
        return np.concatenate(floors, axis=1).round(15)

    def information(self, item: int, theta: ArrayLike) -> np.ndarray:
        """An item's Fisher information about theta, of shape (draws, n)."""
        p, slopes = self.probabilities_and_slopes(item, theta)
        return np.einsum("dkn,dkn,dkn->dn", p, slopes, slopes)

    def total_score(self, theta: ArrayLike) -> np.ndarray:
        """The expected sum score (the test characteristic curve), of shape (draws, n)."""
        return np.asarray(sum(self.expected_score(item, theta) for item in range(len(self.items))))

    def total_score_and_slope(
        self, theta: ArrayLike, weights: np.ndarray | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """The expected sum score and its derivative by theta; `weights` has the shape (draws, items)."""
        total, rise = np.zeros((2, self.n_draws, np.shape(theta)[-1]))
        for item, size in enumerate(self.n_categories):
            p, slopes = self.probabilities_and_slopes(item, theta)
            for score in range(1, size):
                credit = p[:, score] * (score if weights is None else score * weights[:, item, None])
                total += credit
                rise += credit * slopes[:, score]
        return total, rise


type ItemSource = xr.DataTree | pd.DataFrame | str | os.PathLike[str] | ItemTable | ItemBank


def check_max_draws(max_draws: int | None) -> None:
    """Refuse a limit that leaves no spread to summarise."""
    if max_draws is not None and max_draws < 2:
        raise ValueError(f"max_draws must be at least 2, or None for all draws, not {max_draws!r}.")


def read_source(source: ItemSource) -> ItemTable | ItemBank:
    """Items that do not come from a fit, read once."""
    if isinstance(source, ItemTable | ItemBank):
        return source
    if not isinstance(source, pd.DataFrame | str | os.PathLike):
        raise TypeError(f"Expected a fit, an item table or the path of one, not {type(source).__name__}.")
    return read_item_table(source)


def item_bank(source: ItemSource, max_draws: int | None = None) -> ItemBank:
    """The items of a fit (at most `max_draws` evenly spaced draws), of an item table or of its file.

    Examples
    --------
    >>> table = pd.DataFrame({"item": ["q"], "model": "3pl", "discrimination": 1, "difficulty": 0})
    >>> item_bank(table.assign(guessing=0.2)).expected_score(0, [0.0]).round(6).tolist()
    [[0.6]]
    """
    check_max_draws(max_draws)
    if isinstance(source, xr.DataTree):
        check_one_scale(source)
        return fitted_bank(item_model_of(source), item_model_draws(source, max_draws))
    table = read_source(source)
    if isinstance(table, ItemBank):
        return table.at(spaced(table.n_draws, max_draws))
    values = pick(known_parameters(table), None)
    functions = tuple(
        THREE_PL if guessing else GRADED if graded else ADJACENT
        for guessing, graded in zip(table.guessing, table.graded, strict=True)
    )
    if THREE_PL not in functions and "3pl" not in table.models:
        del values["guessing"]
    return _bank(table.items, table.models, table.n_categories, functions, values)


def fitted_bank(model: ItemModel, draws: Parameters, by_column: bool = False) -> ItemBank:
    """A model's items at some draws, for an average rater; or its columns, each with its rater's severity."""
    columns, models = model.columns, model.scores.models
    if not by_column:
        values = {name: draws[name] for name in model.score_parameters}
        return _bank(columns.items, models, columns.n_categories, model.scores.functions, values)
    values = {name: v for name, v in model.by_column(draws).items() if name in model.score_parameters}
    return _bank(
        columns.labels, tuple(models[j] for j in columns.item), columns.sizes, model.functions, values
    )


def _bank(
    items: tuple[str, ...],
    models: tuple[str, ...],
    n_categories: np.ndarray,
    functions: tuple[ResponseFunction, ...],
    values: dict[str, np.ndarray],
) -> ItemBank:
    if PER_STEP in values:
        slopes, intercepts = values.pop("discrimination"), values.pop(PER_STEP)
        return ItemBank(items, models, n_categories, functions, slopes, intercepts, values)
    # A logistic curve with the same greatest information, at the same place, stands in for the steps.
    shape = next(iter(values.values())).shape
    steps = np.zeros((shape[0], (n_categories - 1).sum()))
    bank = ItemBank(items, models, n_categories, functions, np.ones(shape), steps, values)
    middle, points = bank.mean(), np.linspace(-6, 6, 121)
    information = np.concatenate([middle.information(item, points) for item in range(len(items))])
    slopes = np.maximum(2 * np.sqrt(information.max(1)), 0.2)
    intercepts = (-slopes * points[information.argmax(1)])[bank.step_items]
    return replace(bank, discrimination=np.broadcast_to(slopes, shape), intercept=intercepts + steps)
