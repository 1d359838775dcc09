"""`bayes-rt fit`: sample a model, and write the fit, its tables and a report."""

import functools
import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd

from ...backend.helpers import later
from ..building import (
    build_model,
    read_data,
    record_of,
    simulated_data,
)
from ..folder import Folder
from ..output import say, say_priors, write_tables
from ..results import FIT
from ..schema import Spec


def _model_of_data(spec: Spec) -> tuple[Any, dict[str, pd.DataFrame]]:
    """The model to fit, and its data as a table if they exist nowhere else."""
    if "data" in spec.tables:
        return build_model(spec, read_data(spec)), {}
    if "simulate" not in spec.tables:
        raise ValueError("A [design] has no outcomes to fit. Add [simulate], or read a file with [data].")
    data, frame = simulated_data(spec)
    return build_model(spec, data), {"simulated_data": frame}


def check(spec: Spec) -> None:
    """Read the data and build the model, and describe both."""
    model = _model_of_data(spec)[0]
    say(record_of(model).data.summary())
    say_priors(spec, model)


def _first(findings: Sequence[str], most: int = 5) -> list[str]:
    rest = [f"{len(findings) - most} more are in the report."] * (len(findings) > most)
    return [f"  {line}" for line in (*findings[:most], *rest)]


def run(spec: Spec, folder: Folder, settings: Mapping[str, Any]) -> bool:
    """Fit the model. The result says whether it converged."""
    model, simulated = _model_of_data(spec)
    from ...report.tables import check_of, posterior_tables, prior_tables, result_tables
    from ...workflow.sampling.convergence import ConvergenceWarning, verdict
    from ...workflow.sampling.fits import sample
    from ...workflow.storage import save

    of_prior = later(prior_tables, record_of(model))
    summary = record_of(model).data.summary()
    # Alerts were shown as warnings when the data were read.
    say(*(note for note in summary.notes if note not in getattr(record_of(model).data, "alerts", ())))
    # The verdict and the exit status say the same.
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        result = sample(model, **spec.table("sample") | dict(settings))
    of_posterior = later(posterior_tables, result)
    folder.write(FIT, functools.partial(save, result))
    say(found := verdict(result))
    tables = result_tables(result, checks=False)
    # It loads matplotlib, while the checks still run.
    from ...report.writing import write_report

    tables |= of_prior() | of_posterior()
    write_tables(folder, simulated | tables)
    folder.write("report.html", functools.partial(write_report, result, tables=tables))
    checks = [check for kind in ("prior", "posterior") if (check := check_of(tables, kind))]
    for check in checks:
        say(f"The {check.kind} check {'passed' if check.passed else 'FAILED'}.", *_first(check.findings))
    failed = " and the ".join(f"{check.kind} check" for check in checks if not check.passed)
    outcome = (
        f"Converged, but the {failed} FAILED: see the report." if found.converged and failed else str(found)
    )
    folder.finish(outcome)
    if found.converged and failed:
        say(outcome)
    return found.converged
