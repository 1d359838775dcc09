"""Writing a report."""

import os
from dataclasses import replace
from typing import Any

import numpy as np
import pymc as pm
import xarray as xr

from ..backend.helpers import helping
from ..backend.threads import usable_cores
from ..data import checked_keywords
from ..measurement.summaries import DEFAULT_PROB
from ..workflow.planning.plans import Plan, SequentialPlan
from ..workflow.storage import atomically, free_path
from ..workflow.studies.calibration import Calibration
from ..workflow.studies.factor_calibration import FactorCalibration
from .fit_page import fit_page
from .page import html
from .study_pages import calibration_page, plan_page
from .tables import Tables, result_tables, signature


@checked_keywords
def write_report(
    source: xr.DataTree | Calibration | FactorCalibration | Plan | SequentialPlan,
    path: str | os.PathLike[str],
    *,
    overwrite: bool = False,
    title: str | None = None,
    tables: Tables | None = None,
    model: pm.Model | None = None,
    hm_fit: xr.DataTree | None = None,
    checks: bool = True,
    prob: float = DEFAULT_PROB,
    random_seed: int | np.random.Generator | None = 0,
) -> None:
    """Write one HTML file, with the verdict first, that needs no network and has no script.

    The file appears whole or not at all. A fit's report names persons, so share it as you would the data.
    It shows at most 1,000 rows of a table, 100 of one of persons, and plots of 150 items.

    Parameters
    ----------
    source
        A fit of any model, or the result of `calibrate`, `calibrate_bayes_factor`, `plan_sample_size`,
        `plan_sequential` or `plan_precision`.
    overwrite : bool
        Whether to replace a file that exists.
    title : str, optional
        By default the kind of model or study.
    tables : dict, optional
        The fit's `result_tables`, so that they are not computed again. They have settled `hm_fit`, `checks`,
        `prob` and `random_seed`.
    model, hm_fit, checks, prob, random_seed
        For a fit, as in `result_tables`.

    Examples
    --------
    >>> write_report(hm_fit, "report.html", title="Spring pilot")
    """
    if not isinstance(source, xr.DataTree | Calibration | FactorCalibration | Plan | SequentialPlan):
        raise TypeError(
            f"Expected a fit, a calibration or a plan, and then the path, not {type(source).__name__}."
        )
    target = free_path(path, overwrite)
    with helping(
        usable_cores() if isinstance(source, xr.DataTree) else 1, f"{__package__}.rendering:warm_up"
    ):
        if isinstance(source, xr.DataTree):
            options: dict[str, Any] = {
                "hm_fit": hm_fit,
                "checks": checks,
                "prob": prob,
                "random_seed": random_seed,
            }
            if tables is None:
                tables = result_tables(source, model=model, **options)
            elif "population" not in tables or tables["population"].attrs.get("fit") != signature(source):
                raise ValueError("tables= takes what result_tables returned for this same fit.")
            page = fit_page(source, tables, model)
        else:
            page = (
                plan_page(source) if isinstance(source, Plan | SequentialPlan) else calibration_page(source)
            )
        content = html(page if title is None else replace(page, title=title))
    # The name may have been taken while the tables were computed.
    with atomically(free_path(target, overwrite)) as draft:
        draft.write_text(content, encoding="utf-8")
