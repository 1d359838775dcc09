"""Bi-HM and the HM, both fitted to data simulated from Bi-HM, after Guo, Bai and Luo (2024).

    python sbc/bihm_experiment.py [--simulations N]

Writes each cell's bias, mean squared error and coverage to sbc/results/bihm_experiment.csv, and a plot.
"""

import argparse
import itertools

import pandas as pd
from matplotlib.figure import Figure
from run import CHECKPOINTS, RESULTS, SEED, timed

import bayes_rt as brt
from bayes_rt import Prior

PERSONS, ITEMS, ITEM_CORRELATIONS = (200, 500), (10, 20), (0.0, -0.6)
TRUTH = {
    "discrimination": Prior("LogNormal", mu=0.1, sigma=0.25),
    "item_mean": [0, 3],
    "item_sd": [1, 0.4],
    "time_sd": Prior("Uniform", lower=0.3, upper=0.6),
    "speed_loading": Prior("Uniform", lower=0.2, upper=0.4),
    "general_score_loading": Prior("Normal", mu=0.3, sigma=0.7),
    "general_time_loading": Prior("Normal", mu=0, sigma=0.25),
}
SHOWN = ["discrimination", "easiness", "time_sd", "ability"]
PROB = 0.89
IDEAL = {"bias": 0, "mse": 0, "coverage": PROB}


def cell(persons, items, correlation, **options):
    design = timed(persons, items)
    generator = brt.bihm(design, priors=TRUTH | {"item_corr": correlation})
    for name, model in {"bihm": brt.bihm(design), "hm": brt.hm(design, speed_loadings=True)}.items():
        table = brt.recovery(model, generator=generator, prob=PROB, random_seed=SEED, **options)
        yield table.reset_index().assign(persons=persons, items=items, item_corr=correlation, fitted=name)


def plot(table):
    figure = Figure(figsize=(12, 8), layout="constrained")
    table = table.assign(
        cell=table.persons.astype(str)
        + " x "
        + table["items"].astype(str)
        + ", r = "
        + table.item_corr.astype(str)
    )
    for axes, measure in zip(figure.subplots(len(IDEAL), len(SHOWN), sharey=True), IDEAL, strict=True):
        for axis, variable in zip(axes, SHOWN, strict=True):
            for name, rows in table[table.variable == variable].groupby("fitted"):
                axis.errorbar(rows[measure], rows.cell, xerr=rows[f"{measure}_mcse"], fmt="o", label=name)
            axis.axvline(IDEAL[measure], color="0.6", linewidth=0.8)
            axis.locator_params(axis="x", nbins=4)
            axis.set_title(f"{variable}: {measure}")
    figure.axes[0].legend(title="fitted")
    figure.suptitle("Recovery from simulated Bi-HM data, with one Monte Carlo error each way")
    return figure


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--simulations", type=int, default=25)
    parser.add_argument("--cores", type=int)
    arguments = parser.parse_args()
    options = {"n_simulations": arguments.simulations, "cores": arguments.cores}
    cells = itertools.product(PERSONS, ITEMS, ITEM_CORRELATIONS)
    results = pd.concat(
        part for own in cells for part in cell(*own, checkpoint=CHECKPOINTS / "experiment", **options)
    )
    results.set_index(["persons", "items", "item_corr", "fitted", "variable"]).to_csv(
        RESULTS / "bihm_experiment.csv", float_format="%.3g"
    )
    plot(results).savefig(RESULTS / "bihm_experiment.png", dpi=80)
