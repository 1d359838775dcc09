"""Each term's effect in the time unit, as a difference between the median times of cells."""

import math

import numpy as np
import pandas as pd
import pymc as pm
import pytensor
import pytensor.tensor as pt

from ...backend.aliases import Graph
from ...data import Trials
from ...data.trials.cells import cross, is_numeric, predictor_columns, reference_rows, values_of
from ...data.trials.predictors import prefixed
from ...priors import Prior, PriorTable
from ..variables import named
from .coefficients import free_name

_MOST_CELLS, _FEWEST_AVERAGED, _MOST_PROBED = 2000, 8, 5


def _sources(data: Trials, predictor: str, values: dict[str, pd.Series]) -> list[tuple[str, ...]]:
    """For each term, the columns that it depends on: those that move it in the row where it is largest."""
    matrix = data.predictors[predictor].matrix
    rows = data.frame[list(values)].iloc[np.abs(matrix).argmax(0)].reset_index(drop=True)
    moved = {}
    for name, levels in values.items():
        probes = levels.iloc[np.unique(np.linspace(0, len(levels) - 1, _MOST_PROBED).astype(int))]
        found = data.at(cross([probes, rows.drop(columns=name)])).predictors[predictor].matrix
        terms = found.reshape(len(probes), len(rows), -1).diagonal(0, 1, 2)
        moved[name] = ~np.isclose(terms, matrix[np.abs(matrix).argmax(0), np.arange(len(rows))], atol=0).all(
            0
        )
    return [tuple(name for name in values if moved[name][n]) for n in range(matrix.shape[1])]


def _scaled(weights: np.ndarray, is_slope: bool, steps: list[float]) -> np.ndarray:
    """A coefficient's weights over cells, as a plain difference, a difference of differences and so on.

    A slope stays per unit, and takes the step of each condition that it is compared across.
    """
    compared = [
        np.abs(weights.sum(axis)).max() < 1e-8 * np.abs(weights).max() for axis in range(weights.ndim)
    ]
    if is_slope:
        return weights * math.prod(step for step, across in zip(steps, compared, strict=True) if across)
    return weights * 2 ** max(sum(compared), 1) / np.abs(weights).sum()


def cell_contrasts(data: Trials, predictor: str) -> tuple[np.ndarray, dict[str, np.ndarray]]:
    """The design matrix of some cells, and for each term the weights over them that make its effect.

    The cells of a term cross its own columns, and are averaged evenly over the other conditions. The
    weights are those by which a regression on these cells gives the coefficient, so the effect keeps the
    coefficient's direction. A term that is no difference, such as a cell's own mean, has none.
    """
    terms = data.predictors[predictor].terms
    values = {name: values_of(data, name) for name in predictor_columns(data)}
    sources = _sources(data, predictor, values) if terms else []
    grids = {names: cross([values[name] for name in names]) for names in sources if names}
    most = max(_MOST_CELLS // max(sum(map(len, grids.values())), 1), _FEWEST_AVERAGED)
    # Columns that only other predictors use need just one value.
    idle = {
        name: levels[:1] for name, levels in values.items() if not any(name in names for names in sources)
    }
    spans = np.ptp(data.predictors[predictor].matrix, axis=0)
    steps = {names[0]: span for names, span in zip(sources, spans, strict=True) if len(names) == 1}
    matrices, effects, start = [np.empty((0, len(terms)))], {}, 0
    for names, grid in grids.items():
        others = reference_rows(data, [name for name in values if name not in names], most, idle)
        matrices.append(data.at(cross([grid, others])).predictors[predictor].matrix)
        within = [n for n, source in enumerate(sources) if source and set(source) <= set(names)]
        design = np.column_stack([matrices[-1][:: len(others), within], np.ones(len(grid))])
        norms = np.linalg.norm(design, axis=0).clip(1e-300)
        inverse = np.linalg.pinv(design / norms, 1e-10) / norms[:, None]
        is_slope = any(is_numeric(data, name) and len(values[name]) > 2 for name in names)
        two_level = [steps.get(name, 1.0) if len(values[name]) == 2 else 1.0 for name in names]
        for place, n in enumerate(within):
            if sources[n] == names and abs(inverse[place] @ design[:, place] - 1) < 1e-6:
                weights = _scaled(
                    inverse[place].reshape([len(values[name]) for name in names]), is_slope, two_level
                )
                effects[n] = start, np.repeat(weights.ravel(), len(others)) / len(others)
        start += len(matrices[-1])
    cells, place_of = np.unique(np.vstack(matrices), axis=0, return_inverse=True)
    return cells, {
        terms[n]: np.bincount(place_of[first : first + len(row)], row, len(cells))
        for n, (first, row) in sorted(effects.items())
    }


def effects_in_time(
    priors: PriorTable, data: Trials, predictor: str, coefficients: Graph, shift: Graph = 0.0
) -> None:
    """Record `median_in_UNIT`, at the predictors' means, and `effect_in_UNIT` for each term that is free.

    `coefficients` are those of `predictor`, a linear predictor of the log of the time less `shift`.
    """
    centre = pytensor.shared(data.predictors[predictor].matrix.mean(0))
    named(f"median_in_{data.time_unit}", shift + pt.exp((centre * coefficients).sum()), None)
    cells, weights = cell_contrasts(data, predictor)
    free = {
        term: row
        for term, row in weights.items()
        if isinstance(priors[free_name(priors, prefixed(predictor, term))], Prior)
    }
    if free:
        pm.modelcontext(None).add_coord("term", list(free))
        medians = pt.exp(coefficients @ pytensor.shared(cells.T))
        named(
            f"effect_in_{data.time_unit}", medians @ pytensor.shared(np.array(list(free.values())).T), "term"
        )
