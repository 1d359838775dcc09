"""What the report says about a test's response times."""

from collections.abc import Iterator

import xarray as xr

from ..dependence_plots import plot_dependence
from ..page import Block, picture, table
from ..tables import Tables
from ..tables.times import dependence_of

_DEPENDENCE_VIEWS = {
    "loadings": ("General loadings", "Where the two have the same sign, slower goes with more accurate."),
    "parameters": ("Loadings against item parameters", "With their correlation over the items."),
    "shifts": ("Shifts by person and item", "What the general factor adds to accuracy and to log time."),
    "accuracy": ("Accuracy against residual time", "For each kind of item, with the number of such items."),
    "residuals": ("Time residuals", "What the model leaves unexplained of each log time."),
}


def _dependence(tables: Tables) -> Iterator[Block]:
    result = dependence_of(tables)
    for view, (title, caption) in _DEPENDENCE_VIEWS.items():
        yield picture(title, plot_dependence(result, views=view), caption)
    items = result.items.loc[:, ~result.items.columns.str.match("difficulty|easiness|time_intensity")]
    yield table("Dependence by item", items, "A kind says what a higher general factor does.")
    yield table("Correlations of the loadings", result.correlations)
    yield table("Accuracy by residual time", result.accuracy_by_time)
    yield table("Residuals by item", result.residual_summary)
    largest = result.shifts.loc[result.shifts["accuracy_shift"].abs().nlargest(10).index]
    yield table("The ten largest shifts in accuracy", largest)


def time_sections(fit: xr.DataTree, tables: Tables, prob: float) -> dict[str, Iterator[Block]]:
    """The sections for which there are tables, by title."""
    sections = {}
    if "dependence_items" in tables:
        sections["Dependence of time and accuracy"] = _dependence(tables)
    return sections
