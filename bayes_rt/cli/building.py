"""The data, design and model that a spec describes."""

from collections.abc import Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import pandas as pd

from ..data import Design, ItemDesign, Responses, check_choice, person_covariates, read_table
from .schema import Spec
from .signatures import function_named, keys_of

if TYPE_CHECKING:
    import pymc as pm

type Source = Responses | pd.DataFrame | Design | ItemDesign


def call(spec: Spec, table: str, *arguments: Any, **options: Any) -> Any:
    """Call the public function that a table is for."""
    return function_named(spec.function(table))(*arguments, **options)


def _data_options(spec: Spec) -> tuple[dict[str, Any], dict[str, Any]]:
    """The keys of [data] that read the file, and those that say what its columns mean."""
    stated, of_file = spec.table("data"), keys_of("read_table")
    reading = {key: value for key, value in stated.items() if key in of_file}
    return reading, {key: value for key, value in stated.items() if key not in (*of_file, "file")}


def read_data(spec: Spec) -> Responses | pd.DataFrame:
    """The responses in the spec's file or, for a model of trials, its frame."""
    reading, meaning = _data_options(spec)
    frame = read_table(spec.data_source(), **reading)
    return call(spec, "data", frame, **meaning) if spec.is_test and meaning else frame


def make_design(spec: Spec, size: int | Mapping[str, Any] | None = None) -> Any:
    """The spec's design. `size` is another number of subjects or persons, or other values of any keys."""
    if size is not None and not isinstance(size, Mapping):
        size = {"persons" if spec.is_test else "subjects": size}
    options = spec.table("design") | dict(size or {})
    keys = keys_of(spec.function("design"))
    del options["name"]
    for key in options:
        check_choice("key of a size in [plan]", key, keys)
    if lacking := [name for name, key in keys.items() if key.required and name not in options]:
        raise ValueError(f"[design] needs {lacking[0]!r}.")
    return call(spec, "design", **options)


def build_model(spec: Spec, source: Source, priors: Mapping[str, object] | None = None) -> "pm.Model":
    """The spec's model of some data or a design, with the spec's priors unless others are given."""
    options: dict[str, Any] = spec.checked.table("model") | spec.files("model")
    options["priors"] = spec.table("priors") if priors is None else priors
    del options["name"]
    if not spec.is_test:
        reading = _data_options(spec)[1]
        if idle := sorted(reading.keys() - keys_of(spec.function("model")).keys()):
            raise ValueError(f"[data]: {spec.function('model')} does not take {idle[0]!r}.")
        return call(spec, "model", trials=source, **options, **reading)
    if "contrasts" in options:
        persons = source.layout if isinstance(source, ItemDesign) else source
        assert isinstance(persons, Responses)
        contrasts = options.pop("contrasts")
        options["covariates"] = person_covariates(persons, options["covariates"], contrasts=contrasts)
    return call(spec, "model", source, **options)


def simulated_data(spec: Spec) -> tuple[Responses | pd.DataFrame, pd.DataFrame]:
    """One data set from [design] and [simulate]: as the model takes it, and as a frame."""
    from ..workflow.resources import integer_seed
    from ..workflow.simulation import simulate

    design, options = make_design(spec), spec.table("simulate")
    seed = integer_seed(options.pop("random_seed", None))
    frame = simulate(build_model(spec, design), **options, random_seed=seed)
    frame.attrs["notes"] = [f"These data are simulated, with seed {seed}."]
    if not spec.is_test:
        return frame, frame
    layout = design.layout
    if layout.raters is not None:
        return replace(layout.align(frame), notes=tuple(frame.attrs["notes"])), frame
    data = Responses.from_wide(
        frame,
        scores=layout.items,
        times=layout.time_columns or None,
        time_unit=layout.time_unit,
        time_limit=None if layout.times is None else dict(zip(layout.items, layout.time_limits, strict=True)),
        group=None if layout.groups is None else layout.group_column,
        reference_group=layout.group_labels[0] if layout.group_labels else None,
        categories=dict(zip(layout.items, layout.score_codes, strict=True)),
        check_times=False,
    )
    return data, frame


def record_of(model: "pm.Model") -> Any:
    """What a model was built from."""
    from ..models.recipe import recipe_of

    return recipe_of(model).record


def checked_study_model(spec: Spec, table: str, source: Source) -> "pm.Model":
    """The model that a study fits, once the other priors of its table have been tried too."""
    options = spec.table(table)
    fitting = spec.table("priors") | options.get("fitting_priors", {})
    for changes in (options.get("sampling_priors"), options.get("null")):
        if isinstance(changes, dict):
            build_model(spec, source, fitting | changes)
    return build_model(spec, source, fitting)
