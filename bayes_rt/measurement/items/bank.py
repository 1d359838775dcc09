"""Items as curves over ability, whether they come from a fit or from a plain table."""

import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import ArrayLike

from ...data.tests.item_tables import ItemTable, locate_items, read_item_table
from ...engines.persons.item_response import log_probabilities, log_probability_slopes, step_starts
from ...models.record import item_model_draws, read_record, spaced

# Numbers in one working array: small enough to stay in the processor's cache.
CHUNK_CELLS = 100_000


@dataclass(frozen=True, eq=False)
class ItemBank:
    """Draws of item parameters; a plain table is one draw.

    The logit of a step is ``discrimination * theta + intercept``, so Bi-HM's curves are those at general
    factor 0. In the methods, `item` is a position and `theta` has the shape (n,) or (draws, n). They work
    on one item at a time, so memory does not grow with the number of items; `chunks` bounds it in the
    number of draws too.
    """

    items: tuple[str, ...]
    models: tuple[str, ...]
    n_categories: np.ndarray
    graded: np.ndarray  # per item
    discrimination: np.ndarray  # (draws, items)
    intercept: np.ndarray  # (draws, steps), item after item
    guessing: np.ndarray  # per item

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
            self.graded[kept],
            self.discrimination[:, kept],
            self.intercept[:, steps],
            self.guessing[kept],
        )

    def at(self, draws: Any) -> "ItemBank":
        """The draws picked by a slice or an array of positions."""
        return replace(self, discrimination=self.discrimination[draws], intercept=self.intercept[draws])

    def mean(self) -> "ItemBank":
        """One draw, at the means of the discriminations and intercepts."""
        slopes = self.discrimination.mean(0)
        intercepts = self.intercept.mean(0)
        return replace(self, discrimination=slopes[None], intercept=intercepts[None])

    def chunks(self, points: int) -> Iterator[slice]:
        """Runs of draws for which one item's curves at `points` abilities make a small array."""
        size = max(1, CHUNK_CELLS // (points * int(self.n_categories.max())))
        return (slice(start, start + size) for start in range(0, self.n_draws, size))

    def rescaled(self, A: ArrayLike, B: ArrayLike) -> "ItemBank":
        """The same items on the scale ``A * theta + B``; each constant is a number or one per draw."""
        slopes = self.discrimination / np.reshape(A, (-1, 1))
        intercepts = self.intercept - slopes[:, self.step_items] * np.reshape(B, (-1, 1))
        return replace(self, discrimination=slopes, intercept=intercepts)

    def log_probabilities(self, item: int, theta: ArrayLike) -> np.ndarray:
        """log P(Y = k | theta), of shape (draws, categories, n)."""
        x = self.discrimination[:, item, None] * np.asarray(theta, float)
        log_p = log_probabilities(x, self.intercept[:, self.steps(item)], self.graded[item])
        if guessing := self.guessing[item]:
            log_p += np.log1p(-guessing)
            log_p[:, 1] = np.logaddexp(log_p[:, 1], np.log(guessing))
        return log_p

    def probabilities(self, item: int, theta: ArrayLike) -> np.ndarray:
        """P(Y = k | theta), of shape (draws, categories, n)."""
        return np.exp(self.log_probabilities(item, theta))

    def probabilities_and_slopes(self, item: int, theta: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
        """P(Y = k | theta), and the derivative of its log by theta."""
        p = self.probabilities(item, theta)
        if p.shape[1] == 2:
            # A wrong answer is a failure to know and then to guess, and only the first depends on theta.
            knows = (p[:, 1] - self.guessing[item]) / (1 - self.guessing[item])
            share = knows / p[:, 1] if self.guessing[item] else 1.0
            slopes = np.stack([-knows, share * p[:, 0]], axis=1)
        else:
            slopes = log_probability_slopes(p, self.graded[item])
        return p, slopes * self.discrimination[:, item, None, None]

    def expected_score(self, item: int, theta: ArrayLike) -> np.ndarray:
        """E[Y | theta] with categories scored 0, 1, ..., of shape (draws, n)."""
        return np.arange(self.n_categories[item], dtype=float) @ self.probabilities(item, theta)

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


def item_bank(source: ItemSource, max_draws: int | None = None) -> ItemBank:
    """The items of a fit (at most `max_draws` evenly spaced draws), of an item table or of its file.

    Examples
    --------
    >>> table = pd.DataFrame({"item": ["q"], "model": "3pl", "discrimination": 1, "difficulty": 0})
    >>> item_bank(table.assign(guessing=0.2)).expected_score(0, [0.0]).round(6).tolist()
    [[0.6]]
    """
    check_max_draws(max_draws)
    if isinstance(source, ItemBank):
        return source.at(spaced(source.n_draws, max_draws))
    if isinstance(source, xr.DataTree):
        record = read_record(source)
        draws = item_model_draws(source, max_draws)
        model, items = record.scores, record.data.items
        return ItemBank(
            items,
            (model,) * len(items),
            record.data.n_categories,
            np.full(len(items), model == "grm"),
            draws.discrimination,
            draws.intercept,
            np.zeros(len(items)),
        )
    if not isinstance(source, pd.DataFrame | str | os.PathLike | ItemTable):
        raise TypeError(f"Expected a fit, an item table or the path of one, not {type(source).__name__}.")
    table = source if isinstance(source, ItemTable) else read_item_table(source)
    intercept = -np.repeat(table.discrimination, table.n_categories - 1) * table.difficulty
    return ItemBank(
        table.items,
        table.models,
        table.n_categories,
        table.graded,
        table.discrimination[None],
        intercept[None],
        table.guessing,
    )
