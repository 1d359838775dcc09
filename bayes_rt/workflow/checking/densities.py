"""Smoothed densities of observed and of simulated outcomes, on one grid."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from scipy import ndimage

from ...data import Responses, Trials
from ...measurement.summaries import interval_ends
from .array_statistics import is_whole, outcome_columns
from .splits import Split
from .statistics import MOST_CONDITIONS
from .trial_statistics import is_binary, outcome_label

_POINTS, _FEWEST_VALUES, _MOST_OUTCOMES, _MOST_CURVES = 150, 10, 8, 200
COLUMNS = [
    "outcome",
    "level",
    "log_scale",
    "value",
    "observed",
    "predicted",
    "predicted_lower",
    "predicted_upper",
]


def _outcomes(data: Any) -> Iterator[tuple[str, np.ndarray, bool]]:
    """Each outcome's name and values, and whether they are times."""
    if isinstance(data, Trials):
        yield outcome_label(data), data.outcome, data.time_unit is not None
    elif isinstance(data, Responses):
        yield "sum score", np.maximum(data.scores, 0).sum(1)[(data.scores >= 0).any(1)], False
        if data.times is not None:
            yield f"time ({data.time_unit})", data.times, True
    else:
        yield from ((name, values, False) for name, values in outcome_columns(data).items())


class Densities:
    """Collects the density of each outcome, overall or at each level of a split. Times are taken in logs."""

    def __init__(self, observed: Any, split: Split | None) -> None:
        self._panels: list[tuple[str, str, bool, Any, np.ndarray, float]] = []
        for name, values, is_time in list(_outcomes(observed))[:_MOST_OUTCOMES]:
            linear = (np.log(values) if is_time else values.astype(float))[np.isfinite(values)]
            binary = is_binary(observed) if isinstance(observed, Trials) else np.isin(linear, (0, 1)).all()
            if linear.size < _FEWEST_VALUES or not np.ptp(linear) or binary:
                continue
            parts: dict[str, Any] = {"": ...}
            if split and len(split.levels) <= MOST_CONDITIONS and values.shape[:1] == split.codes.shape:
                parts = {
                    f"{split.name} = {level}": rows
                    for level, rows in zip(split.levels, split.members, strict=True)
                }
            # Silverman's bandwidth, with an SD that outliers do not inflate.
            low, lower, upper, high = np.quantile(linear, [0.001, 0.25, 0.75, 0.999])
            sd = min(linear.std(), (upper - lower) / 1.34) or linear.std()
            width = max(0.9 * sd * (linear.size / len(parts)) ** -0.2, 0.6 * is_whole(values))
            edges = np.linspace(low - 4 * width, high + 4 * width, _POINTS + 1)
            self._panels += [(name, level, is_time, rows, edges, width) for level, rows in parts.items()]
        self._curves: list[list[np.ndarray]] = []
        self.add(observed)

    def add(self, data: Any) -> None:
        if len(self._curves) > _MOST_CURVES:
            return
        outcomes, curves = {name: values for name, values, _ in _outcomes(data)}, []
        for name, _, is_time, rows, edges, _ in self._panels:
            values = outcomes[name][rows][~np.isnan(outcomes[name][rows])]
            counts = np.histogram(np.log(values) if is_time else values, _POINTS, (edges[0], edges[-1]))[0]
            curves.append(counts / values.size / (edges[1] - edges[0]))
        self._curves.append(curves)

    def table(self, prob: float) -> pd.DataFrame:
        curves, rows = np.array(self._curves), list[tuple[Any, ...]]()
        for n, (name, level, is_time, _, edges, width) in enumerate(self._panels):
            middles = (edges[1:] + edges[:-1]) / 2
            smooth = ndimage.gaussian_filter1d(curves[:, n], width / (edges[1] - edges[0]), mode="constant")
            predicted = np.quantile(smooth[1:], (0.5, *interval_ends(prob)), axis=0)
            figures = zip(np.exp(middles) if is_time else middles, smooth[0], *predicted, strict=True)
            rows += [(name, level, is_time, *point) for point in figures]
        return pd.DataFrame(rows, columns=COLUMNS)
