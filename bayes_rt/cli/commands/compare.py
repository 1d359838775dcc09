"""`bayes-rt compare`: rank saved fits of the same data."""

import argparse
from pathlib import Path

from ..folder import Folder
from ..output import say, write_figure, write_tables
from ..results import load_fit, result_file, result_names

_SHOWN = ["rank", "elpd", "se", "elpd_diff", "dse", "AIC", "BIC"]


def inputs(arguments: argparse.Namespace) -> list[Path]:
    """The files that are read."""
    paths = [result_file(path) for path in arguments.fits]
    if len({path.resolve() for path in paths}) < max(len(paths), 2):
        raise ValueError("Give two or more fits, each once.")
    return paths


def run(arguments: argparse.Namespace, folder: Folder) -> None:
    """Write the comparison and its plot."""
    from ...report.check_plots import plot_comparison
    from ...workflow.evidence.comparison import compare

    paths = inputs(arguments)
    fits = {name: load_fit(path) for name, path in zip(result_names(paths), paths, strict=True)}
    table = compare(
        fits, max_refits=arguments.max_refits, cores=arguments.cores, random_seed=arguments.random_seed
    )
    notes = [f"{name}: {note}" for name, note in table["note"].dropna().items() if note]
    say(shown := table[_SHOWN].to_string(float_format="{:.1f}".format), *notes)
    write_tables(folder, {"comparison": table.rename_axis("fit").reset_index()})
    write_figure(folder, "comparison", plot_comparison(table))
    folder.finish(shown)
