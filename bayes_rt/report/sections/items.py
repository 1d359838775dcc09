"""What the report says about a test's items and persons."""

from collections.abc import Iterator

import pandas as pd
import xarray as xr

from ...data.names import counted, listing
from ...models.record import read_record
from .. import page
from ..curves import plot_category_curves, plot_cumulative_curves, plot_expected_scores, plot_information
from ..maps import plot_items, plot_persons, plot_wright_map
from ..page import Block, picture, table
from ..review_plots import MOST_GROUPS, plot_dif, plot_distractors
from ..tables import Tables

_MOST_ITEMS, MOST_PERSONS = 150, 100


def _items(fit: xr.DataTree, tables: Tables, prob: float) -> Iterator[Block]:
    steps, raters = tables["items"], tables.get("raters")
    names = list(steps["item"].unique())
    items, polytomous = names[:_MOST_ITEMS], bool(read_record(fit).data.n_categories.max() > 2)
    if len(items) < len(names):
        yield page.text(
            f"Plots by item show the first {len(items)} of {len(names):,}. "
            "The plot functions take items= for others."
        )
    if "general_score_loading" in steps:
        yield page.text("Difficulties, thresholds and curves are those at general factor 0.")
    if raters is not None:
        yield page.text("Difficulties, thresholds and curves are those for a rater of average severity.")
    unused = "^(model|ability_(mean|sd).*)$" + "|^step$|threshold|disordered" * (not polytomous)
    caption = "Step k leads from score k - 1 to score k. A disordered step is no defect."
    yield table(
        "Item parameters",
        steps.drop(columns=steps.filter(regex=unused).columns),
        caption * (polytomous and "step" in steps),
    )
    # The table of a user's function has no steps, so its thresholds come from the curves.
    source = steps if "step" in steps else fit
    yield picture(
        "Parameters by item", plot_items(source, items=items, prob=prob), "Posterior means and intervals."
    )
    yield picture(
        "Wright map",
        plot_wright_map(source, tables["persons"], raters, items=items, prob=prob),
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


def _raters(raters: pd.DataFrame) -> Iterator[Block]:
    caption = (
        "A severity adds to every difficulty, and the person scores allow for it. "
        "Infit and outfit are above 1 for an erratic rater, and below 1 for one who varies too little."
    )
    yield table("Severity and fit", raters, caption)


def _distractors(fit: xr.DataTree, options: pd.DataFrame) -> Iterator[Block]:
    doubtful = options["item"][options["flag"]].unique()
    if len(doubtful):
        yield page.status(
            "unsure", f"A wrong option beats the key in {listing(doubtful, 30)}. Check the key."
        )
    items = list(dict.fromkeys([*doubtful, *options["item"]]))[:_MOST_ITEMS]
    figure = plot_distractors(read_record(fit).data, items=items)
    yield picture("Options by ability", figure, "The key should rise, and every other option fall.")
    yield table(
        "Options", options, "The rest correlation is that of choosing the option with the other items' score."
    )


def _dif(contrasts: pd.DataFrame) -> Iterator[Block]:
    worst = contrasts.loc[contrasts["contrast"].abs().sort_values(ascending=False).index]
    worst = worst.sort_values("grade", ascending=False, kind="stable")
    groups, items = (
        list(worst[name].unique()[:most]) for name, most in (("group", MOST_GROUPS), ("item", _MOST_ITEMS))
    )
    shown = contrasts[contrasts["group"].isin(groups) & contrasts["item"].isin(items)]
    cut = " The groups and items with the largest contrasts are shown." * (len(shown) < len(contrasts))
    yield picture(
        "Contrasts", plot_dif(shown), f"Filled marks are the anchors, which put the groups on one scale.{cut}"
    )
    grades = contrasts["grade"].value_counts()
    yield table(
        "Contrasts and grades",
        worst,
        f"{grades.get('C', 0):,} graded C (large) and {grades.get('B', 0):,} graded B (moderate), "
        f"of {len(contrasts):,}. A positive contrast means harder than in the reference group at equal "
        "ability. The other sections take an item to be the same in all groups, unless it is in "
        "split_items=.",
    )


def _fit_statistics(tables: Tables) -> Iterator[Block]:
    fit = tables["item_fit"]
    shape = ["test", "chi2", "df", "p_value", "rmsea", "rmsd", "flag"]
    yield table(
        "Infit and outfit",
        fit.drop(columns=shape),
        "Mean squares are 1 for an item that fits, and 0.7 to 1.3 is a common tolerance. The plain columns "
        "average over each person's posterior, and the others are taken at the WLE.",
    )
    yield table(
        "Fit of the curves",
        fit.sort_values("p_value")[["item", *shape]],
        f"{int(fit['flag'].sum()):,} of {counted(len(fit), 'item')} flagged, the worst first; about one "
        "sound item in 20 is. The RMSD is the gap between observed and expected scores, as a share of the "
        "highest score.",
    )
    if (pairs := tables.get("local_dependence")) is not None:
        yield table(
            "Local dependence",
            pairs.sort_values(["flag", "z"], ascending=False),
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
    if "score_table" in tables:
        caption = (
            "For a person who answered every item, from the raw score alone. The WLE uses no population."
        )
        yield table("From raw score to ability", tables["score_table"], caption)
    yield table("Scores by person", tables["persons"], most=MOST_PERSONS)


def item_sections(fit: xr.DataTree, tables: Tables, prob: float) -> dict[str, Iterator[Block]]:
    """The sections for which there are tables, by title."""
    if "items" not in tables:
        return {}
    sections = {"Items": _items(fit, tables, prob)}
    if "distractors" in tables:
        sections["Distractors"] = _distractors(fit, tables["distractors"])
    if "raters" in tables:
        sections["Raters"] = _raters(tables["raters"])
    sections |= {"Persons": _persons(tables), "Item and person fit": _fit_statistics(tables)}
    if "dif" in tables:
        sections["Differential item functioning"] = _dif(tables["dif"])
    return sections
