"""What the report says about a test's response times."""

from collections.abc import Iterator

import xarray as xr

from ...measurement.persons.time_contribution import contribution_summary
from ..dependence_plots import plot_dependence
from ..page import Block, picture, table, text
from ..tables import Tables
from ..tables.times import dependence_of
from ..trial_plots import plot_effects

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


def _times(tables: Tables) -> Iterator[Block]:
    persons, items = tables["time_contribution"], tables["time_fit"]
    summary = contribution_summary(persons[tables["persons"]["n_answered"].to_numpy() > 0])
    yield text(
        "With the times, the reliability of ability is {reliability:.2f}, and without them "
        "{reliability_without_times:.2f}: its precision changes by {precision_gain:+.0%}. They move an "
        "ability by {rms_shift:.2f} (root mean square), and at most by {largest_shift:.2f}.".format(**summary)
    )
    yield table(
        "The ten abilities that times move most", persons.loc[persons["shift"].abs().nlargest(10).index]
    )
    caption = "Each statistic is 0 for an item that fits. A flag names those that are too far from it."
    yield table("Fit of each item's times", items.loc[:, ~items.columns.str.endswith("_z")], caption)


def _guessing(tables: Tables) -> Iterator[Block]:
    rates, responses = tables["rapid_guessing_rates"], tables["guess_probabilities"]
    yield text(
        f"An estimated {responses['p_guess'].mean():.1%} of the responses are rapid guesses, and "
        f"{int((responses['p_guess'] > 0.5).sum()):,} are more probably guesses than not."
    )
    by_item, by_person = (
        rates[rates["factor"] == factor].drop(columns="factor").set_index("level").rename_axis(factor)
        for factor in ("item", "person")
    )
    yield picture("Guessing by item", plot_effects(by_item), "The share of responses that were guesses.")
    yield table("The ten persons who guess most", by_person.nlargest(10, "guessing_rate"))


def time_sections(fit: xr.DataTree, tables: Tables, prob: float) -> dict[str, Iterator[Block]]:
    """The sections for which there are tables, by title."""
    sections = {}
    if "time_fit" in tables:
        sections["Response times"] = _times(tables)
    if "rapid_guessing_rates" in tables:
        sections["Rapid guessing"] = _guessing(tables)
    if "dependence_items" in tables:
        sections["Dependence of time and accuracy"] = _dependence(tables)
    return sections
