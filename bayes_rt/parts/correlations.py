"""The correlations among several normal terms, under an LKJ prior or with priors for single pairs."""

import itertools
from collections.abc import Mapping
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from ..backend.aliases import Graph
from ..backend.numpy_program import Program
from ..priors import Prior, PriorTable, element_keys
from .variables import CORRELATION, SAMPLED_AS, parameter

type Pair = tuple[int, int]


def correlations(priors: PriorTable, name: str, labels: Mapping[Pair, str]) -> pt.TensorVariable:
    """A correlation for each labelled pair of terms. The pairs form complete blocks, in rising order.

    They come from partial correlations, which an LKJ prior makes independent.
    """
    prior, stated, model = priors[name], element_keys(priors, name), pm.modelcontext(None)
    pairs, form = list(labels), SAMPLED_AS.get(name, SAMPLED_AS["corr"])
    model.add_coord("pair", list(labels.values()))
    if is_fixed(priors, name):
        fixed, matrix = parameter(priors, name, "pair", CORRELATION), np.eye(np.max(pairs) + 1)
        matrix[tuple(np.array(pairs).T[::-1])] = Program([fixed])({})[0]
        if np.linalg.eigvalsh(matrix)[0] <= 0:
            raise ValueError(f"The fixed values of {name} do not make a correlation matrix.")
        return fixed
    keys = {pair: stated[label] for pair, label in labels.items() if label in stated}
    order = _ordered_pairs(pairs, list(keys), name)
    values = {pair: parameter(priors, key, None, CORRELATION) for pair, key in keys.items()}
    if free := [(a, b) for a, b in order if (min(a, b), max(a, b)) not in keys]:
        if len(pairs) > 1:
            if (
                not isinstance(prior, Prior)
                or prior.distribution != "LKJ"
                or np.ndim(prior.parameters["eta"])
            ):
                raise ValueError(
                    f'With three or more correlated terms, the prior of {name} is Prior("LKJ", eta=...), '
                    f"not {prior}."
                )
            later = [sum(a == first for first, _ in order) - 1 for a, _ in free]
            prior = Prior("LKJ", eta=np.ravel(prior.parameters["eta"])[0] + np.array(later) / 2)
        dim = "free_pair" if keys else "pair"
        model.add_coord(dim, [labels[min(pair), max(pair)] for pair in free])
        partial = parameter({name: prior}, name, dim, CORRELATION, variable_name=form)
        values |= {(min(pair), max(pair)): partial[n] for n, pair in enumerate(free)}
    entries = _from_partial({pair: values[min(pair), max(pair)] for pair in order})
    return pt.stack([entries[frozenset(pair)] for pair in pairs])


def is_fixed(priors: PriorTable, name: str) -> bool:
    return not any(isinstance(priors[key], Prior) for key in (name, *element_keys(priors, name).values()))


def _from_partial(partial: Mapping[Pair, Any]) -> dict[frozenset[int], Graph]:
    """Correlations from those of each pair given the terms before it. Pairs come in that order."""
    root: dict[int, dict[int, Any]] = {term: {} for pair in partial for term in pair}
    left: dict[int, Any] = {}  # the root of the variance that earlier terms leave unexplained
    for (a, b), value in partial.items():
        root[a][a] = left.get(a, 1.0)
        root[b][a] = value * left.get(b, 1.0)
        left[b] = left.get(b, 1.0) * pt.sqrt(1 - value**2)
    return {frozenset((a, b)): sum(root[a][c] * root[b][c] for c in root[a]) for a, b in partial}


def _ordered_pairs(pairs: list[Pair], stated: list[Pair], name: str) -> list[Pair]:
    """Put first in each block a term that is in all its stated pairs, so that those are not partial."""
    order: list[Pair] = []
    for lead in sorted({a for a, _ in pairs} - {b for _, b in pairs}):
        block = [lead, *(b for a, b in pairs if a == lead)]
        common = [term for term in block if all(term in pair for pair in stated if pair[0] in block)]
        if not common:
            raise ValueError(
                "Correlations of one matrix can have priors of their own only if they share an effect or a "
                f"scale. Split the bracket, or fix all of {name} with a list."
            )
        order += itertools.combinations([common[0], *(term for term in block if term != common[0])], 2)
    return order
