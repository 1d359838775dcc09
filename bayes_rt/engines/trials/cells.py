"""Gaussian and Bernoulli outcomes given their group effects, with equal trials computed once."""

import functools
import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from ...backend.aliases import Graph
from ...backend.kernels import evaluate, pack
from ...backend.pytensor_ops import log_density
from ...data.patterns import first_of_each, row_codes, starts
from ...parts.trials.likelihood import TrialLikelihood
from . import cell_kernels
from .design import DesignArrays


def _arrange(
    likelihood: TrialLikelihood, outcomes: np.ndarray, *arrays: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The packed data, and each trial's row in them."""
    design, family = DesignArrays(*arrays), likelihood.outcome
    y, correct = outcomes.T if likelihood.has_accuracy else (outcomes, np.full(len(outcomes), -1))
    censored = y >= design.censored_at
    correct = np.where(censored, -1, y if family.is_binary else correct).astype(np.int64)
    roles = np.array(
        [
            cell_kernels.ACCURACY if family.is_binary else cell_kernels.LOCATION,
            *(cell_kernels.ROLES[name] for name in likelihood.predictors[1:]),
        ]
    )
    cells = row_codes(design.predictors, design.group_places, design.group_predictors, correct, censored)
    rows = row_codes(cells, y)
    first, leaders = first_of_each(rows), first_of_each(cells)
    order = np.argsort(cells[first], kind="stable")
    distinct = y[first[order]]
    traits = [not family.is_binary, family.is_time, "shift" in family.parameters, (correct >= 0).any()]
    packed = pack(
        [
            [len(design.predictor_parts) + design.term_starts[-1], *traits],
            roles[design.predictor_parts],
            design.predictors[leaders].T,
            roles[design.group_parts],
            design.group_predictors[leaders].T,
            design.group_places[leaders].T,
            correct[leaders],
            censored[leaders].astype(np.int64),
            np.bincount(cells).astype(float),
            starts(np.bincount(cells[first])),
            distinct,
            np.log(distinct) if family.is_time else distinct,
            np.bincount(rows)[order].astype(float),
            [likelihood.chance or math.nan],
        ]
    )
    return packed, np.argsort(order)[rows]


def _packed(likelihood: TrialLikelihood, *arrays: np.ndarray) -> np.ndarray:
    return _arrange(likelihood, *arrays)[0]


def _parameters(values: Mapping[str, Any]) -> list[Any]:
    """In the kernels' order, with harmless numbers for those that a model lacks."""
    sigma = values.get("sigma", values.get("engaged_sigma", 1.0))
    guessing = [values.get("guess_sigma", 1.0), values.get("p_correct", 0.5)]
    return [values["coefficients"], values["effects"], sigma, values.get("shift", 0.0), *guessing]


def log_density_graph(
    likelihood: TrialLikelihood, outcomes: Any, design: DesignArrays, values: Mapping[str, Any]
) -> Graph:
    kernel = cell_kernels.one_state if likelihood.chance is None else cell_kernels.two_states
    return log_density(
        kernel, _parameters(values), functools.partial(_packed, likelihood), [outcomes, *design]
    )


class Guesses:
    """Each trial's log likelihood and probability of being a guess, at one draw after another."""

    def __init__(self, likelihood: TrialLikelihood, outcomes: np.ndarray, design: DesignArrays) -> None:
        self._packed, self._row_of_trial = _arrange(likelihood, outcomes, *design)

    def __call__(self, values: Mapping[str, Any]) -> np.ndarray:
        report = np.zeros((self._row_of_trial.max() + 1, 2))
        evaluate(cell_kernels.two_states.address, np.hstack(_parameters(values)), self._packed, report)
        return report[self._row_of_trial].T
