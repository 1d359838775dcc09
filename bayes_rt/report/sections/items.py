"""What the report says about a test's items and persons."""

from collections.abc import Iterator

import xarray as xr

from ...data.names import counted
from .. import page
from ..curves import plot_category_curves, plot_cumulative_curves, plot_expected_scores, plot_information
from ..maps import plot_items, plot_persons, plot_wright_map
from ..page import Block, picture, table
from ..tables import Tables

_MOST_ITEMS, MOST_PERSONS = 150, 100


def _items(fit: xr.DataTree, tables: Tables, prob: float) -> Iterator[Block]:
    steps = tables["items"]
    names = list(steps["item"].unique())
    items, polytomous = names[:_MOST_ITEMS], bool(steps["step"].max() > 1)
    if len(items) < len(names):
        yield page.text(
            f"Plots by item show the first {len(items)} of {len(names):,}. "
            "The plot functions take items= for others."
        )
    if "general_score_loading" in steps:
        yield page.text("Difficulties, thresholds and curves are those at general factor 0.")
    unused = ["model"] if polytomous else ["model", "step", *steps.filter(regex="threshold|disordered")]
    caption = "Step k leads from score k - 1 to score k. A disordered step is no defect." * polytomous
    yield table("Item parameters", steps.drop(columns=unused), caption)
    yield picture("Parameters by item", plot_items(steps, items=items), "Posterior means and intervals.")
    yield picture(
        "Wright map",
        plot_wright_map(steps, tables["persons"], items=items),
        "A person at a threshold has an even chance of reaching at least that score.",
    )
    if polytomous:
        curves = plot_category_curves(fit, items=items, prob=prob)
        yield picture("Category curves", curves, "The probability of each score, counted from 0.")
        curves = plot_cumulative_curves(fit, items=items, prob=prob)
        yield picture("Cumulative curves", curves, "Each passes 1/2 at its Thurstonian threshold.")
    yield picture(
        "Expected scores",
        plot_expected_scores(fit, tables["observed_means"], items=items, prob=prob),
        "The observed means of an item that fits lie on its curve."
        + " With two scores, this is also the category curve and the cumulative curve." * (not polytomous),
    )
    yield picture("Information", plot_information(fit, prob=prob), "From the scores alone, on all items.")


def _fit_statistics(tables: Tables) -> Iterator[Block]:
    yield table(
        "Infit and outfit",
        tables["item_fit"],
        "Mean squares are 1 for an item that fits, and 0.7 to 1.3 is a common tolerance. The plain columns "
        "average over each person's posterior, and the others are taken at the WLE.",
    )
    pairs = tables["local_dependence"]
    yield table(
        "Local dependence",
        pairs.sort_values("z", ascending=False),
        f"{int(pairs['flag'].sum()):,} of {counted(len(pairs), 'pair')} flagged, the strongest first. "
        "An adjusted Q3 of 0.2 is commonly taken to matter.",
        10,
    )
    persons = tables["person_fit"]
    order = persons.filter(like="p_value").min(axis=1).sort_values().index
    yield table(
        "Person fit",
        persons.loc[order],
        "The least expected patterns first. Of persons who follow the model, 5% have a p-value below 0.05.",
        10,
    )


def _persons(tables: Tables) -> Iterator[Block]:
    yield table("Reliability", tables["reliability"])
    yield picture("Person scores", plot_persons(tables["persons"]), "Posterior means, and their uncertainty.")
    yield table("Scores by person", tables["persons"], most=MOST_PERSONS)


def item_sections(fit: xr.DataTree, tables: Tables, prob: float) -> dict[str, Iterator[Block]]:
    """The sections for which there are tables, by title."""
    if "items" not in tables:
        return {}
    return {
        "Items": _items(fit, tables, prob),
        "Persons": _persons(tables),
        "Item and person fit": _fit_statistics(tables),
    }
