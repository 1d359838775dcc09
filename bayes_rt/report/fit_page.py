"""What the report of a fit says."""

import json
from collections.abc import Iterator

import pandas as pd
import pymc as pm
import xarray as xr

from ..data import Responses, Trials
from ..data.names import counted
from ..models.recipe import Recipe, recipe_of
from ..models.record import Record, read_record, with_model
from ..workflow.checking.results import PredictiveCheck
from ..workflow.fitted import model_of
from ..workflow.sampling.convergence import Verdict, verdict
from . import page
from .page import Block, Page, Section, table
from .sections.checks import check_blocks
from .sections.items import MOST_PERSONS, item_sections
from .sections.model import model_blocks
from .sections.population import population_blocks
from .sections.times import time_sections
from .sections.trials import trial_sections
from .tables import Tables, check_of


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
            most = MOST_PERSONS if name == "flagged_persons" else page.MAX_ROWS
            yield table(name.replace("_", " ").capitalize(), frame, most=most)


def fit_page(fit: xr.DataTree, tables: Tables, model: pm.Model | None) -> Page:
    fit = with_model(fit, model)
    record = read_record(fit)
    model = model_of(fit, model) if record.builder else model
    judged = verdict(fit)
    prob = tables["population"].attrs["prob"]
    checks = [check for kind in ("prior", "posterior") if (check := check_of(tables, kind))]
    sections = [] if record.data is None else [Section("Data", list(_data(record.data)))]
    sections.append(Section("Model", list(model_blocks(record, model))))
    results = {}
    if len(tables["population"]):
        results["Parameters"] = population_blocks(fit, tables["population"], prob)
    for subject in (item_sections, time_sections, trial_sections):
        results |= subject(fit, tables, prob)
    reading = [page.text(f"Estimates are posterior means. Intervals and bands are {prob:.0%} equal-tailed.")]
    for place, (title, blocks) in enumerate(results.items()):
        sections.append(Section(title, [*reading * (place == 0 and not judged.multimodal), *blocks], True))
    for check in checks:
        inferred = check.kind == "posterior"
        shown = list(check_blocks(check, judged.converged or not inferred))
        sections.append(Section(f"{check.kind.capitalize()} check", shown, inferred))
    versions = ", ".join(f"{name} {number}" for name, number in json.loads(fit.attrs["versions"]).items())
    footer = f"Fitted with {versions}, and the seed {fit.attrs['random_seed']}."
    title = recipe_of(model).title if record.builder and model else Recipe.title
    return Page(
        title[0].upper() + title[1:],
        _verdict(fit, judged, checks, record),
        sections,
        footer,
        judged.converged,
    )
