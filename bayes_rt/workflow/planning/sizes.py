"""The sizes of a plan, as a list or as ranges to search."""

import numbers
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ...data.names import whole_number

# Whatever the user's `build` takes: a number, or such as a pair or a dict of subjects and items.
type Size = Any


def describe_size(size: Size) -> str:
    if isinstance(size, Mapping):
        return " x ".join(f"{count} {name}" for name, count in size.items())
    return (
        " x ".join(map(str, size)) if isinstance(size, Sequence) and not isinstance(size, str) else str(size)
    )


def first_way(size: Size) -> Size:
    """Of a size that a search made: the number that was sought."""
    if isinstance(size, Mapping):
        return next(iter(size.values()))
    return size[0] if isinstance(size, tuple) else size


def are_numbers(sizes: Sequence[Size]) -> bool:
    return all(isinstance(size, numbers.Real) for size in sizes)


def listed_sizes(sizes: Sequence[Size], argument: str = "sizes") -> list[Size]:
    """Numbers are sorted, and anything else stays in its order."""
    if isinstance(sizes, str | Mapping | numbers.Number) or not len(sizes):
        raise TypeError(f"{argument}= takes a list of sizes, such as [40, 80, 160], not {sizes!r}.")
    ordered = [size.item() if isinstance(size, np.generic) else size for size in sizes]
    if len(set(map(describe_size, ordered))) < len(ordered):
        raise ValueError(f"{argument}= has a size twice: {ordered}.")
    return sorted(ordered) if are_numbers(ordered) else ordered


@dataclass(frozen=True)
class Range:
    """The whole numbers from `low` to `high` that are a multiple of `step` above `low`."""

    low: int
    high: int
    step: int = 1

    @classmethod
    def of(cls, stated: object) -> "Range":
        if not isinstance(stated, Sequence) or len(stated) not in (2, 3) or not are_numbers(stated):
            raise TypeError(
                "between= takes (low, high) or (low, high, step), such as (20, 400), or one for each of two "
                f'ways, such as {{"subjects": (20, 400), "items": (8, 64)}}. It has {stated!r}.'
            )
        found = cls(*(whole_number("A size in between=", value) for value in stated))
        if found.high < found.low + found.step:
            raise ValueError(f"between= needs a low size and then a higher one, not {stated!r}.")
        return found

    def at_least(self, size: float) -> int:
        """The first of the range that reaches a size, or else its last."""
        steps = np.clip(np.ceil((size - self.low) / self.step - 1e-9), 0, (self.high - self.low) // self.step)
        return self.low + int(steps) * self.step

    @property
    def last(self) -> int:
        return self.at_least(self.high)

    def spread(self, count: int) -> list[int]:
        """Up to so many sizes, evenly spaced on the log scale."""
        return sorted({self.at_least(size) for size in np.geomspace(self.low, self.high, count)})


@dataclass(frozen=True)
class Ranges:
    """What `between=` says: one range, or two with their names, if a size is a dict and not a pair."""

    first: Range
    second: Range | None = None
    names: tuple[str, ...] = ()

    @classmethod
    def of(cls, between: Sequence[Any] | Mapping[str, Any]) -> "Ranges":
        ways = list(between.values()) if isinstance(between, Mapping) else between
        if isinstance(ways, Sequence) and len(ways) == 2 and all(isinstance(way, Sequence) for way in ways):
            return cls(Range.of(ways[0]), Range.of(ways[1]), tuple(between) * isinstance(between, Mapping))
        return cls(Range.of(between))

    def size(self, first: int, second: int | None) -> Size:
        if second is None:
            return first
        return dict(zip(self.names, (first, second), strict=True)) if self.names else (first, second)

    @property
    def smallest(self) -> Size:
        return self.size(self.first.low, self.second.low if self.second else None)

    @property
    def largest(self) -> Size:
        return self.size(self.first.last, self.second.last if self.second else None)
