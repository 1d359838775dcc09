"""A spec's keys are the arguments of the public functions, so a new option needs no entry here."""

import collections.abc
import importlib
import inspect
import operator
import types
import typing
from collections.abc import Callable
from dataclasses import dataclass

_TOML_TYPES: dict[object, tuple[type, ...]] = {
    bool: (bool,),
    int: (int,),
    float: (float, int),
    str: (str,),
    collections.abc.Sequence: (list,),
    collections.abc.Mapping: (dict,),
    types.NoneType: (),
}
_WORDS = {
    bool: "true or false",
    int: "a whole number",
    float: "a number",
    str: "text in quotes",
    list: "a list in [ ]",
    dict: "a table in { }",
}


@dataclass(frozen=True)
class Key:
    """Whether an argument must be given, and the TOML types that suit it; none if its function decides."""

    required: bool = False
    types: tuple[type, ...] = ()

    def accepts(self, value: object) -> bool:
        return not self.types or type(value) in self.types

    def describe(self) -> str:
        return " or ".join(_WORDS[kind] for kind in self.types if kind is not int or float not in self.types)


def function_named(name: str) -> Callable:
    """A public function, or a method such as ``Responses.from_wide``. This imports its module."""
    return operator.attrgetter(name)(importlib.import_module("..", __package__))


def _types(annotation: object) -> tuple[type, ...]:
    """The TOML types of an annotation, with `object` for any that the function must judge itself."""
    if isinstance(annotation, typing.TypeAliasType):
        return _types(annotation.__value__)
    if typing.get_origin(annotation) in (types.UnionType, typing.Union):
        return tuple(kind for part in typing.get_args(annotation) for kind in _types(part))
    return _TOML_TYPES.get(typing.get_origin(annotation) or annotation, (object,))


def keys_of(function: str, *without: str) -> dict[str, Key]:
    """The arguments of a public function, less those that the command line supplies itself.

    Examples
    --------
    >>> keys_of("read_table")["skip"].describe()
    'a whole number'
    """
    keys = {}
    for name, parameter in inspect.signature(function_named(function)).parameters.items():
        if name not in without:
            kinds = tuple(dict.fromkeys(_types(parameter.annotation)))
            keys[name] = Key(parameter.default is parameter.empty, () if object in kinds else kinds)
    return keys
