"""Errors for misspelt names, and the short lists that messages quote."""

import difflib
import functools
import inspect
from collections.abc import Callable, Iterable
from numbers import Integral, Real


def listing(values: Iterable[object], limit: int = 8) -> str:
    """Quote the first `limit` values and count the rest."""
    shown = [repr(str(value)) if isinstance(value, str) else str(value) for value in values]
    rest = f" and {len(shown) - limit:,} more" if len(shown) > limit else ""
    return ", ".join(shown[:limit]) + rest


def counted(count: int, noun: str) -> str:
    """Write ``1 item`` or ``2 items``."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def brief(value: float) -> str:
    """Three digits, and no exponent for thousands.

    Examples
    --------
    >>> brief(0.12345), brief(7453.2)
    ('0.123', '7,453')
    """
    return f"{value:,.0f}" if 999.5 <= abs(value) < 1e7 else f"{value:.3g}"


def unknown_name(kind: str, name: str, valid: Iterable[str]) -> ValueError:
    """Make the error for a name that is not among the valid ones.

    Examples
    --------
    >>> unknown_name("family", "lognorml", ["normal", "lognormal"])
    ValueError("Unknown family 'lognorml'. Did you mean 'lognormal'? Choices: 'normal', 'lognormal'.")
    """
    choices = [str(choice) for choice in valid]
    folded = {choice.casefold(): choice for choice in choices}
    nearest = difflib.get_close_matches(str(name).casefold(), folded, n=1, cutoff=0.4)
    hint = f" Did you mean {folded[nearest[0]]!r}?" if nearest else ""
    return ValueError(f"Unknown {kind} {name!r}.{hint} Choices: {listing(choices, 30) or 'none'}.")


def check_choice(kind: str, name: str, valid: Iterable[str]) -> None:
    """Raise `unknown_name` unless `name` is valid."""
    choices = list(valid)
    if name not in choices:
        raise unknown_name(kind, name, choices)


def checked_keywords[**P, R](function: Callable[P, R]) -> Callable[P, R]:
    """Make a misspelt keyword argument a TypeError that gives the nearest valid one."""
    parameters = inspect.signature(function).parameters.values()
    if any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters):
        return function
    valid = [parameter.name for parameter in parameters if parameter.name not in ("self", "cls")]

    @functools.wraps(function)
    def checked(*args: P.args, **kwargs: P.kwargs) -> R:
        for name in kwargs:
            if name not in valid:
                raise TypeError(f"{function.__name__}(): {unknown_name('argument', name, valid)}")
        return function(*args, **kwargs)

    return checked


def whole_number(name: str, value: object, least: int = 1) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        raise ValueError(f"{name} must be a whole number of at least {least}, not {value!r}.")
    return int(value)


def check_share(name: str, value: object, example: object) -> None:
    """Refuse anything but a number strictly between 0 and 1."""
    if not isinstance(value, Real) or not 0 < float(value) < 1:
        raise ValueError(f"{name} must lie between 0 and 1, such as {example}, not {value!r}.")
