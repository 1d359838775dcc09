"""Which tables and keys a spec may have. Nothing here imports PyMC."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from ..data import check_choice, unknown_name
from ..data.names import listing
from .parsing import input_path, parse
from .signatures import Key, builder_names, design_names, keys_of

TABLES = ("data", "design", "simulate", "model", "priors", "sample", "calibrate", "plan")
# Arguments that are Python objects, or that the command line sets.
_SUPPLIED = (
    *("path", "frame", "data", "trials", "priors", "model", "alternative", "build"),
    *("generator", "generators", "executor", "checkpoint", "progress"),
)
_FILES = {"data": ("file",), "model": ("fixed_items",), "plan": ("pilot", "sampling_priors")}
_TEXT = Key(required=True, types=(str,))


@dataclass(frozen=True)
class Spec:
    """A spec whose tables and keys are valid. Its values are checked by the functions that get them."""

    path: Path
    tables: Mapping[str, dict[str, Any]]

    def table(self, name: str) -> dict[str, Any]:
        return dict(self.tables.get(name, {}))

    @property
    def is_test(self) -> bool:
        """Whether the model is of persons by items, and not of trials."""
        return "trials" not in keys_of(self.tables["model"]["name"])

    def function(self, table: str) -> str:
        """The public function that a table's keys are for."""
        stated = self.table(table)
        match table:
            case "model" | "design":
                return stated["name"]
            case "data":
                is_long = "scores" not in stated and stated.keys() & {"item", "score"}
                return "Responses.from_long" if is_long else "Responses.from_wide"
            case "calibrate" if "null" in stated:
                return "calibrate_bayes_factor"
            case "plan" if "looks" in stated:
                return "plan_sequential"
            case "plan":
                is_precision = "null" not in stated and stated.keys() & {"parameter", "width"}
                return "plan_precision" if is_precision else "plan_sample_size"
        return table

    def file(self, table: str, key: str) -> Path:
        return input_path(self.path, self.tables[table][key], f"[{table}] {key}")

    def files(self, *tables: str) -> dict[str, Path]:
        """The files that these tables name, by key."""
        places = [(table, key) for table in tables for key in _FILES.get(table, ())]
        return {key: self.file(t, key) for t, key in places if isinstance(self.table(t).get(key), str)}


def _trial_reading_keys(spec: Spec) -> dict[str, Key]:
    """The arguments by which a trial model reads its data. They may stand in [data] or in [model]."""
    reading = {*keys_of("Responses.from_long"), "correct", "contrasts"}
    return {key: own for key, own in keys_of(spec.function("model")).items() if key in reading}


def valid_keys(spec: Spec, table: str) -> dict[str, Key]:
    """The keys that a table of this spec may have."""
    keys = keys_of(spec.function(table), *_SUPPLIED)
    match table:
        case "data":
            own = keys if spec.is_test else _trial_reading_keys(spec)
            return {"file": _TEXT} | own | keys_of("read_table", *_SUPPLIED)
        case "model":
            coding = keys_of("person_covariates", "data", "covariates") if spec.is_test else {}
            return {"name": _TEXT} | keys | coding
        case "design":
            # The sizes of a plan stand in for those of its design.
            sizes = ("subjects", "persons", "items") if "plan" in spec.tables else ()
            optional = {key: replace(keys[key], required=False) for key in sizes if key in keys}
            return {"name": _TEXT} | keys | optional
        case "calibrate":
            return keys | {"null": Key(types=(dict,))}
    return keys


def _check_name(tables: Mapping[str, Any], table: str, choices: list[str]) -> None:
    if "name" not in tables.get(table, {}):
        raise ValueError(f'The spec needs [{table}] with name = "...", one of {listing(choices)}.')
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
    if lacking := [key for key, own in keys.items() if own.required and key not in stated]:
        raise ValueError(f"[{table}] needs {listing(lacking)}.")


def _check_source(spec: Spec) -> None:
    if ("data" in spec.tables) == ("design" in spec.tables):
        raise ValueError("A spec needs either [data], to read a file, or [design], to simulate; not both.")
    if "data" in spec.tables and (idle := sorted(spec.tables.keys() & {"simulate", "plan"})):
        raise ValueError(f"[{idle[0]}] works on a [design], in place of [data].")
    if "design" in spec.tables:
        fitting = [name for name in design_names() if ("persons" in keys_of(name)) == spec.is_test]
        _check_name(spec.tables, "design", design_names())
        if spec.function("design") not in fitting:
            raise ValueError(f"The model {spec.function('model')} takes the design {' or '.join(fitting)}.")
    if not spec.is_test and (twice := spec.table("data").keys() & spec.table("model").keys()):
        raise ValueError(f"{listing(sorted(twice))} stands in both [data] and [model]. Keep one.")


def read_spec(path: str | os.PathLike[str]) -> Spec:
    """Read a TOML spec, and check its tables, its keys and the types of their values. It runs no code."""
    spec = Spec(Path(path).expanduser(), parse(Path(path).expanduser()))
    for name, content in spec.tables.items():
        if not isinstance(content, dict):
            raise ValueError(f"{name} = ... must stand below a heading such as [data], in single brackets.")
        check_choice("table", name, TABLES)
    _check_name(spec.tables, "model", builder_names())
    _check_source(spec)
    for table in spec.tables:
        if table != "priors":
            _check_keys(spec, table)
    if spec.is_test and spec.table("model").keys() & {"contrasts", "covariates"} == {"contrasts"}:
        raise ValueError("[model] contrasts codes the covariates, and there are none.")
    return spec
