"""Coefficients and correlated group effects, for the models of trials."""

import math
from collections import Counter
from collections.abc import Iterable
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from ...data import GroupTerm
from ...priors import Prior, PriorTable
from ..variables import CORRELATION, POSITIVE, SAMPLED_AS, named, normal_effects, parameter


def correlated_pairs(groups: tuple[GroupTerm, ...]) -> np.ndarray:
    """The pairs of correlated terms, as places among all factors' terms."""
    blocks = [(group.factor, block) for group in groups for block in group.blocks]
    pairs = [(a, b) for a in range(len(blocks)) for b in range(a + 1, len(blocks)) if blocks[a] == blocks[b]]
    return np.array(pairs, np.int64).reshape(-1, 2)


def check_distinct(names: Iterable[str]) -> None:
    """Stop if a column's name is also the name of one of the model's own variables."""
    if taken := [
        name for name, count in Counter([*names, "chain", "draw", "trial_outcomes"]).items() if count > 1
    ]:
        raise ValueError(f"The model needs the name {taken[0]!r} for two things. Rename that column.")


def rounded(value: float) -> float:
    return float(f"{value:.2g}")


def per_unit(column: np.ndarray, scale: float) -> float:
    """A prior scale for the slope of a predictor: `scale` for a change of two SDs, as from -0.5 to 0.5.

    It uses the design alone, and keeps a default prior from depending on the predictor's unit.
    """
    spread = 2 * column.std()
    return rounded(scale / spread) if spread > 1e-12 * np.abs(column).max() else scale


def effect_names(groups: tuple[GroupTerm, ...]) -> list[str]:
    return [f"{group.factor}_{term}" for group in groups for term in group.terms]


def covariance_defaults(groups: tuple[GroupTerm, ...], scale: float) -> dict[str, Prior]:
    scales = [per_unit(column, scale) for group in groups for column in group.matrix.T]
    return {
        **(
            {"sd": Prior("HalfNormal", sigma=scales if len(set(scales)) > 1 else scales[0])} if groups else {}
        ),
        **({"corr": Prior("LKJ", eta=2)} if len(correlated_pairs(groups)) else {}),
    }


def _correlations(priors: PriorTable, pairs: list[tuple[int, int]]) -> Any:
    """LKJ correlations. Beyond pairs they come from partial correlations, which LKJ makes independent."""
    prior, partners = priors["corr"], {a: [b for first, b in pairs if first == a] for a, _ in pairs}
    if not isinstance(prior, Prior):
        matrix = np.eye(max(b for _, b in pairs) + 1)
        fixed = parameter(priors, "corr", "pair", CORRELATION)
        matrix[[b for _, b in pairs], [a for a, _ in pairs]] = fixed.get_value()
        if np.linalg.eigvalsh(matrix)[0] <= 0:
            raise ValueError("The fixed values of corr do not make a correlation matrix.")
        return fixed
    if all(len(later) == 1 for later in partners.values()):
        return parameter(priors, "corr", "pair", CORRELATION)
    if prior.distribution != "LKJ" or isinstance(eta := prior.parameters["eta"], tuple):
        raise ValueError(
            f'With three or more correlated effects, the prior of corr is Prior("LKJ", eta=...), not {prior}.'
        )
    shapes = Prior("LKJ", eta=[eta + (len(partners[a]) - 1) / 2 for a, _ in pairs])
    partial = parameter({"corr": shapes}, "corr", "pair", CORRELATION, variable_name=SAMPLED_AS["corr"])
    root: dict[tuple[int, int], Any] = {}
    left: dict[int, Any] = {}  # the root of the variance that earlier effects leave unexplained
    for n, (a, b) in enumerate(pairs):
        root[a, a] = left.get(a, 1.0)
        root[b, a] = partial[n] * left.get(b, 1.0)
        left[b] = left.get(b, 1.0) * pt.sqrt(1 - partial[n] ** 2)
    entries = [sum(root[a, c] * root[b, c] for c in range(a + 1) if (a, c) in root) for a, b in pairs]
    return named("corr", pt.stack(entries), "pair")


