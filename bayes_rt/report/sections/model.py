"""What the report says about the model and its priors."""

from collections.abc import Iterator

import pandas as pd
import pymc as pm

from ...models.prior_listing import prior_text
from ...models.recipe import recipe_of
from ...models.record import Record
from .. import page
from ..page import Block, table

_NOT_LISTED = ("fixed_items", "response", "scales")


def model_blocks(record: Record, model: pm.Model | None) -> Iterator[Block]:
    if record.builder is None:
        if model is not None:
            yield page.code(model.str_repr())
        else:
            yield page.text(
                "No bayes_rt builder made this model, or it was extended afterwards, so the fit does not "
                "hold it. Pass it to write_report as model= for its formula, priors and predictive checks."
            )
        return
    assert model is not None
    yield page.code("\n".join(recipe_of(model).equations))
    remarks = [
        f"{name}: {value}" for name, value in record.options.items() if value and name not in _NOT_LISTED
    ]
    if record.options.get("fixed_items"):
        remarks.append("Some items are fixed at known values. They have no intervals.")
    if record.covariates is not None:
        remarks.append(f"The persons' means are regressed on {', '.join(record.covariates.names)}.")
    yield page.bullets(remarks)
    priors = {"parameter": list(record.priors), "prior": map(prior_text, record.priors.values())}
    yield table("Priors", pd.DataFrame(priors))
