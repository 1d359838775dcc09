"""Formulas in the style of lme4 become lists of terms.

`formulae` parses them. Its own evaluation is not used: it runs arbitrary Python, and has neither
``||`` nor a record of which group effects are correlated.
"""

import itertools
import operator
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from ..names import unknown_name

_FUNCTIONS: dict[str, Callable[[Any], Any]] = {
    **{name: getattr(np, name) for name in ("log", "log2", "log10", "log1p", "exp", "sqrt", "abs")},
    "I": lambda x: x,
}
_STANDARDISING = ("center", "scale")
_AS_FACTOR = ("C", "factor", "as.factor")
_ARITHMETIC = {"+": np.add, "-": np.subtract, "*": np.multiply, "/": np.divide}
_COMPARISONS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
_OPERATORS: dict[str, Any] = _ARITHMETIC | _COMPARISONS | {"==": operator.eq, "!=": operator.ne}


@dataclass(frozen=True)
class Part:
    """A column, or a function of columns, that enters a term.

    `column` names a plain or ``C()`` column; otherwise `node` is the expression.
    """

    name: str
    column: str | None = None
    as_factor: bool = False
    node: Any = None

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Part) and self.name == other.name

    def __hash__(self) -> int:
        return hash(self.name)


# A term is a product of parts, and the intercept is the empty product.
type Term = tuple[Part, ...]


@dataclass(frozen=True)
class Varying:
    """One bracket such as ``(x | subj)``."""

    terms: list[Term]
    factor: tuple[str, ...]
    correlated: bool


def split_formula(formula: str) -> tuple[str, str]:
    """Split a formula into its outcome and its right-hand side.

    Examples
    --------
    >>> split_formula("rt ~ x + (x|subj)")
    ('rt', 'x + (x|subj)')
    """
    if not isinstance(formula, str):
        raise TypeError(f"A formula is text such as 'rt ~ x + (x|subj)', not {type(formula).__name__}.")
    sides = [side.strip() for side in formula.split("~")]
    if len(sides) != 2 or not all(sides):
        raise ValueError(f"A formula has an outcome, one ~ and predictors, as in 'rt ~ x', not {formula!r}.")
    return sides[0].strip("`"), sides[1]


def parse(formula: str) -> tuple[list[Term], list[Varying]]:
    """Return the population-level terms and the brackets of a right-hand side."""
    from formulae.parser import ParseError, Parser
    from formulae.scanner import ScanError, Scanner
    from formulae.token import Token

    if not isinstance(formula, str) or "~" in formula or formula.count("`") % 2:
        raise ValueError(
            f"Expected the right-hand side of a formula, such as 'x + (1|subj)', not {formula!r}."
        )
    # R writes powers with ^, which the scanner does not know. Quoted names are left alone.
    pieces = formula.split("`")
    pieces[::2] = [piece.replace("^", "**") for piece in pieces[::2]]
    try:
        tokens: list[Any] = []
        for token in Scanner("`".join(pieces)).scan(add_intercept=False):
            if token.kind == "PIPE" and tokens and tokens[-1].lexeme == "|":
                tokens[-1] = Token("PIPE", "||")
            else:
                tokens.append(token)
        parser = Parser(tokens)
        tree = parser.parse()
        if not parser.at_end():
            raise ParseError(f"unexpected {parser.peek().lexeme!r}")
        brackets: list[Varying] = []
        return _side(tree, brackets), brackets
    except (ScanError, ParseError, ValueError) as error:
        raise ValueError(f"Cannot read the formula {formula!r}: {error}") from None


def _kind(node: Any) -> str:
    return node.operator.lexeme if type(node).__name__ == "Binary" else type(node).__name__


def _summands(node: Any, sign: int = 1) -> list[tuple[int, Any]]:
    if _kind(node) in ("+", "-"):
        return [*_summands(node.left, sign), (sign if _kind(node) == "+" else -sign, node.right)]
    if _kind(node) == "Unary":
        return _summands(node.right, sign if node.operator.lexeme == "+" else -sign)
    return [(sign, node)]


def _side(tree: Any, brackets: list[Varying] | None) -> list[Term]:
    """Expand a sum that has an intercept unless it says otherwise. Main effects come first."""
    terms: list[Term] = [()]
    for sign, node in _summands(tree):
        inner = node.expression if _kind(node) == "Grouping" else node
        if inner is not node and _kind(inner) in ("|", "||") and brackets is not None and sign > 0:
            for factor in _expand(inner.right):
                if any(part.column is None for part in factor):
                    raise ValueError("a grouping factor is a column, or columns joined by : or /.")
                columns = tuple(str(part.column) for part in factor)
                brackets.append(Varying(_side(inner.left, None), columns, _kind(inner) == "|"))
        elif _kind(node) == "Literal" and node.value in (0, 1):
            terms = _combine(terms, [()], add=(sign > 0) == (node.value == 1))
        else:
            terms = _combine(terms, _expand(node), add=sign > 0)
    return sorted(terms, key=len)


