"""Plans as trees of tables and text, which netCDF can hold."""

import json
from dataclasses import fields

import pandas as pd
import xarray as xr

from ...models.record import FORMAT_VERSION
from .plans import Plan, SequentialPlan
from .sizes import Size

_KINDS = {kind.__name__: kind for kind in (Plan, SequentialPlan)}


def _encoded(value: Size) -> object:
    """JSON would turn a tuple into a list."""
    if isinstance(value, tuple):
        return {"__tuple__": [_encoded(part) for part in value]}
    return value


def _text(value: Size) -> str:
    def refuse(part: object) -> object:
        if hasattr(part, "tolist"):
            return part.tolist()
        raise TypeError(f"A plan is saved if its sizes are numbers, text, tuples or dicts, not {part!r}.")

    return json.dumps(_encoded(value), default=refuse)


def _value(text: str) -> Size:
    return json.loads(
        text, object_hook=lambda part: tuple(part["__tuple__"]) if "__tuple__" in part else part
    )


def _dataset(table: pd.DataFrame) -> xr.Dataset:
    """Columns are numbered, since a user's name for one need not be a valid netCDF name."""
    columns = {
        f"column_{n}": (
            "row",
            values.to_numpy() if values.dtype.kind in "iuf" else [*map(_text, values)],
            {"name": name},
        )
        for n, (name, values) in enumerate(table.items())
    }
    return xr.Dataset(columns)


def _table(dataset: xr.Dataset) -> pd.DataFrame:
    columns = (dataset[f"column_{n}"] for n in range(len(dataset)))
    decoded = {
        column.attrs["name"]: column.values if column.dtype.kind in "iuf" else [*map(_value, column.values)]
        for column in columns
    }
    return pd.DataFrame(decoded)


def plan_to_tree(plan: Plan | SequentialPlan) -> xr.DataTree:
    parts = {field.name: getattr(plan, field.name) for field in fields(plan)}
    tables = {name: _dataset(part) for name, part in parts.items() if isinstance(part, pd.DataFrame)}
    attributes = {name: _text(part) for name, part in parts.items() if name not in tables}
    attributes |= {"bayes_rt_plan": type(plan).__name__}
    return xr.DataTree.from_dict(
        {"/": xr.Dataset(attrs=attributes | {"bayes_rt_format": FORMAT_VERSION}), **tables}
    )


def plan_from_tree(tree: xr.DataTree) -> Plan | SequentialPlan:
    kind = _KINDS[tree.attrs["bayes_rt_plan"]]
    plain = {field.name: _value(tree.attrs[field.name]) for field in fields(kind) if field.name in tree.attrs}
    return kind(**plain, **{name: _table(group.to_dataset()) for name, group in tree.children.items()})
