"""What the report says about a fit to trials."""

from collections.abc import Iterator

import pandas as pd
import xarray as xr

from ...models.record import read_record
from ..condition_plots import plot_conditions, plotted_columns
from ..page import Block, picture, status, table
from ..tables import Tables
from ..trial_plots import plot_effects, plot_mixture


def _guessing(fit: xr.DataTree, tables: Tables, prob: float) -> Iterator[Block]:
    caption = (
        "The curves are the trials that the model expects from each state. Their sum should follow the bars."
    )
    yield picture("Times by condition and accuracy", plot_mixture(fit, prob=prob), caption)
    rates = tables["guessing_rates"]
    if "note" in rates:
        yield status("unsure", "No guessing rate", rates["note"])
        return
    trials = tables["guess_probabilities"]
    for factor, rows in rates.groupby("factor", sort=False):
        if len(rows) > 1:
            figure = plot_effects(rows.set_index("level").rename_axis(str(factor)))
            yield picture(f"Guessing by {factor}", figure, "The share of trials that were guesses.")
    yield table("Guessing rates", rates)
    caption = f"{int((trials['p_guess'] > 0.5).sum()):,} trials are more probably guesses than not."
    yield table("The likeliest guesses", trials.sort_values("p_guess", ascending=False), caption, 10)


def _conditions(fit: xr.DataTree, tables: Tables, prob: float) -> Iterator[Block]:
    def shown(name: str) -> pd.DataFrame:
        return tables[name].rename(columns={"lower": "mean_lower", "upper": "mean_upper"})

    if plotted_columns(read_record(fit).data):
        caption = "Cells share much of their uncertainty, so judge a difference by its own interval below."
        yield picture("Predicted and observed", plot_conditions(fit, prob=prob), caption)
    caption = (
        "A median is that of a typical person and item, and a mean is over their populations. Other "
        "conditions are averaged evenly, and covariates held at their means."
    )
    yield table("Cells", shown("condition_means"), caption)
    if "contrasts" in tables:
        yield table("Differences", shown("contrasts"), "Two conditions give the difference of differences.")
    if "contrasts_by_level" in tables:
        each = tables["contrasts_by_level"]
        each = each[each["statistic"] == each.groupby("outcome")["statistic"].transform("first")]
        terms = each["effect"] + " (" + each["difference"] + ") on " + each["outcome"] + ", " + each["unit"]
        effects = each[["factor", "level"]].assign(
            term=terms.str.removesuffix(", "),
            effect=each["mean"],
            effect_lower=each["lower"],
            effect_upper=each["upper"],
        )
        yield picture(
            "Differences for each person and item", plot_effects(effects), "On the outcome's own scale."
        )


def _group_effects(effects: pd.DataFrame) -> Iterator[Block]:
    yield picture("Effects by level", plot_effects(effects), "Distances from the population's coefficients.")
    yield table("Effects", effects)


def trial_sections(fit: xr.DataTree, tables: Tables, prob: float) -> dict[str, Iterator[Block]]:
    """The sections for which there are tables, by title."""
    sections = {}
    if "condition_means" in tables:
        sections["Conditions"] = _conditions(fit, tables, prob)
    if "guessing_rates" in tables:
        sections["Guessing"] = _guessing(fit, tables, prob)
    if "group_effects" in tables:
        sections["Group effects"] = _group_effects(tables["group_effects"])
    return sections
