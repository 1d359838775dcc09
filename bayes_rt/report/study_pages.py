"""What the reports of calibrations and plans say."""

import pandas as pd

from ..workflow.planning.methods_text import describe_software
from ..workflow.planning.plans import Plan, SequentialPlan
from ..workflow.planning.sizes import Size, describe_size
from ..workflow.studies.calibration import Calibration
from ..workflow.studies.factor_calibration import FactorCalibration
from . import page
from .page import Page, Section, picture, table
from .study_plots import plot_calibration, plot_plan

_TONES = {"passed": "good", "inconclusive": "unsure", "FAILED": "bad"}
_PLAN_TABLES = {
    "contour": "The size needed",
    "table": "Chances",
    "by_look": "Chances by look",
    "sensitivity": "Under other assumptions",
}


def _fits(fits: pd.DataFrame) -> Section:
    counts = fits["status"].value_counts().rename("fits").to_frame()
    failed = fits[fits["status"] != "ok"]
    return Section("Fits", [table("Status", counts), table("Fits with a problem", failed, most=100)])


def calibration_page(result: Calibration | FactorCalibration) -> Page:
    headline, *lines = repr(result).splitlines()
    verdict = page.status(_TONES[result.verdict], headline, lines)
    figure = plot_calibration(result)
    footer = describe_software(result.random_seed)
    if isinstance(result, FactorCalibration):
        caption = "Of the data sets that give H1 a probability of p, a share p should have come from it."
        blocks = [
            picture("Reliability", figure, caption),
            table("Tests", result.tests),
            table("Bins", result.table),
        ]
        sections = [Section("Posterior model probabilities", blocks), _fits(result.factors)]
        return Page("Calibration of a Bayes factor", verdict, sections, footer)
    caption = (
        "A line for each quantity. An arch means that the posterior lies too high, and a bowl too low. "
        "A wave that starts upwards means that it is too narrow, and one that starts downwards too wide."
    )
    ranks = [
        picture("ECDF differences", figure, caption),
        table("Uniformity", result.table.sort_values("p_value"), "The least uniform first."),
    ]
    recovery = table(
        "By variable", result.recovery, "The error of the posterior mean, and the intervals' coverage."
    )
    sections = [Section("Ranks", ranks), Section("Recovery", [recovery]), _fits(result.fits)]
    return Page("Simulation-based calibration", verdict, sections, footer)


def plan_tables(plan: Plan | SequentialPlan) -> dict[str, pd.DataFrame]:
    """A plan's tables by name, with sizes such as pairs as text."""

    def shown(size: Size) -> Size:
        return describe_size(size) if isinstance(size, tuple | list | dict) else size

    tables = {name: part for name, part in vars(plan).items() if isinstance(part, pd.DataFrame)}
    return {
        name: part.assign(**{column: part[column].map(shown) for column in part.filter(like="size")})
        for name, part in tables.items()
    }


def plan_page(plan: Plan | SequentialPlan) -> Page:
    if isinstance(plan, SequentialPlan):
        verdict = page.status("good", "How the sequential design ends.", [plan.statement])
    elif plan.recommended_size is None:
        verdict = page.status("bad", "No size tried is enough.", [plan.statement])
    else:
        headline = f"Recommended size: {describe_size(plan.recommended_size)}."
        verdict = page.status("good", headline, [plan.statement])
    tables = plan_tables(plan)
    results = [picture("The plan", plot_plan(plan), "Whiskers and bands are 89% intervals.")]
    results += [table(title, tables[name]) for name, title in _PLAN_TABLES.items() if name in tables]
    sections = [
        Section("Results", results),
        Section("Methods", [page.text(plan.methods)]),
        Section("To reproduce", [page.text(line) for line in plan.reproduction.splitlines()]),
        _fits(tables["simulations"]),
    ]
    return Page("Sample-size plan", verdict, sections, describe_software(plan.random_seed))
