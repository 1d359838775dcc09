"""One scale of a fit with several, as a fit of its own."""

import functools
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from ..data import Responses, check_choice
from ..data.tests.item_tables import locate_items
from ..models.builders import item_model_of
from ..models.record import LIKELIHOOD_GROUP, read_record, write_record
from ..parts.tests.response_functions import PER_STEP


def scale_names(source: object) -> tuple[str, ...]:
    """The scales of a fit with `scales=`; none for any other source."""
    is_fit = (
        isinstance(source, xr.DataTree)
        and LIKELIHOOD_GROUP in source
        and "scale_corr" in source[LIKELIHOOD_GROUP]
    )
    return tuple(read_record(source).options["scales"]) if is_fit else ()  # type: ignore[arg-type]


def check_one_scale(source: object) -> None:
    if scales := scale_names(source):
        raise ValueError(
            f"This takes one ability, and the fit has the scales {', '.join(scales)}. Pass one of them, as "
            f"one_scale(fit, {scales[0]!r})."
        )


def one_scale(fit: xr.DataTree, scale: str) -> xr.DataTree:
    """One scale of a fit with `scales=`, for the tables, plots and links that take one ability.

    It has that scale's items and population, at the draws of the joint fit. Persons scored from it are
    judged by these items alone, where `person_scores` of the joint fit draws on the other scales too.

    Examples
    --------
    >>> conversion = brt.score_table(one_scale(scales_fit, "reading"))
    """
    if not (names := scale_names(fit)):
        raise ValueError("one_scale needs the fit of a model with scales=.")
    check_choice("scale", scale, names)
    record = read_record(fit)
    items, joint = record.options["scales"][scale], item_model_of(record)
    data = record.data.take_items(np.isin(record.data.base_items, items)[record.data.item_of_column])
    options = record.options | {
        "scales": None,
        "split_items": [i for i in record.options["split_items"] if i in items],
    }
    record = replace(record, options=options, data=data, priors={})
    alone = item_model_of(record)
    by_item, by_step = locate_items(alone.columns.items, joint.columns.items, joint.columns.n_categories)
    places: dict[str, Any] = {
        name: by_step if name == PER_STEP else by_item for name in alone.score_parameters
    }
    places |= dict.fromkeys(
        ("ability_mean", "ability_sd", "ability_effect"), slice(names.index(scale), None, len(names))
    )
    places["severity"] = [joint.columns.raters.index(rater) for rater in alone.columns.raters]
    whole = fit[LIKELIHOOD_GROUP].to_dataset()
    parameters = xr.Dataset(
        {name: whole[name][..., kept] for name, kept in places.items() if name in whole}, whole.coords
    )
    attributes, groups = write_record(record, int(fit.attrs["random_seed"]))
    groups |= {
        "posterior": xr.Dataset(
            coords={dim: np.arange(fit["posterior"].sizes[dim]) for dim in ("chain", "draw")}
        ),
        LIKELIHOOD_GROUP: parameters,
    }
    part = xr.DataTree.from_dict(groups)
    part.attrs = fit.attrs | {"bayes_rt_model": attributes["bayes_rt_model"], "one_scale": scale}
    return part


def scale_fits[Source](source: Source) -> dict[str | None, Source | xr.DataTree]:
    """Each scale's fit by name, or under None the source itself if it has one ability."""
    fit: Any = source
    return {name: one_scale(fit, name) for name in scale_names(source)} or {None: source}


def each_scale[**P](table_of: Callable[P, pd.DataFrame]) -> Callable[P, pd.DataFrame]:
    """Let a function from a fit to a table take a fit with scales: their tables, stacked, with `scale`."""

    @functools.wraps(table_of)
    def stacked(*arguments: Any, **options: Any) -> pd.DataFrame:
        if not arguments or not scale_names(arguments[0]):
            return table_of(*arguments, **options)
        fit, rest = arguments[0], arguments[1:]
        whole, tables = read_record(fit).data, []
        for name, part in scale_fits(fit).items():
            kept = np.isin(whole.items, read_record(part).data.items)

            def on_scale(value: Any, kept: np.ndarray = kept) -> Any:
                """New persons' answers are read as the joint fit's, and then narrowed."""
                return (
                    whole.align(value).take_items(kept)
                    if isinstance(value, Responses | pd.DataFrame)
                    else value
                )

            answers = {key: on_scale(value) if key == "data" else value for key, value in options.items()}
            table = table_of(part, *map(on_scale, rest[:1]), *rest[1:], **answers)  # type: ignore[arg-type]
            table.insert(0, "scale", name)
            tables.append(table)
        result = pd.concat(tables, ignore_index=tables[0].index.names == [None])
        result.attrs = tables[0].attrs
        return result

    return stacked