def _combine(left: list[Term], right: list[Term], add: bool = True) -> list[Term]:
    if not add:
        return [term for term in left if set(term) not in map(set, right)]
    unique: dict[frozenset[Part], Term] = {}
    for term in (*left, *right):
        unique.setdefault(frozenset(term), term)
    if len(unique) > 1000:
        raise ValueError("it has more than 1,000 terms.")
    return list(unique.values())


def _products(left: list[Term], right: list[Term]) -> list[Term]:
    return _combine([], [tuple(dict.fromkeys(a + b)) for a, b in itertools.product(left, right)])


def _expand(node: Any) -> list[Term]:
    kind = _kind(node)
    if kind == "Grouping":
        return _expand(node.expression)
    if kind in ("Variable", "QuotedName", "Call"):
        return [(_part(node),)]
    if kind == "**" and _kind(node.right) == "Literal" and isinstance(node.right.value, int):
        terms = base = _expand(node.left)
        if len(base) == 1:
            raise ValueError(f"write a power as I({_text(node)}).")
        for _ in range(min(node.right.value, len(base)) - 1):
            terms = _combine(terms, _products(terms, base))
        return terms
    if kind in ("|", "||"):
        raise ValueError("group effects stand in their own brackets, as in x + (x|subj).")
    if kind not in ("+", "-", ":", "*", "/"):
        raise ValueError(f"{_text(node)!r} is not a term; arithmetic goes inside I().")
    left, right = _expand(node.left), _expand(node.right)
    if kind == ":":
        return _products(left, right)
    if kind == "/":
        return _combine(left, _products([tuple(itertools.chain(*left))], right))
    terms = _combine(left, right, add=kind != "-")
    return _combine(terms, _products(left, right)) if kind == "*" else terms


def _part(node: Any) -> Part:
    if _kind(node) != "Call":
        return Part(_text(node), _text(node))
    if _text(node.callee) in _AS_FACTOR:
        if [_kind(argument) for argument in node.args] not in (["Variable"], ["QuotedName"]):
            raise ValueError(f"{_text(node.callee)}() takes one column; choose its coding with contrasts=.")
        return Part(_text(node), _text(node.args[0]), as_factor=True)
    return Part(_text(node), node=node)


def _text(node: Any) -> str:
    match _kind(node):
        case "Variable" if node.level is None:
            return node.name.lexeme
        case "QuotedName":
            return node.expression.lexeme.strip("`")
        case "Literal":
            return repr(node.value)
        case "Grouping":
            return f"({_text(node.expression)})"
        case "Unary":
            return node.operator.lexeme + _text(node.right)
        case "Call":
            return f"{_text(node.callee)}({', '.join(map(_text, node.args))})"
        case "Variable" | "Assign":
            raise ValueError("it takes neither name[level] nor keyword arguments; use contrasts=.")
        case symbol:
            return f"{_text(node.left)} {symbol} {_text(node.right)}"


class Values(Protocol):
    """Where an expression gets its numbers."""

    def numbers(self, name: str) -> np.ndarray:
        """A numeric column."""

    def moments(self, name: str, node: Any) -> list[float]:
        """The mean and the SD of a named expression in the fitted rows."""


def _tower(node: Any) -> list[Any]:
    """The operands of a ** b ** c, which the parser groups from the left."""
    return [*_tower(node.left), node.right] if _kind(node) == "**" else [node]


def _power(operands: list[Any], values: Values) -> Any:
    """As in R and Python, powers group from the right, and a sign applies to the whole power after it."""
    base, *rest = operands
    if _kind(base) == "Unary":
        return _power([base.right, *rest], values) * (-1 if base.operator.lexeme == "-" else 1)
    return evaluate(base, values) ** _power(rest, values) if rest else evaluate(base, values)


def evaluate(node: Any, values: Values) -> Any:
    """Compute an expression from a fixed set of functions, so that a formula can run no other code."""
    match _kind(node):
        case "Variable" | "QuotedName":
            return values.numbers(_text(node))
        case "Literal" if isinstance(node.value, int | float):
            return np.float64(node.value)
        case "Grouping":
            return evaluate(node.expression, values)
        case "**" | "Unary":
            return _power(_tower(node), values)
        case "Call":
            name = _text(node.callee).removeprefix("np.")
            if name not in (*_FUNCTIONS, *_STANDARDISING):
                raise unknown_name("function in a formula", name, [*_FUNCTIONS, *_STANDARDISING, *_AS_FACTOR])
            if len(node.args) == 1 and name in _FUNCTIONS:
                return _FUNCTIONS[name](evaluate(node.args[0], values))
            if len(node.args) == 1:
                mean, sd = values.moments(_text(node.args[0]), node.args[0])
                return (evaluate(node.args[0], values) - mean) / (sd if name == "scale" else 1)
        case symbol if symbol in _OPERATORS:
            return 1.0 * _OPERATORS[symbol](evaluate(node.left, values), evaluate(node.right, values))
    raise ValueError(f"Cannot compute {_text(node)!r} in a formula; make it a column of the frame.")
