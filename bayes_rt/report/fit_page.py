"""What the report of a fit says."""

import inspect
import json
import re
import textwrap
from collections.abc import Iterator

import pandas as pd
import pymc as pm
import xarray as xr

from ..data import Responses, Trials
from ..data.names import counted
from ..models.builders import BUILDERS, rebuild
from ..models.item_family import TIMED_BUILDERS
from ..models.recipe import Recipe, recipe_of
from ..models.record import Record, read_record
from ..workflow.checking.results import PredictiveCheck
from ..workflow.planning.methods_text import describe_prior
from ..workflow.sampling.convergence import Verdict, verdict
from . import page
from .check_plots import plot_check
from .curves import plot_category_curves, plot_cumulative_curves, plot_expected_scores, plot_information
from .dependence_plots import plot_dependence
from .maps import plot_items, plot_persons, plot_wright_map
from .page import Block, Page, Section, picture, table
from .tables import Tables, check_of, dependence_of
from .trial_plots import MAX_PARAMETERS, plot_effects, plot_mixture

_MOST_ITEMS, _MOST_PERSONS = 150, 100
_DEPENDENCE_VIEWS = {
    "loadings": ("General loadings", "Where the two have the same sign, slower goes with more accurate."),
    "parameters": ("Loadings against item parameters", "With their correlation over the items."),
    "shifts": ("Shifts by person and item", "What the general factor adds to accuracy and to log time."),
    "accuracy": ("Accuracy against residual time", "For each kind of item, with the number of such items."),
    "residuals": ("Time residuals", "What the model leaves unexplained of each log time."),
}


def _verdict(fit: xr.DataTree, judged: Verdict, checks: list[PredictiveCheck], record: Record) -> Block:
    sizes = fit["posterior"].sizes
    figures = (
        f"Largest R-hat {judged.max_r_hat:.3f}, smallest bulk ESS {judged.min_ess_bulk:,.0f} and "
        f"{counted(judged.divergences, 'divergence')}, "
        f"in {counted(sizes['chain'], 'chain')} of {sizes['draw']:,} draws."
    )
    lines = [figures, *judged.problems, *judged.notes]
    if judged.multimodal:
        lines.append("A mean over several modes describes none of them, so this report gives no estimates.")
    if not judged.converged:
        return page.status("bad", "NOT converged. Do not use these results.", lines)
    doubts = [f"Data: {alert}" for alert in getattr(record.data, "alerts", ())]
    doubts += [
        f"The {check.kind} check has {counted(len(check.findings), 'finding')}: see its section."
        for check in checks
        if not check.passed
    ]
    if doubts:
        return page.status("unsure", "Converged, with findings to read.", lines + doubts)
    return page.status("good", "Converged.", lines + [f"The {check.kind} check passed." for check in checks])


def _data(data: Responses | Trials) -> Iterator[Block]:
    summary = data.summary()
    yield page.bullets(summary.notes)
    for name, frame in vars(summary).items():
        if isinstance(frame, pd.DataFrame):
            most = _MOST_PERSONS if name == "flagged_persons" else page.MAX_ROWS
            yield table(name.replace("_", " ").capitalize(), frame, most=most)


def _equations(builder: str) -> str:
    """The equations in a builder's docstring, which is the one place that states them."""
    block = re.search(r"^::\n\n(.+?)\n\n", inspect.getdoc(BUILDERS[builder]) or "", re.DOTALL | re.MULTILINE)
    return textwrap.dedent(block[1]) if block else ""


def _model(record: Record, model: pm.Model | None) -> Iterator[Block]:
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


def _population(fit: xr.DataTree, population: pd.DataFrame, prob: float) -> Iterator[Block]:
    shown = population.rename(columns={"lower": "mean_lower", "upper": "mean_upper"})
    shown["r_hat"] = [f"{value:.3f}" if value > 0 else "" for value in shown["r_hat"]]
    yield table("Estimates" if "mean" in population else "Diagnostics", shown)
    if "mean" in population:
        names = list(population["parameter"][:MAX_PARAMETERS])
        cut = f" These are the first {len(names)}." * (len(names) < len(population))
        figure = plot_effects(fit, parameters=names, prob=prob)
        yield picture("Posteriors", figure, f"Each parameter on its own scale.{cut}")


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
    yield table("Scores by person", tables["persons"], most=_MOST_PERSONS)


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


def _check(check: PredictiveCheck, sound: bool) -> Iterator[Block]:
    lines = [*check.findings, *check.notes]
    if not check.passed:
        yield page.status("bad", f"The {check.kind} check failed.", lines)
    elif sound:
        yield page.status("good", f"The {check.kind} check passed.", lines)
    else:
        yield page.status("unsure", "No verdict, since the fit has not converged.", lines)
    caption = f"From {check.n_simulations:,} simulated data sets. " + (
        "The priors should allow any plausible study, and need not centre on this one."
        if check.kind == "prior"
        else "Some points miss their intervals by chance. "
        "With much data even a harmless misfit fails, so read its size."
    )
    yield picture("Predicted and observed", plot_check(check), caption)
    yield table("Rules", check.rules)
    if check.kind == "posterior":
        yield table("Statistics that misfit", check.table[check.table["misfit"]].drop(columns="misfit"))


def fit_page(fit: xr.DataTree, tables: Tables, model: pm.Model | None) -> Page:
    record = read_record(fit)
    judged = verdict(fit)
    prob = tables["population"].attrs["prob"]
    checks = [check for kind in ("prior", "posterior") if (check := check_of(tables, kind))]
    sections = [] if record.data is None else [Section("Data", list(_data(record.data)))]
    sections.append(Section("Model", list(_model(record, model))))
    results = {}
    if len(tables["population"]):
        results["Parameters"] = _population(fit, tables["population"], prob)
    if "items" in tables:
        results |= {"Items": _items(fit, tables, prob), "Persons": _persons(tables)}
        results["Item and person fit"] = _fit_statistics(tables)
    if "dependence_items" in tables:
        results["Dependence of time and accuracy"] = _dependence(tables)
    if "guessing_rates" in tables:
        results["Guessing"] = _guessing(fit, tables, prob)
    if "group_effects" in tables:
        results["Group effects"] = _group_effects(tables["group_effects"])
    reading = [page.text(f"Estimates are posterior means. Intervals and bands are {prob:.0%} equal-tailed.")]
    for place, (title, blocks) in enumerate(results.items()):
        sections.append(Section(title, [*reading * (place == 0 and not judged.multimodal), *blocks], True))
    for check in checks:
        inferred = check.kind == "posterior"
        shown = list(_check(check, judged.converged or not inferred))
        sections.append(Section(f"{check.kind.capitalize()} check", shown, inferred))
    versions = ", ".join(f"{name} {number}" for name, number in json.loads(fit.attrs["versions"]).items())
    footer = f"Fitted with {versions}, and the seed {fit.attrs['random_seed']}."
    title = recipe_of(rebuild(fit)).title if record.builder else Recipe.title
    return Page(
        title[0].upper() + title[1:],
        _verdict(fit, judged, checks, record),
        sections,
        footer,
        judged.converged,
    )
