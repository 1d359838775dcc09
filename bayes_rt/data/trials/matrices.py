"""The terms of a formula become design matrices."""

import itertools
import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from .. import limits
from ..columns import find_column, label_position, matching, read_levels
from ..contrasts import Contrast, check_rank, is_factor, numeric_predictor, read_factor, term_names
from ..names import listing
from ..value_labels import labelled
from .formulas import Part, Term, Varying, evaluate, parse
from .predictors import Coding, GroupTerm, Predictor


@dataclass(frozen=True)
class Source:
    """The rows and the stated contrasts that formulas draw on.

    `used` collects the columns that they name, tidied, and `coding` how these became numbers. New rows
    follow the `coding` and the grouping factors' `levels` of the `fitted` ones.
    """

    frame: pd.DataFrame
    contrasts: Mapping[str, Any]
    coding: Coding = field(default_factory=Coding)
    fitted: "Source | None" = None
    levels: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    centred: bool = False
    used: dict[str, Any] = field(default_factory=dict)
    numeric_columns: dict[str, np.ndarray] = field(default_factory=dict)

    def column(self, name: str) -> pd.Series:
        """Find a column in any letter case, under the formula's spelling."""
        return self.frame[find_column(self.frame.columns, name, "formula")].rename(name)

    def predictor(self, name: str) -> pd.Series:
        """A column that stands in a formula by itself, and is a factor if all its values have labels."""
        return labelled(self.frame, find_column(self.frame.columns, name, "formula")).rename(name)

    def numbers(self, name: str) -> np.ndarray:
        """Read a numeric predictor."""
        values = numeric_predictor(column := self.column(name))
        self.numeric_columns[name] = values
        self.used.setdefault(name, column.to_numpy() if column.dtype.kind in "biuf" else values)
        return values

    def moments(self, name: str, node: Any) -> list[float]:
        if name not in self.coding.moments:
            values = evaluate(node, self.fitted or self)
            self.coding.moments[name] = [float(np.mean(values)), float(np.std(values, ddof=1))]
        return self.coding.moments[name]

    def is_factor(self, part: Part) -> bool:
        if part.column is None or part.as_factor:
            return part.as_factor
        if self.fitted:
            return part.column in self.coding.contrasts and part.name not in self.coding.origins
        column = self.predictor(part.column)
        return bool(matching(self.contrasts, part.column)) or _is_logical(column) or is_factor(column)

    def factor(self, name: str) -> tuple[np.ndarray, Contrast]:
        """Each row's level of a factor, and its contrast."""
        column = self.predictor(name)
        codes, labels = read_levels(column, "predictor")
        if self.fitted:
            contrast = self.coding.contrasts[name]
            places = [label_position(contrast.levels, label, f"level of {name}") for label in labels]
            return np.array(places)[codes], contrast
        self.keep_labels(column, codes, labels)
        stated = matching(self.contrasts, name)
        contrast = read_factor(column, self.contrasts[stated[0]] if stated else None)[1]
        if _is_logical(column) and not stated:  # True against False needs no suffix
            contrast = replace(contrast, suffixes=[""])
        self.coding.contrasts[name] = contrast
        return codes, contrast

    def numeric(self, part: Part) -> np.ndarray:
        """The values of a numeric column or of an expression."""
        if part.column is None:
            with np.errstate(all="ignore"):
                values = evaluate(part.node, self)
            values = numeric_predictor(pd.Series(values, self.frame.index, name=part.name))
        else:
            values = self.numbers(part.column)
        if not self.fitted:
            self.coding.origins[part.name] = 0.0 if values.min() <= 0 <= values.max() else values.mean()
        return values - self.coding.origins.get(part.name, 0.0) if self.centred else values

    def grouping(self, columns: tuple[str, ...]) -> tuple[np.ndarray, tuple[str, ...]]:
        """Each row's level of a grouping factor, and the levels."""
        known = self.levels.get(term_names([":".join(columns)])[0], ())
        if self.fitted and not all(matching(self.frame.columns, name) for name in columns):
            return np.full(len(self.frame), -1), known
        codes, levels = np.zeros(len(self.frame), np.int64), [""]
        for name in columns:
            within, labels = read_levels(self.column(name), "grouping factor")
            self.keep_labels(self.column(name), within, labels)
            pairs, codes = np.unique(codes * len(labels) + within, return_inverse=True)
            texts = labels.tolist()
            levels = [f"{levels[pair // len(texts)]}:{texts[pair % len(texts)]}" for pair in pairs]
        found = tuple(level[1:] for level in levels)
        return (pd.Index(known).get_indexer(found)[codes], known) if self.fitted else (codes, found)

    def keep_labels(self, column: pd.Series, codes: np.ndarray, labels: pd.Index) -> None:
        """Record a column of labels without its stray spaces."""
        name = str(column.name)
        if isinstance(column.dtype, pd.CategoricalDtype):
            self.used[name] = pd.Categorical.from_codes(codes, labels, column.cat.ordered)
        else:
            self.used[name] = column.to_numpy() if column.dtype.kind in "biu" else labels[codes]


def _is_logical(column: pd.Series) -> bool:
    return pd.api.types.infer_dtype(column) == "boolean"


def build_predictor(formula: str, source: Source) -> Predictor:
    """Build the matrices of one right-hand side."""
    terms, brackets = parse(formula)
    coding: dict[str, str] = {}
    matrix, names = _matrix(terms, source, coding)
    if not source.fitted:
        check_rank(matrix, names)
    by_factor: dict[frozenset[str], list[Varying]] = {}
    for bracket in brackets:
        by_factor.setdefault(frozenset(bracket.factor), []).append(bracket)
    groups = tuple(_group_term(members, source, coding) for members in by_factor.values())
    return Predictor(formula.strip(), matrix, names, groups, coding)


def _group_term(brackets: list[Varying], source: Source, coding: dict[str, str]) -> GroupTerm:
    factor = ":".join(brackets[0].factor)
    codes, levels = source.grouping(brackets[0].factor)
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
    return GroupTerm(term_names([factor])[0], levels, codes, np.hstack(matrices), tuple(names), tuple(blocks))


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
    if part.column is None or not source.is_factor(part):
        return {part.name: source.numeric(part)}, False
    codes, contrast = source.factor(part.column)
    limits.check_size("cells in a design matrix", len(codes) * len(contrast.levels), limits.MAX_CELLS)
    # A number for each level makes a numeric predictor.
    is_numbered = contrast.suffixes == [""] and not contrast.description.startswith("treatment contrasts: ")
    if has_margin or is_numbered:
        coding[part.column] = contrast.description
        weights = np.array(contrast.weights).T
        return {part.name + end: w[codes] for end, w in zip(contrast.suffixes, weights, strict=True)}, False
    coding.setdefault(part.column, f"one indicator for each of {listing(contrast.levels)}")
    return {f"{part.name}[{level}]": codes == k for k, level in enumerate(contrast.levels)}, True
