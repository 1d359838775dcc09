"""The terms of a formula become design matrices."""

import itertools
import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from .. import limits
from ..columns import find_column, matching, read_levels
from ..names import listing
from .contrasts import check_rank, is_factor, numeric_predictor, read_factor, term_names
from .formulas import Part, Term, Varying, evaluate, parse
from .records import GroupTerm, Predictor


@dataclass(frozen=True)
class Source:
    """The trials and contrasts that formulas draw on. `used` collects the columns they name, tidied."""

    frame: pd.DataFrame
    contrasts: Mapping[str, Any]
    used: dict[str, Any] = field(default_factory=dict)

    def column(self, name: str) -> pd.Series:
        """Find a column in any letter case, under the formula's spelling."""
        return self.frame[find_column(self.frame.columns, name, "formula")].rename(name)

    def numbers(self, name: str) -> np.ndarray:
        """Read a numeric predictor."""
        values = numeric_predictor(column := self.column(name))
        self.used.setdefault(name, column.to_numpy() if column.dtype.kind in "biuf" else values)
        return values

    def keep_labels(self, name: str, codes: np.ndarray, labels: pd.Index) -> None:
        """Record a column of labels without its stray spaces."""
        column = self.column(name)
        if isinstance(column.dtype, pd.CategoricalDtype):
            self.used[name] = pd.Categorical.from_codes(codes, labels, column.cat.ordered)
        else:
            self.used[name] = column.to_numpy() if column.dtype.kind in "biu" else labels[codes]


def build_predictor(formula: str, source: Source) -> Predictor:
    """Build the matrices of one right-hand side."""
    terms, brackets = parse(formula)
    coding: dict[str, str] = {}
    matrix, names = _matrix(terms, source, coding)
    check_rank(matrix, names)
    by_factor: dict[frozenset[str], list[Varying]] = {}
    for bracket in brackets:
        by_factor.setdefault(frozenset(bracket.factor), []).append(bracket)
    groups = tuple(_group_term(members, source, coding) for members in by_factor.values())
    return Predictor(formula.strip(), matrix, names, groups, coding)


def _group_term(brackets: list[Varying], source: Source, coding: dict[str, str]) -> GroupTerm:
    factor = ":".join(brackets[0].factor)
    codes, levels = np.zeros(len(source.frame), np.int64), [""]
    for name in brackets[0].factor:
        own, labels = read_levels(source.column(name), "grouping factor")
        source.keep_labels(name, own, labels)
        pairs, codes = np.unique(codes * len(labels) + own, return_inverse=True)
        texts = labels.tolist()
        levels = [f"{levels[pair // len(texts)]}:{texts[pair % len(texts)]}" for pair in pairs]
    if len(levels) < 2:
        raise ValueError(f"The grouping factor {factor!r} has one level; leave (...|{factor}) out.")
    matrices, names, blocks = [], list[str](), list[int]()
    for bracket in brackets:
        matrix, added = _matrix(bracket.terms, source, coding)
        if not added:
            raise ValueError(f"A bracket for {factor!r} has no terms; (1|{factor}) gives varying intercepts.")
        if twice := [name for name in added if name in names]:
            raise ValueError(
                f"{listing(twice)} varies over {factor!r} in two brackets. Each bracket has an intercept "
                f"unless it starts with 0, as in (1|{factor}) + (0 + x|{factor})."
            )
        first = max(blocks, default=-1) + 1
        blocks += [first if bracket.correlated else first + k for k in range(len(added))]
        matrices.append(matrix)
        names += added
    labels_of_levels = tuple(level[1:] for level in levels)
    return GroupTerm(
        term_names([factor])[0], labels_of_levels, codes, np.hstack(matrices), tuple(names), tuple(blocks)
    )


def _matrix(terms: list[Term], source: Source, coding: dict[str, str]) -> tuple[np.ndarray, tuple[str, ...]]:
    """Multiply out the terms. As in R, a factor keeps all its levels where its margin is not in the model."""
    n = len(source.frame)
    present = [set(term) for term in terms]
    columns: list[Any] = [np.empty((n, 0))]
    names: list[str] = []
    for term in terms:
        blocks = []
        for part in term:
            block, all_levels = _block(part, source, coding, has_margin=set(term) - {part} in present)
            blocks.append(block)
            if all_levels and len(term) == 1:
                present.append(set())  # its indicators add up to an intercept
        width = len(names) + math.prod(map(len, blocks))
        limits.check_size("columns in a design matrix", width, limits.MAX_TERMS)
        limits.check_size("cells in a design matrix", n * width, limits.MAX_CELLS)
        for choice in itertools.product(*(block.items() for block in blocks)):
            names.append(":".join(name for name, _ in choice) or "Intercept")
            columns.append(math.prod((values for _, values in choice), start=np.ones(n)))
    return np.column_stack(columns), term_names(names)


def _block(
    part: Part, source: Source, coding: dict[str, str], has_margin: bool
) -> tuple[dict[str, Any], bool]:
    """Return a part's columns by name, and whether they are indicators of all its levels."""
    if part.column is None:
        with np.errstate(all="ignore"):
            values = evaluate(part.node, source.numbers)
        return {part.name: numeric_predictor(pd.Series(values, source.frame.index, name=part.name))}, False
    column = source.column(part.column)
    stated = matching(source.contrasts, part.column)
    if not (stated or part.as_factor or is_factor(column)):
        return {part.name: source.numbers(part.column)}, False
    choice = source.contrasts[stated[0]] if stated else None
    codes, contrast = read_factor(column, choice)
    source.keep_labels(part.column, *read_levels(column, "predictor"))
    limits.check_size("cells in a design matrix", len(codes) * len(contrast.levels), limits.MAX_CELLS)
    if has_margin or isinstance(choice, Mapping):
        coding[part.column] = contrast.description
        weights = np.array(contrast.weights).T
        return {part.name + end: w[codes] for end, w in zip(contrast.suffixes, weights, strict=True)}, False
    coding.setdefault(part.column, f"one indicator for each of {listing(contrast.levels)}")
    return {f"{part.name}[{level}]": codes == k for k, level in enumerate(contrast.levels)}, True
