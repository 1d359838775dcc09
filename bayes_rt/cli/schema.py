"""Which tables and keys a spec may have.

The tables below are held to the real functions by a test. The functions give the keys. Where that takes
PyMC, they are checked only once the data are read, so that a fault in the data is found first.
"""

import functools
import os
import re
import tomllib
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from ..data import check_choice, limits, unknown_name
from ..data.columns import as_list
from ..data.files.sources import find_files
from ..data.names import listing
from .signatures import Key, keys_of

TABLES = ("data", "design", "simulate", "model", "priors", "sample", "calibrate", "plan")
# The kind of data that each builder takes and each design makes.
MODELS = {
    **dict.fromkeys(("pcm", "rsm", "gpcm", "grm", "hm", "bihm"), "test"),
    **dict.fromkeys(("mixed_model", "guessing_mixture", "joint_model"), "trials"),
}
DESIGNS = {"persons_by_items": "test", "latin_square": "trials", "between_subjects": "trials"}
# A table's keys are those of the first function that one of its keys calls for, or else of the last.
FUNCTIONS: dict[str, dict[str, tuple[str, ...]]] = {
    "data": {"Responses.from_long": ("item", "score"), "Responses.from_wide": ()},
    "simulate": {"simulate": ()},
    "sample": {"sample": ()},
    "calibrate": {"calibrate_bayes_factor": ("null",), "calibrate": ()},
    "plan": {
        "plan_sequential": ("looks",),
        "plan_precision": ("parameter", "width", "reliability"),
        "plan_sample_size": (),
    },
}
# The arguments by which a model of trials reads its data. They may stand in [data] or in [model].
TRIAL_READING = ("time", "time_unit", "time_limit", "missing_times", "check_times", "correct", "contrasts")
# Arguments that are Python objects, or that the command line sets.
_SUPPLIED = (
    *("path", "frame", "data", "trials", "priors", "model", "alternative", "build"),
    *("generator", "generators", "executor", "checkpoint", "progress"),
)
_FILES = {"model": ("fixed_items",), "plan": ("pilot", "sampling_priors")}
_MAX_BYTES = 10_000_000
_BACKSLASH = "In double quotes a backslash starts an escape. Write a path with /, or put it in single quotes."
_SYNTAX = (
    'Text needs straight "quotes" and paths a /, not a backslash; write true, false, inf and nan in lower '
    "case, and decimals as 0.5."
)


@dataclass(frozen=True)
class Spec:
    """The tables of a spec. Their values are checked by the functions that get them."""

    path: Path
    tables: Mapping[str, dict[str, Any]]

    def table(self, name: str) -> dict[str, Any]:
        return dict(self.tables.get(name, {}))

    @property
    def is_test(self) -> bool:
        """Whether the data are of persons by items, and not of trials."""
        return "model" not in self.tables or MODELS[self.tables["model"]["name"]] == "test"

    @functools.cached_property
    def checked(self) -> "Spec":
        """This spec, once the keys of all its tables have been found valid. This loads PyMC."""
        for table in self.tables:
            if table != "priors":
                _check_keys(self, table)
        return self

    def function(self, table: str) -> str:
        """The public function that a table's keys are for."""
        stated = self.table(table)
        if table in ("model", "design"):
            return stated["name"]
        return next(name for name, keys in FUNCTIONS[table].items() if not keys or stated.keys() & keys)

    def data_source(self) -> Path | list[Path]:
        """The file, glob or folder that [data] names, or a list of them."""
        stated = self.tables["data"]["file"]
        paths = [self._path(str(name), "[data] file") for name in as_list(stated)]
        return paths if isinstance(stated, list) else paths[0]

    def files(self, *tables: str) -> dict[str, Path]:
        """The files that these tables name, by key. The data's are in `data_source`."""
        return {
            key: self._path(stated, f"[{table}] {key}")
            for table in tables
            for key in _FILES.get(table, ())
            if isinstance(stated := self.table(table).get(key), str)
        }

    def inputs(self, command: str) -> list[Path]:
        """Every file that a command reads."""
        data = find_files(self.data_source()) if "data" in self.tables else []
        return [*data, *self.files("model", command).values()]

    def _path(self, stated: str, where: str) -> Path:
        if re.search(r"[\b\t\n\f\r]", stated):
            raise ValueError(f"{where} was read as {stated!r}. {_BACKSLASH}")
        path = self.path.parent / Path(stated.replace("\\", "/")).expanduser()
        if not path.exists() and not re.search(r"[*?]", stated):
            raise FileNotFoundError(f"{where}: there is no file {path}. Paths start from the spec's folder.")
        return path


