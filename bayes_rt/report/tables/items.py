"""The tables of a test's items and persons."""

import pandas as pd
import xarray as xr

from ...measurement.items.item_fit import item_fit, observed_means
from ...measurement.items.local_dependence import local_dependence
from ...measurement.items.tables import information, item_table
from ...measurement.persons.person_fit import person_fit
from ...measurement.persons.scores import person_scores
from .frames import Tables


def item_tables(fit: xr.DataTree, persons: pd.DataFrame | None, prob: float) -> Tables:
    """`persons` are the person scores, if they are at hand."""
    persons = person_scores(fit, prob=prob) if persons is None else persons
    return {
        "items": item_table(fit, prob),
        "persons": persons,
        "reliability": pd.Series(persons.attrs["reliability"], name="reliability")
        .rename_axis("score")
        .to_frame(),
        "information": information(fit, prob=prob),
        "item_fit": item_fit(fit),
        "observed_means": observed_means(fit, prob=prob),
        "local_dependence": local_dependence(fit),
        "person_fit": person_fit(fit),
    }
