"""Group effects that are correlated within each grouping factor, across all linear predictors."""

import itertools
from collections.abc import Mapping
from typing import Any

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt

from ...backend.aliases import Graph
from ...data import GroupTerm
from ...priors import Prior, PriorTable, select_elements
from ..correlations import Pair, correlations
from ..variables import CORRELATION, POSITIVE, named, normal_effects, parameter
from .coefficients import CENTRED, centring, free_name, per_unit

type Groups = tuple[GroupTerm, ...]


def correlated_pairs(groups: Groups) -> np.ndarray:
    """The pairs of correlated terms, as places among all factors' terms."""
    blocks = [(group.factor, block) for group in groups for block in group.blocks]
    pairs = [(a, b) for a, b in itertools.combinations(range(len(blocks)), 2) if blocks[a] == blocks[b]]
    return np.array(pairs, np.int64).reshape(-1, 2)


def effect_names(groups: Groups) -> list[str]:
    return [f"{group.factor}_{term}" for group in groups for term in group.terms]


class GroupEffects:
    """The effects of all grouping factors. `centred` has the same terms, from `centred_trials`."""

    def __init__(self, groups: Groups, centred: Groups) -> None:
        self._groups, self._pairs = groups, [(a, b) for a, b in correlated_pairs(groups).tolist()]
        self._labels = [f"{group.factor}: {term}" for group in groups for term in group.terms]
        terms = [term for group in groups for term in group.terms]
        self._pair_labels = [f"{self._labels[a]}, {terms[b]}" for a, b in self._pairs]
        self._columns = [column for group in groups for column in group.matrix.T]
        moved = [column for group in centred for column in group.matrix.T]
        # A change of origin only mixes terms of one predictor, and is the same model only if they correlate.
        sets = [(g.factor, *kind) for g in groups for kind in zip(g.predictors, g.blocks, strict=True)]
        self._centring = np.eye(len(sets))
        for one in dict.fromkeys(sets):
            places = [n for n, other in enumerate(sets) if other == one]
            change = centring(
                *(np.column_stack([each[n] for n in places]) for each in (self._columns, moved))
            )
            self._centring[np.ix_(places, places)] = change
            for n in places if np.count_nonzero(change) > len(places) else ():
                self._columns[n] = moved[n]

    def default_priors(self, sizes: Mapping[str, float]) -> dict[str, Prior]:
        """Given the size of group effects to expect in each predictor."""
        names = [name for group in self._groups for name in group.predictors]
        scales = [per_unit(column, sizes[name]) for column, name in zip(self._columns, names, strict=True)]
        priors = (
            {"sd": Prior("HalfNormal", sigma=scales if len(set(scales)) > 1 else scales[0])} if names else {}
        )
        priors |= {"corr": Prior("LKJ", eta=2)} if self._pairs else {}
        is_moved = np.count_nonzero(self._centring) > len(names)
        return priors | {CENTRED + name: prior for name, prior in priors.items() if is_moved}

    def stated_covariance(self, priors: PriorTable) -> tuple[Graph, Graph]:
        """The SDs of all terms and the correlations of `correlated_pairs`, centred if their priors are."""
        sd = corr = pt.zeros(0)
        if self._labels:
            pm.modelcontext(None).add_coord("effect", self._labels)
            sd = parameter(priors, free_name(priors, "sd"), "effect", POSITIVE, closed=True)
        if self._pairs:
            pm.modelcontext(None).add_coord("pair", self._pair_labels)
            corr = self._correlations(priors, free_name(priors, "corr"))
        return sd, corr

    def covariance(self, priors: PriorTable, sd: Graph, corr: Graph) -> tuple[Graph, Graph]:
        """From the stated SDs and correlations to those for the predictors as given."""
        if CENTRED + "sd" not in priors:
            return sd, corr
        first, second = np.array(self._pairs).T
        scaled = pytensor.shared(np.linalg.inv(self._centring)) * sd
        shared = (scaled[:, first] * corr) @ scaled[:, second].T
        matrix = scaled @ scaled.T + shared + shared.T
        sd = named("sd", pt.sqrt(pt.diagonal(matrix)), "effect")
        return sd, named("corr", matrix[first, second] / (sd[first] * sd[second]), "pair")

    def _correlations(self, priors: PriorTable, name: str) -> Graph:
        if len(set(itertools.chain(*self._pairs))) == 2 * len(self._pairs):
            return parameter(priors, name, "pair", CORRELATION)
        values = correlations(priors, name, dict(zip(self._pairs, self._pair_labels, strict=True)))
        return named(name, values, "pair")

    def sampled(
        self,
        priors: PriorTable,
        sd: Graph,
        corr: Graph,
        information: Mapping[str, Graph],
        estimates: Mapping[str, Graph],
    ) -> Graph:
        """A variable for each term, normal given those made before it; returned as one vector.

        `sd` and `corr` are the stated ones. How far a variable is centred follows from the `information` that
        each trial, or any trial, has on its predictor, and from any crude estimate of it. An SD fixed at 0
        has no variable.
        """
        model, place = pm.modelcontext(None), {pair: n for n, pair in enumerate(self._pairs)}
        factors = [group.factor for group in self._groups for _ in group.terms]
        model.add_coords({group.factor: group.levels for group in self._groups})
        place |= {(b, a): n for (a, b), n in place.items()}
        names, key = effect_names(self._groups), free_name(priors, "sd")
        terms = [
            (group, *term)
            for group in self._groups
            for term in zip(group.terms, group.predictors, strict=True)
        ]
        change = np.linalg.inv(self._centring) if key != "sd" else np.eye(len(names))
        is_moved = (self._centring != 0).sum(1) > 1 if key != "sd" else np.zeros(len(names), bool)
        root: dict[Pair, Any] = {}
        standard: dict[int, Any] = {}
        effects = [pytensor.shared(np.zeros(len(model.coords[factor]))) for factor in factors]
        # Intercepts are known best, and go first. A slope of which the data say little would otherwise be
        # free to explain them, which makes a false mode at a correlation of 1.
        for b in sorted(range(len(names)), key=lambda term: not names[term].endswith("Intercept")):
            if priors.get(f"{key}[{self._labels[b]}]", select_elements(priors[key], b)) == 0:
                continue
            earlier = [a for a in standard if (a, b) in place]
            for n, a in enumerate(earlier):
                explained = sum(root[a, c] * root[b, c] for c in earlier[:n])
                root[b, a] = (corr[place[a, b]] - explained) / root[a, a]
            root[b, b] = pt.sqrt(1 - sum(root[b, a] ** 2 for a in earlier)) if earlier else 1.0
            mean = sd[b] * sum(root[b, a] * standard[a] for a in earlier) if earlier else 0.0
            group, term, predictor = terms[b]
            column = self._columns[b] if key != "sd" else group.matrix[:, group.terms.index(term)]
            zeros, precision = (
                pytensor.shared(np.zeros(len(group.levels))),
                pt.as_tensor(information[predictor]),
            )
            squares = pytensor.shared(column**2) * (precision if precision.ndim else 1.0)
            summed = zeros[pytensor.shared(group.codes)].inc(squares)
            crude = [zeros + estimates.get(names[b], 0.0), summed if precision.ndim else precision * summed]
            name = f"{group.factor}_{CENTRED}{term}" if is_moved[b] else names[b]
            effects[b] = normal_effects(name, mean, sd[b] * root[b, b], group.factor, crude)
            standard[b] = (effects[b] - mean) / (sd[b] * root[b, b])
        given = list(effects)
        for b in np.flatnonzero(is_moved).tolist():
            within = [a for a, factor in enumerate(factors) if factor == factors[b] and change[b, a]]
            given[b] = named(
                names[b], sum(pytensor.shared(change[b, a]) * effects[a] for a in within), factors[b]
            )
        return pt.concatenate(given) if given else pt.zeros(0)
