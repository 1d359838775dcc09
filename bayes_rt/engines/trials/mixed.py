"""Gaussian outcomes with their group effects integrated out: their density, and the effects' posterior."""

import functools
from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy import sparse

from ...backend.aliases import Graph
from ...backend.blas import routines
from ...backend.kernels import evaluate, pack
from ...backend.pytensor_ops import log_density
from ...data import Trials
from ...data.patterns import starts
from ...parts.trials.likelihood import TrialLikelihood
from . import mixed_kernel
from .design import DesignArrays
from .templates import share_templates

MAX_COLUMNS, MAX_CROSSED = 4000, 100_000_000


def check_size(data: Trials) -> None:
    *others, largest = sorted([0, *(len(group.levels) * len(group.terms) for group in data.groups)])
    if sum(others) > MAX_COLUMNS or sum(others) * largest > MAX_CROSSED:
        raise ValueError(
            f"One factor has {largest:,} group effects and the others have {sum(others):,}. The limits are "
            f"{MAX_COLUMNS:,} for the second number and {MAX_CROSSED:,} for their product."
        )


def _order(design: DesignArrays) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The terms and the effects in the kernel's order, and the effects with every factor's level by level.

    The factor with the most effects comes first.
    """
    factors = np.argsort(-design.group_sizes.prod(1), kind="stable")
    ends = starts(design.group_sizes.prod(1))
    blocks = [np.arange(*ends[n : n + 2]).reshape(design.group_sizes[n, ::-1]) for n in factors]
    terms = np.argsort(np.argsort(factors)[design.term_factors], kind="stable")
    by_level = np.concatenate([np.zeros(0, np.int64), *(block.T.ravel() for block in blocks)])
    split = blocks[0].size if blocks else 0
    return terms, np.concatenate([np.sort(by_level[:split]), by_level[split:]]), by_level


def _packed(
    likelihood: TrialLikelihood, deviate: bool, outcomes: np.ndarray, *arrays: np.ndarray
) -> np.ndarray:
    design, family = DesignArrays(*arrays), likelihood.outcome
    (terms, effects, _), n = _order(design), len(outcomes)
    values, places = design.group_predictors[:, terms], np.argsort(effects)[design.group_places[:, terms]]
    n_levels, size = design.group_sizes[design.term_factors[terms[0]]] if len(terms) else (1, 0)
    split, m = n_levels * size, len(effects) - n_levels * size
    z = sparse.csr_array((values.ravel(), places.ravel(), np.arange(n + 1) * len(terms)), (n, len(effects)))

    x, y = design.predictors[:, design.predictor_parts == 0], np.log(outcomes) if family.is_time else outcomes
    least_squares = np.linalg.lstsq(x.T @ x, x.T @ y)[0] if x.size else np.empty(0)
    w, n_sigma = np.column_stack([x, y - x @ least_squares]), len(design.predictor_parts) - x.shape[1]
    crossed = (z.T @ z[:, split:]).toarray()
    cross = np.ascontiguousarray(crossed[:split].reshape(size, n_levels, m).swapaxes(0, 1))
    templates, deviations = share_templates(cross, deviate and not n_sigma)
    if n_sigma:
        deviations[0] = np.arange(n_levels)
    return pack(
        [
            routines(),
            np.append(np.argsort(effects)[design.term_starts[terms]], len(effects)),
            np.where(np.arange(len(terms)) < size, 1, design.group_sizes[design.term_factors[terms], 1]),
            np.diff(design.term_starts)[terms],
            design.term_factors[terms],
            *deviations,
            [n, x.shape[1], n_sigma, size, templates.shape[1]],
            [int(family.is_time), int("shift" in family.parameters)],
            terms,
            np.argsort(terms)[design.group_pairs],
            (z[:, :split].T @ values[:, :size]).reshape(size, n_levels, size).swapaxes(1, 2),
            templates,
            crossed[split:],
            least_squares,
            [-y.sum() if family.is_time else 0.0],
            w.T @ w,
            (z.T @ w).T,
            *(outcomes, design.predictors.T, values.T, places.T),
        ]
    )


def _parameters(values: Mapping[str, Graph]) -> list[Graph]:
    return [values["coefficients"], values["sigma"], values.get("shift", 0.0), values["sd"], values["corr"]]


def log_density_graph(
    likelihood: TrialLikelihood, outcomes: Any, design: DesignArrays, values: Mapping[str, Graph]
) -> Graph:
    arrange = functools.partial(_packed, likelihood, True)
    return log_density(mixed_kernel.mixed, _parameters(values), arrange, [outcomes, *design])


class EffectsPosterior:
    """The group effects' exact posterior, at one draw of the parameters after another."""

    def __init__(self, likelihood: TrialLikelihood, outcomes: np.ndarray, design: DesignArrays) -> None:
        self._likelihood, self._outcomes, self._design = likelihood, outcomes, design
        _, effects, by_level = _order(design)
        self._places, self._noise_order = np.argsort(effects), np.argsort(by_level)[effects]
        self._packed = functools.cache(lambda deviate: _packed(likelihood, deviate, outcomes, *design))

    def _solve(
        self, values: Mapping[str, Any], noise: np.ndarray, n_leverages: int
    ) -> tuple[np.ndarray, np.ndarray]:
        report = np.concatenate([[n_leverages], noise, np.zeros(n_leverages)])
        parameters = np.hstack(_parameters(values))
        evaluate(mixed_kernel.mixed.address, parameters, self._packed(not n_leverages), report)
        return report[1 + self._places], report[1 + len(noise) :]

    def draw(self, values: Mapping[str, Any], rng: np.random.Generator) -> np.ndarray:
        return self._solve(values, rng.standard_normal(len(self._places))[self._noise_order], 0)[0]

    def log_likelihood(self, values: Mapping[str, Any]) -> np.ndarray:
        """Each trial's density given all the others, which is what leaving one out needs."""
        effects, leverages = self._solve(values, np.zeros(len(self._places)), len(self._outcomes))
        etas = self._design.etas(self._likelihood.predictors, values["coefficients"], effects)
        family: Any = self._likelihood.outcome
        fitted = self._likelihood.states(etas, values)[0].parameters
        y, kept = family.linear(self._outcomes, fitted), 1 - leverages
        left_out = {"location": y - (y - fitted["location"]) / kept, "sigma": fitted["sigma"] / np.sqrt(kept)}
        return family.log_density(self._outcomes, {**fitted, **left_out})
