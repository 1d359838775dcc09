"""What `fit`, `calibrate` and `plan` do with a spec: run it, say the result and write its files.

PyMC and the plots are imported where they are first needed, so that a fault in the data is found before that.
"""

import contextlib
import functools
import warnings
from collections.abc import Iterator, Mapping
from typing import Any

import pandas as pd

from ..data.files.spreadsheets import write_csv
from .building import build_model, call, make_design, read_data, simulated_data
from .folder import Folder
from .schema import Spec

_CONNECT_SECONDS = 10


def say(*lines: object) -> None:
    """Print at once, since a long job's output often goes to a log."""
    print(*lines, sep="\n", flush=True)


def _record(model: Any) -> Any:
    from ..models.recipe import recipe_of

    return recipe_of(model).record


def _model_of_data(spec: Spec) -> tuple[Any, dict[str, pd.DataFrame]]:
    """The model to fit, and its data as a table if they exist nowhere else."""
    if "data" in spec.tables:
        return build_model(spec, read_data(spec)), {}
    if "simulate" not in spec.tables:
        raise ValueError("A [design] has no outcomes to fit. Add [simulate], or read a file with [data].")
    data, frame = simulated_data(spec)
    return build_model(spec, data), {"simulated_data": frame}


def _source(spec: Spec) -> Any:
    return read_data(spec) if "data" in spec.tables else make_design(spec)


def _sizes(spec: Spec) -> list[Any]:
    if "plan" not in spec.tables:
        raise ValueError("The spec needs a [plan] table, with sizes, null and sampling_priors.")
    sizes = spec.table("plan")["sizes"]
    if not sizes or any(type(size) not in (int, dict) for size in sizes):
        raise ValueError(
            "[plan] sizes is a list of whole numbers, such as [40, 80], or of tables, such as "
            f"[{{subjects = 40, items = 16}}, {{subjects = 40, items = 32}}], not {sizes!r}."
        )
    return sizes


def check(spec: Spec, command: str) -> None:
    """Read the data and build the model, and describe both."""
    if command == "fit":
        model = _model_of_data(spec)[0]
        say(_record(model).data.summary())
    else:
        sources = [make_design(spec, size) for size in _sizes(spec)] if command == "plan" else [_source(spec)]
        options = spec.table(command)
        fitting = spec.table("priors") | options.get("fitting_priors", {})
        for changes in (options.get("sampling_priors"), options.get("null")):
            if isinstance(changes, dict):
                build_model(spec, sources[0], fitting | changes)
        model = build_model(spec, sources[0], fitting)
        say(*(_record(model).data if isinstance(own, pd.DataFrame) else own for own in sources))
    priors = (f"  {name}: {prior}" for name, prior in _record(model).priors.items())
    say("", f"Priors of {spec.function('model')}", *priors, "", "Nothing was sampled or written.")


def _write_tables(folder: Folder, tables: Mapping[str, pd.DataFrame]) -> None:
    for name, table in tables.items():
        folder.write(f"{name}.csv", functools.partial(write_csv, table))


def fit(spec: Spec, folder: Folder, settings: Mapping[str, Any]) -> bool:
    """Fit the model. The result says whether it converged."""
    model, simulated = _model_of_data(spec)
    from ..report.tables import result_tables
    from ..report.writing import write_report
    from ..workflow.sampling.convergence import ConvergenceWarning, verdict
    from ..workflow.sampling.fits import sample
    from ..workflow.storage import save

    summary = _record(model).data.summary()
    # Alerts were shown as warnings when the data were read.
    say(*(note for note in summary.notes if note not in getattr(_record(model).data, "alerts", ())))
    # The verdict and the exit status say the same.
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        result = sample(model, **spec.table("sample") | dict(settings))
    folder.write("fit.nc", functools.partial(save, result))
    say(found := verdict(result))
    tables = result_tables(result)
    _write_tables(folder, simulated | tables)
    folder.write("report.html", functools.partial(write_report, result, tables=tables))
    folder.finish(str(found))
    return found.converged


@contextlib.contextmanager
def cluster(address: str | None) -> Iterator[dict[str, Any]]:
    """The settings that run a study on the Dask scheduler at this address, if one is given."""
    if address is None:
        yield {}
        return
    try:
        from distributed import Client
    except ImportError:
        raise ValueError("--scheduler needs Dask. Install bayes-rt with its extra: bayes-rt[dask].") from None
    try:
        client = Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
    except OSError:
        raise ValueError(f"No Dask scheduler answered at {address} within {_CONNECT_SECONDS} s.") from None
    with client:
        say(f"Connected to {address}. Workers now: {len(client.nthreads())}.")
        yield {"executor": client}


def _write_study(folder: Folder, study: Any, plot: str, verdict: str) -> None:
    from ..report.study_plots import plot_calibration, plot_plan
    from ..report.writing import write_report

    figure = (plot_plan if plot == "plan" else plot_calibration)(study)
    folder.write(f"{plot}.png", functools.partial(figure.savefig, dpi=150))
    folder.write("report.html", functools.partial(write_report, study))
    folder.finish(verdict)


def calibrate(spec: Spec, folder: Folder, settings: Mapping[str, Any]) -> bool:
    """Calibrate the model or, given a null, its Bayes factor. The result says whether it passed."""
    options = spec.table("calibrate") | dict(settings)
    study = call(spec, "calibrate", build_model(spec, _source(spec)), **options, checkpoint=folder.checkpoint)
    say(study)
    tables = {name: table for name, table in vars(study).items() if isinstance(table, pd.DataFrame)}
    _write_tables(folder, {"calibration": tables.pop("table")} | tables)
    _write_study(folder, study, "calibration", str(study))
    return study.passed


def plan(spec: Spec, folder: Folder, settings: Mapping[str, Any]) -> bool:
    """Plan a sample size. That no size is enough is a result like any other."""
    from ..workflow.planning.methods_text import describe_size
    from ..workflow.storage import load

    for size in _sizes(spec):
        make_design(spec, size)
    options = spec.table("plan")
    options |= {key: load(path) for key, path in spec.files("plan").items()}
    options["fitting_priors"] = spec.table("priors") | options.get("fitting_priors", {})

    def build(size: Any, priors: Mapping[str, Any]) -> Any:
        return build_model(spec, make_design(spec, size), priors)

    study = call(spec, "plan", build, **options | dict(settings), checkpoint=folder.checkpoint)
    say(study, "", study.methods)
    tables = {"plan": study.table, "simulations": study.simulations}
    _write_tables(
        folder, {name: own.assign(size=own["size"].map(describe_size)) for name, own in tables.items()}
    )
    folder.write("methods.txt", lambda path: path.write_text(study.methods + "\n", encoding="utf-8"))
    _write_study(folder, study, "plan", study.statement)
    return True
