"""What the report says about a fit to trials."""

from collections.abc import Iterator

import pandas as pd
import xarray as xr

from ..page import Block, picture, table
from ..tables import Tables
from ..trial_plots import plot_effects, plot_mixture


def _guessing(fit: xr.DataTree, tables: Tables, prob: float) -> Iterator[Block]:
    caption = (
        "The curves are the trials that the model expects from each state. Their sum should follow the bars."
    )
    yield picture("Times by condition and accuracy", plot_mixture(fit, prob=prob), caption)
    rates, trials = tables["guessing_rates"], tables["guess_probabilities"]
    for factor, own in rates.groupby("factor", sort=False):
        if len(own) > 1:
            figure = plot_effects(own.set_index("level").rename_axis(str(factor)))
            yield picture(f"Guessing by {factor}", figure, "The share of trials that were guesses.")
    yield table("Guessing rates", rates)
    caption = f"{int((trials['p_guess'] > 0.5).sum()):,} trials are more probably guesses than not."
    yield table("The likeliest guesses", trials.sort_values("p_guess", ascending=False), caption, 10)


def _group_effects(effects: pd.DataFrame) -> Iterator[Block]:
    yield picture("Effects by level", plot_effects(effects), "Distances from the population's coefficients.")
    yield table("Effects", effects)


def trial_sections(fit: xr.DataTree, tables: Tables, prob: float) -> dict[str, Iterator[Block]]:
    """The sections for which there are tables, by title."""
    sections = {}
    if "guessing_rates" in tables:
        sections["Guessing"] = _guessing(fit, tables, prob)
    if "group_effects" in tables:
        sections["Group effects"] = _group_effects(tables["group_effects"])
    return sections
