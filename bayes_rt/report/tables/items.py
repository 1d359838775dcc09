"""The tables of a test's items, raters and persons."""

import pandas as pd
import xarray as xr

from ...data.tests.distractors import distractors
from ...measurement.items import dif, local_dependence, score_tables
from ...measurement.items.item_fit import item_fit, observed_means
from ...measurement.items.raters import rater_table
from ...measurement.items.tables import information, item_table
from ...measurement.persons.person_fit import person_fit
from ...measurement.persons.scores import person_scores
from ...measurement.scales import each_scale
from ...models.builders import item_model_of
from ...models.record import read_record
from .frames import Tables


def item_tables(fit: xr.DataTree, persons: pd.DataFrame | None, prob: float) -> Tables:
    """`persons` are the person scores, if they are at hand. A table past its size limit is left out."""
    persons = person_scores(fit, prob=prob) if persons is None else persons
    columns = item_model_of(fit).columns
    data, steps = read_record(fit).data, int((columns.n_categories - 1).sum())
    tables = {
        "items": item_table(fit, prob),
        "persons": persons,
        "reliability": pd.Series(persons.attrs["reliability"], name="reliability")
        .rename_axis("score")
        .to_frame(),
        "information": information(fit, prob=prob),
        "item_fit": item_fit(fit),
        "observed_means": observed_means(fit, prob=prob),
        "person_fit": each_scale(person_fit)(fit),
    }
    if len(columns.labels) <= local_dependence.MAX_COLUMNS:
        tables["local_dependence"] = local_dependence.local_dependence(fit)
    if steps <= score_tables.MAX_RAW_SCORE:
        tables["score_table"] = score_tables.score_table(fit, prob=prob)
    if len(data.group_labels) > 1 and steps <= dif.MAX_STEPS and len(found := dif.contrasts(fit, None, prob)):
        tables["dif"] = found
    if data.options is not None:
        tables["distractors"] = distractors(data)
    if data.raters:
        tables["raters"] = rater_table(fit, prob)
    return tables