def covariance(priors: PriorTable, groups: tuple[GroupTerm, ...]) -> tuple[Any, Any]:
    """The SDs of all group effects, and the correlations of `correlated_pairs`."""
    model = pm.modelcontext(None)
    pairs = [(a, b) for a, b in correlated_pairs(groups).tolist()]
    terms = [(group.factor, term) for group in groups for term in group.terms]
    sd = corr = pt.zeros(0)
    if terms:
        model.add_coord("effect", [f"{factor}: {term}" for factor, term in terms])
        sd = parameter(priors, "sd", "effect", POSITIVE, closed=True)
    if pairs:
        model.add_coord("pair", [f"{terms[a][0]}: {terms[a][1]}, {terms[b][1]}" for a, b in pairs])
        corr = _correlations(priors, pairs)
    return sd, corr


def sampled_effects(
    priors: PriorTable, groups: tuple[GroupTerm, ...], sd: Any, corr: Any, crude: Any = None
) -> list[Any]:
    """A variable for each term, with a value for each level: normal given the terms before it.

    `crude` has each term's (estimate, precision) from the data, which sets how far it is centred.
    """
    if groups and not isinstance(priors["sd"], Prior) and not np.all(priors["sd"]):
        raise ValueError(
            "Effects that are sampled need a positive sd. Take the term out of the formula instead."
        )
    place = {(a, b): n for n, (a, b) in enumerate(correlated_pairs(groups).tolist())}
    factors = [group.factor for group in groups for _ in group.terms]
    pm.modelcontext(None).add_coords({group.factor: group.levels for group in groups})
    root: dict[tuple[int, int], Any] = {}
    effects: list[Any] = []
    standard: list[Any] = []
    for b, name in enumerate(effect_names(groups)):
        earlier = [a for a in range(b) if (a, b) in place]
        for a in earlier:
            explained = sum(root[a, c] * root[b, c] for c in earlier if c < a)
            root[b, a] = (corr[place[a, b]] - explained) / root[a, a]
        root[b, b] = pt.sqrt(1 - sum(root[b, a] ** 2 for a in earlier)) if earlier else 1.0
        mean = sd[b] * sum(root[b, a] * standard[a] for a in earlier) if earlier else 0.0
        effects.append(normal_effects(name, mean, sd[b] * root[b, b], factors[b], crude[b] if crude else ()))
        standard.append((effects[b] - mean) / (sd[b] * root[b, b]))
    return effects


def slope_defaults(
    matrix: np.ndarray, terms: tuple[str, ...], intercept: tuple[float, float], scale: float
) -> dict[str, Prior]:
    """Normal priors for a linear predictor, given the mean and SD of its value at the predictors' means."""
    scales = {
        term: per_unit(column, scale)
        for term, column in zip(terms, matrix.T, strict=True)
        if term != "Intercept"
    }
    if "Intercept" not in terms:
        # Columns of 0 and 1 that add up to 1 are the cells' means.
        cells = {term for term, column in zip(terms, matrix.T, strict=True) if np.isin(column, (0, 1)).all()}
        return {
            term: Prior("Normal", mu=intercept[0], sigma=intercept[1])
            if term in cells
            else Prior("Normal", mu=0, sigma=own)
            for term, own in scales.items()
        }
    # The intercept lies where the predictors are 0, and is less certain the further that is from the data.
    reach = [
        scales[term] * column.mean() for term, column in zip(terms, matrix.T, strict=True) if term in scales
    ]
    own_prior = Prior("Normal", mu=intercept[0], sigma=rounded(math.hypot(intercept[1], *reach)))
    return {
        term: Prior("Normal", mu=0, sigma=scales[term]) if term in scales else own_prior for term in terms
    }
