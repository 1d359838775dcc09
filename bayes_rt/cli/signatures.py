"""The arguments of the public functions, which are a spec's keys.

They are read from the source text, since importing a builder loads PyMC and a typo should not wait for that.
"""

import ast
import functools
import importlib
import operator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

_PACKAGE = Path(__file__).parents[1]
_TOML_TYPES: dict[str, tuple[type, ...]] = {
    "bool": (bool,),
    "int": (int,),
    "float": (float, int),
    "str": (str,),
    "Sequence": (list,),
    "Mapping": (dict,),
    "xr.DataTree": (str,),  # the path of a saved fit
    **dict.fromkeys(("None", "np.random.Generator", "pm.Model"), ()),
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

    def accepts(self, value: Any) -> bool:
        return not self.types or type(value) in self.types

    def describe(self) -> str:
        return " or ".join(_WORDS[own] for own in self.types if own is not int or float not in self.types)


@functools.cache
def _statements(path: Path) -> list[Any]:
    return ast.parse(path.read_bytes()).body


@functools.cache
def _modules() -> dict[str, str]:
    imports = [node for node in _statements(_PACKAGE / "__init__.pyi") if isinstance(node, ast.ImportFrom)]
    return {alias.name: str(node.module) for node in imports for alias in node.names}


def _definition(name: str) -> Any:
    """The syntax tree of a public function, or of a method such as ``Responses.from_wide``."""
    parts = name.split(".")
    body = _statements(_PACKAGE.joinpath(*_modules()[parts[0]].split(".")).with_suffix(".py"))
    for part in parts:
        found = next(node for node in body if getattr(node, "name", None) == part)
        body = found.body
    return found


def function_named(name: str) -> Any:
    """The public function itself. This imports its module."""
    module = importlib.import_module(f"..{_modules()[name.split('.')[0]]}", __package__)
    return operator.attrgetter(name)(module)


def _types(annotation: Any) -> tuple[type, ...]:
    if isinstance(annotation, ast.BinOp):
        return (*_types(annotation.left), *_types(annotation.right))
    name = ast.unparse(annotation.value if isinstance(annotation, ast.Subscript) else annotation)
    return _TOML_TYPES.get(name, (object,))


def keys_of(function: str, *without: str) -> dict[str, Key]:
    """The arguments of a public function, less those that the command line supplies itself.

    Examples
    --------
    >>> keys_of("sample")["target_accept"].describe()
    'a number'
    """
    arguments = _definition(function).args
    defaults = [*[None] * (len(arguments.args) - len(arguments.defaults)), *arguments.defaults]
    keys = {}
    for argument, default in zip(
        [*arguments.args, *arguments.kwonlyargs], [*defaults, *arguments.kw_defaults], strict=True
    ):
        if argument.arg not in ("cls", *without):
            types = tuple(dict.fromkeys(_types(argument.annotation)))
            keys[argument.arg] = Key(default is None, () if object in types else types)
    return keys


def _functions_in(package: str) -> list[str]:
    names = [name for name, module in _modules().items() if module.startswith(package)]
    return [name for name in names if isinstance(_definition(name), ast.FunctionDef)]


def builder_names() -> list[str]:
    """The functions that make a model."""
    return [name for name in _functions_in("models.") if "priors" in keys_of(name)]


def design_names() -> list[str]:
    """The functions that make a design."""
    return _functions_in("data.designs")
