"""What the report says about the model and its priors."""

import inspect
import re
import textwrap
from collections.abc import Iterator

import pandas as pd
import pymc as pm

from ...models.builders import BUILDERS
from ...models.item_family import TIMED_BUILDERS
from ...models.record import Record
from ...workflow.planning.methods_text import describe_prior
from .. import page
from ..page import Block, table


def _equations(builder: str) -> str:
    """The equations in a builder's docstring, which is the one place that states them."""
    block = re.search(r"^::\n\n(.+?)\n\n", inspect.getdoc(BUILDERS[builder]) or "", re.DOTALL | re.MULTILINE)
    return textwrap.dedent(block[1]) if block else ""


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
    parts = [record.builder]
    if record.builder in TIMED_BUILDERS and record.data.n_categories.max() > 2:
        parts.append(record.scores)
    if "rsm" in parts:
        parts.insert(-1, "pcm")
    yield page.code("\n\n".join(map(_equations, parts)))
    remarks = [f"{name}: {value}" for name, value in record.options.items() if name != "fixed_items"]
    if record.builder in TIMED_BUILDERS and record.scores in ("pcm", "rsm"):
        remarks.append("With these scores every discrimination is 1, and the SD of ability is free.")
    if record.options.get("speed_loadings"):
        remarks.append("Speed has SD 1, and enters each log time multiplied by the item's speed_loading.")
    if record.options.get("fixed_items"):
        remarks.append("Some items are fixed at known values. They have no intervals.")
    if record.covariates is not None:
        remarks.append(f"The persons' means are regressed on {', '.join(record.covariates.names)}.")
    yield page.bullets(remarks)
    priors = {"parameter": list(record.priors), "prior": map(describe_prior, record.priors.values())}
    yield table("Priors", pd.DataFrame(priors))
