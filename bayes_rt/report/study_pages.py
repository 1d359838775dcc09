"""What the reports of calibrations and plans say."""

import pandas as pd

from ..workflow.planning.methods_text import describe_size, describe_software
from ..workflow.planning.plans import Plan
from ..workflow.studies.calibration import Calibration
from ..workflow.studies.factor_calibration import FactorCalibration
from . import page
from .page import Page, Section, picture, table
from .study_plots import plot_calibration, plot_plan

_TONES = {"passed": "good", "inconclusive": "unsure", "FAILED": "bad"}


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


def plan_page(plan: Plan) -> Page:
    if plan.recommended_size is None:
        verdict = page.status("bad", "No size tried is enough.", [plan.statement])
    else:
        verdict = page.status(
            "good", f"Recommended size: {describe_size(plan.recommended_size)}.", [plan.statement]
        )
    chances, runs = (
        own.assign(size=own["size"].map(describe_size)) for own in (plan.table, plan.simulations)
    )
    caption = "Above, the chances with 89% intervals. Below, every simulation, with medians and quartiles."
    results = [picture("Chances and spread", plot_plan(plan), caption), table("Chances by size", chances)]
    sections = [Section("Results", results), Section("Methods", [page.text(plan.methods)]), _fits(runs)]
    return Page("Sample-size plan", verdict, sections, describe_software(plan.random_seed))
