"""What the report says about the parameters of the population."""

from collections.abc import Iterator

import pandas as pd
import xarray as xr

from ..page import Block, picture, table
from ..trial_plots import MAX_PARAMETERS, plot_effects


def population_blocks(fit: xr.DataTree, population: pd.DataFrame, prob: float) -> Iterator[Block]:
    shown = population.rename(columns={"lower": "mean_lower", "upper": "mean_upper"})
    shown["r_hat"] = [f"{value:.3f}" if value > 0 else "" for value in shown["r_hat"]]
    yield table("Estimates" if "mean" in population else "Diagnostics", shown)
    if "mean" in population:
        names = list(population["parameter"][population["mean"].notna()])
        cut = f" These are the first {MAX_PARAMETERS}." * (len(names) > MAX_PARAMETERS)
        figure = plot_effects(fit, parameters=names[:MAX_PARAMETERS], prob=prob)
        yield picture("Posteriors", figure, f"Each parameter on its own scale.{cut}")
