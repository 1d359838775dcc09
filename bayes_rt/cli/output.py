"""What the commands print and write."""

import functools
from collections.abc import Mapping
from typing import TYPE_CHECKING

import pandas as pd

from ..data.files.spreadsheets import write_csv
from .building import record_of
from .folder import Folder
from .schema import Spec

if TYPE_CHECKING:
    import pymc as pm
    from matplotlib.figure import Figure

    from ..workflow.planning.plans import Plan
    from ..workflow.studies.calibration import Calibration
    from ..workflow.studies.factor_calibration import FactorCalibration


def say(*lines: object) -> None:
    """Print at once, since a long job's output often goes to a log."""
    if lines:
        print(*lines, sep="\n", flush=True)


def say_priors(spec: Spec, model: "pm.Model") -> None:
    """End a check with the model's priors."""
    priors = (f"  {name}: {prior}" for name, prior in record_of(model).priors.items())
    say("", f"Priors of {spec.function('model')}", *priors, "", "Nothing was sampled or written.")


def write_tables(folder: Folder, tables: Mapping[str, pd.DataFrame]) -> None:
    """Write a CSV file for each table."""
    for name, table in tables.items():
        folder.write(f"{name}.csv", functools.partial(write_csv, table))


def write_figure(folder: Folder, name: str, figure: "Figure") -> None:
    """Write a plot as `name`.png."""
    folder.write(f"{name}.png", functools.partial(figure.savefig, dpi=150))


def write_study(
    folder: Folder, study: "Calibration | FactorCalibration | Plan", name: str, figure: "Figure", verdict: str
) -> None:
    """Write a study's plot, as `name`.png, and its report, and finish the folder."""
    from ..report.writing import write_report

    write_figure(folder, name, figure)
    folder.write("report.html", functools.partial(write_report, study))
    folder.finish(verdict)
