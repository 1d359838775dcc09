"""`bayes-rt calibrate`: simulation-based calibration of a model or a Bayes factor."""

from collections.abc import Mapping
from typing import Any

import pandas as pd

from ..building import build_model, call, checked_study_model, make_design, read_data, record_of
from ..folder import Folder
from ..output import say, say_priors, write_study, write_tables
from ..schema import Spec


def _source(spec: Spec) -> Any:
    return read_data(spec) if "data" in spec.tables else make_design(spec)


def check(spec: Spec) -> None:
    """Describe the data or design, and the priors."""
    source = _source(spec)
    model = checked_study_model(spec, "calibrate", source)
    say(record_of(model).data if isinstance(source, pd.DataFrame) else source)
    say_priors(spec, model)


def run(spec: Spec, folder: Folder, settings: Mapping[str, Any]) -> bool:
    """Calibrate the model or, given a null, its Bayes factor. False if it found a fault."""
    options = spec.table("calibrate") | dict(settings)
    study = call(spec, "calibrate", build_model(spec, _source(spec)), **options, checkpoint=folder.checkpoint)
    say(study)
    from ...report.study_plots import plot_calibration

    tables = {name: table for name, table in vars(study).items() if isinstance(table, pd.DataFrame)}
    write_tables(folder, {"calibration": tables.pop("table")} | tables)
    write_study(folder, study, "calibration", plot_calibration(study), str(study))
    return study.verdict != "FAILED"
