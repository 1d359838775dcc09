"""Finding the size that a criterion needs: among listed sizes, or by a search along its power curve."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Protocol

import numpy as np
import pandas as pd

from ..studies.replication import Execution, Result, Study
from ..studies.settings import count_failed, share_interval
from .assumptions import Assumptions
from .curves import PowerCurve
from .sizes import Ranges, Size, are_numbers, describe_size

_N_FIRST_SIZES, _N_ROUNDS, _N_CONTOUR = 5, 2, 4
_SIZE_COLUMNS = ["size", "size_lower", "size_upper"]


class Criterion(Protocol):
    """What makes a study a success."""

    @property
    def truths(self) -> tuple[str, ...]:
        """The hypotheses to simulate under. Success counts under the first."""

    @property
    def columns(self) -> tuple[str, ...]:
        """Those that each simulation gives."""

    def study(self, label: str, assumptions: Assumptions, size: Size, truth: str, count: int) -> Study: ...

    def outcomes(self, simulations: pd.DataFrame) -> dict[str, pd.Series]:
        """Which simulations had each outcome, by the name of its chance. The first is success."""


def chances_of(outcomes: dict[str, pd.Series]) -> dict[str, float]:
    """Each share, with its interval."""
    row: dict[str, float] = {}
    for name, hits in outcomes.items():
        low, high = share_interval(hits.sum(), len(hits))
        row |= {name: hits.mean(), f"{name}_lower": low, f"{name}_upper": high}
    return row


@dataclass(eq=False)
class Simulations:
    """All that has been simulated for one criterion under one set of assumptions, by size and truth."""

    criterion: Criterion
    assumptions: Assumptions
    execution: Execution
    sizes: dict[str, Size] = field(default_factory=dict)
    results: dict[tuple[str, str], list[Result]] = field(default_factory=dict)

    def add(self, sizes: Sequence[Size], truths: Sequence[str], count: int) -> None:
        """Simulate so many more at each size under each truth."""
        named = {describe_size(size): size for size in sizes}
        cells = [(name, truth) for name in named for truth in truths]
        studies = [
            # The number so far is in the label, so that a size that is tried again gets new random numbers.
            self.criterion.study(
                f"{name} {truth} from {len(self.results.get((name, truth), ()))}",
                self.assumptions,
                named[name],
                truth,
                count,
            )
            for name, truth in cells
        ]
        self.sizes |= named
        for cell, results in zip(cells, self.execution.run(studies, "Planning")[0], strict=True):
            self.results.setdefault(cell, []).extend(results)

    def complete(self, size: Size, count: int) -> None:
        """See that a size has so many simulations under each truth."""
        for truth in self.criterion.truths:
            if (lacking := count - len(self.results.get((describe_size(size), truth), ()))) > 0:
                self.add([size], [truth], lacking)

    def at(self, size: Size, truth: str = "H1") -> pd.DataFrame:
        columns = [*self.criterion.columns, "status", "problem"]
        return pd.DataFrame(self.results[describe_size(size), truth], columns=columns)

    def successes(self, size: Size) -> pd.Series:
        return next(iter(self.criterion.outcomes(self.at(size)).values()))

    def chances(self, size: Size, truth: str = "H1") -> dict[str, float]:
        return chances_of(self.criterion.outcomes(self.at(size, truth)))

    def curve(self, sizes: dict[float, Size], power: float) -> PowerCurve:
        """Through some sizes, each under the number that stands for it."""
        hits = [self.successes(size) for size in sizes.values()]
        return PowerCurve.fitted(list(sizes), [one.sum() for one in hits], list(map(len, hits)), power)

    def tables(self, order: Sequence[Size]) -> tuple[pd.DataFrame, pd.DataFrame]:
        """A row for each size and truth, and one for each simulation."""
        rows, frames = [], []
        for size in order:
            for truth in (t for t in self.criterion.truths if (describe_size(size), t) in self.results):
                labels = {"size": size} | ({"truth": truth} if len(self.criterion.truths) > 1 else {})
                frame, failed = self.at(size, truth), count_failed(self.results[describe_size(size), truth])
                rows.append(
                    labels | self.chances(size, truth) | {"simulations": len(frame), "failed": failed}
                )
                frames.append(pd.DataFrame([labels] * len(frame)).join(frame))
        return pd.DataFrame(rows), pd.concat(frames, ignore_index=True)


@dataclass(frozen=True, eq=False)
class Answer:
    """The size found, or None.

    `shown` is the size that the text describes: the one found, or else the best. `chance` is that of success
    there, with its interval. `along` is the power curve through that size, up to `largest`.
    """

    size: Size
    size_range: tuple[Size, Size]
    shown: Size
    chance: tuple[float, ...]
    order: list[Size]
    along: PowerCurve | None = None
    largest: float = math.nan
    curve: pd.DataFrame | None = None
    contour: pd.DataFrame | None = None


def among(simulations: Simulations, sizes: list[Size], power: float, count: int) -> Answer:
    """The first of some sizes that is enough."""
    simulations.add(sizes, simulations.criterion.truths, count)
    chances = np.array([list(simulations.chances(size).values())[:3] for size in sizes])
    size, assured, hoped = (sizes[enough.argmax()] if enough.any() else None for enough in power <= chances.T)
    place = int(chances[:, 0].argmax()) if size is None else sizes.index(size)
    found = (size, (hoped, assured), sizes[place], tuple(chances[place]), sizes)
    if size is not None or len(sizes) < 2 or not are_numbers(sizes) or sizes[0] <= 0:
        return Answer(*found)
    return Answer(*found, simulations.curve({size: size for size in sizes}, power), sizes[-1])


class _Line:
    """The search along the first way, at one size of the second."""

    def __init__(self, simulations: Simulations, ranges: Ranges, second: int | None, power: float) -> None:
        self._simulations, self._ranges, self._second, self._power = simulations, ranges, second, power
        self._tried: dict[float, Size] = {}

    def _simulate(self, firsts: Iterable[int], truths: Sequence[str], count: int) -> None:
        new = {first: self._ranges.size(first, self._second) for first in firsts}
        self._simulations.add(list(new.values()), truths, count)
        self._tried.update(new.items())
        self.curve = self._simulations.curve(self._tried, self._power)

    def search(self, truths: Sequence[str], count: int) -> None:
        """A few simulations all over the range, more on both sides of the crossing, and then more at it."""
        span = self._ranges.first
        self._simulate(span.spread(_N_FIRST_SIZES), truths, max(count // 4, 2))
        self._simulate(map(span.at_least, self.curve.size()[1:]), ["H1"], -(-count // 2))
        self.sharpen(count)

    def sharpen(self, count: int) -> None:
        for _ in range(_N_ROUNDS):
            self._simulate([self._ranges.first.at_least(self.curve.size()[0])], ["H1"], count)

    @property
    def needed(self) -> list[int | None]:
        """The size needed and the ends of its interval; None beyond the range."""
        span = self._ranges.first
        return [span.at_least(size) if size <= span.last else None for size in self.curve.size()]

    def answer(self) -> Answer:
        span = self._ranges.first
        size, lower, upper = (first and self._ranges.size(first, self._second) for first in self.needed)
        shown, grid = self.needed[0] or span.last, span.spread(80)
        table = pd.DataFrame(self.curve.at(grid).T, columns=["chance", "chance_lower", "chance_upper"])
        table.insert(0, "size", grid)
        order = [self._ranges.size(int(first), self._second) for first in sorted({*self._tried, shown})]
        found = size, (lower, upper), self._ranges.size(shown, self._second)
        return Answer(*found, tuple(self.curve.at([shown])[:, 0]), order, self.curve, span.last, table)


def _contour(
    simulations: Simulations, ranges: Ranges, seconds: list[int], power: float, count: int
) -> Answer:
    """The answer at the pair on the contour that has the smallest product."""
    lines = {second: _Line(simulations, ranges, second, power) for second in seconds}
    for line in lines.values():
        line.search(["H1"], -(-count // 2))

    def cost(second: int) -> tuple[float, float]:
        line = lines[second]
        return second * (line.needed[0] or math.inf), -line.curve.at([ranges.first.last])[0, 0]

    # The cheapest may look so by luck, which new simulations undo.
    lines[min(lines, key=cost)].sharpen(count)
    answers, name = (
        {n: line.answer() for n, line in lines.items()},
        ranges.names[1] if ranges.names else "second",
    )
    contour = pd.DataFrame([line.needed for line in lines.values()], None, _SIZE_COLUMNS, float)
    contour.insert(0, name, seconds)
    curves = pd.concat({n: answer.curve for n, answer in answers.items()}, names=[name, None])
    order = [size for answer in answers.values() for size in answer.order]
    curve = curves.reset_index(0).reset_index(drop=True)
    return replace(answers[min(lines, key=cost)], order=order, curve=curve, contour=contour)


def within(simulations: Simulations, ranges: Ranges, power: float, count: int) -> Answer:
    """The size needed in one range or two."""
    if ranges.second is None:
        line = _Line(simulations, ranges, None, power)
        line.search(simulations.criterion.truths, count)
        answer = line.answer()
    else:
        answer = _contour(simulations, ranges, ranges.second.spread(_N_CONTOUR), power, count)
    simulations.complete(answer.shown, count)
    return answer