def valid_keys(spec: Spec, table: str) -> dict[str, Key]:
    """The keys that a table of this spec may have."""
    keys, name = keys_of(spec.function(table), *_SUPPLIED), {"name": Key(required=True, types=(str,))}
    match table:
        case "data":
            meaning = keys if spec.is_test else {key: keys.get(key, Key()) for key in TRIAL_READING}
            return (
                {"file": Key(required=True, types=(str, list))} | meaning | keys_of("read_table", *_SUPPLIED)
            )
        case "model" if spec.is_test:
            return name | keys | keys_of("person_covariates", "data", "covariates")
        case "model":
            return name | _optional(keys, spec.table("data"))
        case "design":
            # The sizes of a plan stand in for those of its design.
            return name | _optional(keys, ("subjects", "persons", "items") if "plan" in spec.tables else ())
        case "calibrate":
            return keys | {"null": Key(types=(dict,))}
    return keys


def _optional(keys: dict[str, Key], names: Mapping[str, object] | tuple[str, ...]) -> dict[str, Key]:
    return {name: replace(key, required=False) if name in names else key for name, key in keys.items()}


def _check_name(tables: Mapping[str, Any], table: str, choices: Mapping[str, str]) -> None:
    if "name" not in tables.get(table, {}):
        raise ValueError(f'The spec needs [{table}] with name = "...", one of {listing(choices, 20)}.')
    check_choice(table, tables[table]["name"], choices)


def _misplaced(spec: Spec, table: str, key: str) -> ValueError:
    others = [t for t in TABLES if t not in (table, "priors") and (t in spec.tables or t == "sample")]
    if homes := [f"[{other}]" for other in others if key in valid_keys(spec, other)]:
        return ValueError(f"The key {key!r} belongs in {' or '.join(homes)}, not in [{table}].")
    return ValueError(f"[{table}]: {unknown_name('key', key, valid_keys(spec, table))}")


def _check_keys(spec: Spec, table: str) -> None:
    keys, stated = valid_keys(spec, table), spec.table(table)
    for key, value in stated.items():
        if key not in keys:
            raise _misplaced(spec, table, key)
        if not keys[key].accepts(value):
            raise ValueError(f"[{table}] {key} takes {keys[key].describe()}, not {value!r}.")
    if lacking := [name for name, key in keys.items() if key.required and name not in stated]:
        raise ValueError(f"[{table}] needs {listing(lacking)}.")


def _check_source(spec: Spec) -> None:
    if ("data" in spec.tables) == ("design" in spec.tables):
        raise ValueError("A spec needs either [data], to read a file, or [design], to simulate; not both.")
    if "design" in spec.tables:
        _check_name(spec.tables, "design", DESIGNS)
        fitting = [name for name, kind in DESIGNS.items() if kind == MODELS[spec.function("model")]]
        if spec.function("design") not in fitting:
            raise ValueError(f"The model {spec.function('model')} takes the design {' or '.join(fitting)}.")
        _check_keys(spec, "design")
        return
    if idle := sorted(spec.tables.keys() & {"simulate", "plan"}):
        raise ValueError(f"[{idle[0]}] works on a [design], in place of [data].")
    if not spec.is_test and (twice := spec.table("data").keys() & spec.table("model").keys()):
        raise ValueError(f"{listing(sorted(twice))} stands in both [data] and [model]. Keep one.")
    _check_keys(spec, "data")
    # Reading would stop for want of a key that only stands in the wrong table.
    if (
        spec.table("model").keys() & valid_keys(spec, "data").keys() - spec.table("data").keys()
        and spec.is_test
    ):
        _check_keys(spec, "model")


def _parsed(path: Path) -> Spec:
    if not path.is_file():
        raise FileNotFoundError(f"There is no spec file {path}.")
    limits.check_size("bytes for a spec", path.stat().st_size, _MAX_BYTES)
    try:
        tables = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except UnicodeDecodeError:
        raise ValueError("This is not a text file in UTF-8, which TOML requires. Save it so.") from None
    except tomllib.TOMLDecodeError as error:
        raise ValueError(f"This is not valid TOML: {error}. {_SYNTAX}") from None
    for name, content in tables.items():
        if not isinstance(content, dict):
            raise ValueError(f"{name} = ... must stand below a heading such as [data], in single brackets.")
        check_choice("table", name, TABLES)
    return Spec(path, tables)


def read_spec(path: str | os.PathLike[str]) -> Spec:
    """Read a TOML spec, and check its tables and the keys of its data or design. It runs no code."""
    spec = _parsed(Path(path).expanduser())
    _check_name(spec.tables, "model", MODELS)
    _check_source(spec)
    if spec.is_test and spec.table("model").keys() & {"contrasts", "covariates"} == {"contrasts"}:
        raise ValueError("[model] contrasts codes the covariates, and there are none.")
    return spec


def read_data_spec(path: Path) -> Spec:
    """Read only the [data] of a spec. It may leave out what the columns mean, for a fit to supply."""
    spec = Spec(path, {"data": _parsed(path).table("data")})
    if "file" not in spec.table("data") or spec.table("data").keys() - {"file", *keys_of("read_table")}:
        _check_keys(spec, "data")
    return spec
