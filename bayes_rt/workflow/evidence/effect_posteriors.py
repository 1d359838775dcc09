"""The Gaussian posterior of crossed group effects under weighted pseudo-observations, for many draws at once.

A *row* is one linear predictor of one trial. Its likelihood is taken as exp(pull * eta - weight * eta^2 / 2).
Effects are standardised: a level's are its factor's covariance root times standard normals. The factor with
the most effects, the *main* one, is eliminated level by level, which leaves one dense system for the others.
"""

import itertools
from typing import NamedTuple

import numpy as np
from scipy import linalg, sparse

from ...data import Trials
from ...parts.trials.group_effects import correlated_pairs


class Conditional(NamedTuple):
    """A draw of the other factors' effects, and the main factor's posterior given them. Draws come last."""

    etas: np.ndarray  # rows by draws, with the main effects at their mean
    log_ratio: np.ndarray  # prior over posterior density of the others, times the main posterior's volume
    mean: np.ndarray  # terms by levels by draws, standardised
    inverse_root: np.ndarray  # terms by terms by levels by draws: the inverse of its precision's root
    root: np.ndarray  # terms by terms by draws, of the main factor's covariance


def _inverse_root(matrices: np.ndarray) -> np.ndarray:
    """The inverse Cholesky factors of many tiny matrices in the two leading axes, where LAPACK is slow."""
    rest, inverse = matrices.copy(), np.zeros(matrices.shape)
    for a in range(len(rest)):
        inverse[a, a] = 1
        pivot = np.sqrt(rest[a, a])
        column = rest[a + 1 :, a] / pivot
        inverse[a, : a + 1] /= pivot
        inverse[a + 1 :, : a + 1] -= column[:, None] * inverse[a, : a + 1]
        rest[a + 1 :, a + 1 :] -= column[:, None] * column
    return inverse


class EffectPosteriors:
    """The design of some trials, and the current pseudo-observations of its rows."""

    def __init__(self, data: Trials) -> None:
        self._groups, names, n = data.groups, list(data.predictors), len(data.outcome)
        self._pairs = correlated_pairs(data.groups)
        ends = np.cumsum([0, *(len(group.terms) for group in data.groups)])
        self._terms = [slice(low, high) for low, high in itertools.pairwise(ends)]
        self.fixed = linalg.block_diag(*(predictor.matrix for predictor in data.predictors.values()))
        columns = []
        for group in data.groups:
            # Columns go term by term, with the levels within.
            rows = np.add.outer(np.arange(n), [n * names.index(name) for name in group.predictors])
            places = np.add.outer(group.codes, len(group.levels) * np.arange(len(group.terms)))
            shape = len(names) * n, len(group.levels) * len(group.terms)
            columns.append(sparse.csr_array((group.matrix.ravel(), (rows.ravel(), places.ravel())), shape))
        self._main_place = int(np.argmax([block.shape[1] for block in columns]))
        self.main = data.groups[self._main_place]
        self._main = columns.pop(self._main_place)
        self._others = sparse.hstack([sparse.csr_array((len(names) * n, 0)), *columns], format="csr")
        self.n_others = self._others.shape[1]
        self.main_shape = len(self.main.terms), len(self.main.levels)

    def observe(self, pull: np.ndarray, weight: np.ndarray) -> None:
        (k, levels), weighted = self.main_shape, sparse.diags_array(weight)
        main, others = self._main.T @ weighted, self._others.T @ weighted
        gram = (main @ self._main).tocoo()
        self._gram = np.zeros((k, k, levels))
        self._gram[gram.row // levels, gram.col // levels, gram.row % levels] = gram.data
        self._cross, self._others_gram = (main @ self._others).toarray(), (others @ self._others).toarray()
        self._pulls = [(self._main.T @ pull, main @ self.fixed), (self._others.T @ pull, others @ self.fixed)]

    def _roots(self, sd: np.ndarray, corr: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The main factor's root, and one root for all effects of the others with the draws first."""
        correlations = np.tile(np.eye(sd.shape[1]), (len(sd), 1, 1))
        correlations[:, self._pairs[:, 1], self._pairs[:, 0]] = corr * (1 - 1e-12)
        root = sd[:, :, None] * np.linalg.cholesky(correlations)
        others, start = np.zeros((len(sd), self.n_others, self.n_others)), 0
        for place, (group, terms) in enumerate(zip(self._groups, self._terms, strict=True)):
            if place != self._main_place:
                at = start + np.arange(len(group.terms) * len(group.levels)).reshape(len(group.terms), -1)
                others[:, at[:, None], at] = root[:, terms, terms, None]
                start += at.size
        terms = self._terms[self._main_place]
        return np.ascontiguousarray(root[:, terms, terms].transpose(1, 2, 0)), others

    def conditional(
        self, coefficients: np.ndarray, sd: np.ndarray, corr: np.ndarray, noise: np.ndarray
    ) -> Conditional:
        """The arguments have the draws first. `noise` is standard normal, one for each other effect."""
        (k, levels), count = self.main_shape, len(sd)
        root, others_root = self._roots(sd, corr)
        main_pull, others_pull = (pull[:, None] - fixed @ coefficients.T for pull, fixed in self._pulls)
        precision = np.einsum("abn,acln->bcln", root, np.einsum("abl,bcn->acln", self._gram, root))
        inverse = _inverse_root(precision + np.eye(k)[:, :, None, None])
        whiten = np.einsum("abln,cbn->acln", inverse, root)
        pull = np.einsum("abln,bln->aln", whiten, main_pull.reshape(k, levels, count))
        # The whitened cross products of the two sets of effects: draws by main effects by other effects.
        cross = np.ascontiguousarray(whiten.transpose(3, 2, 0, 1)) @ self._cross.reshape(
            k, levels, -1
        ).swapaxes(0, 1)
        cross = cross.reshape(count, levels * k, self.n_others)
        left = self._others_gram - cross.mT @ cross
        pulled = others_pull.T[:, :, None] - cross.mT @ pull.T.reshape(count, -1, 1)
        system = np.eye(self.n_others) + others_root.mT @ left @ others_root
        lower = np.linalg.cholesky(system)
        standard = np.linalg.solve(system, others_root.mT @ pulled + lower @ noise[:, :, None])
        effects = (others_root @ standard)[..., 0].T
        pull -= np.einsum("abln,bln->aln", whiten, (self._cross @ effects).reshape(k, levels, count))
        mean = np.einsum("baln,bln->aln", inverse, pull)
        log_ratio = 0.5 * (noise**2 - standard[..., 0] ** 2).sum(1) - np.log(lower.diagonal(0, 1, 2)).sum(1)
        log_ratio += np.log(inverse.diagonal()).sum((0, 2))
        etas = self.fixed @ coefficients.T + self._others @ effects + self.main_etas(root, mean)
        return Conditional(etas, log_ratio, mean, inverse, root)

    def main_etas(self, root: np.ndarray, standard: np.ndarray) -> np.ndarray:
        """What standardised effects of the main factor add to each row."""
        return self._main @ np.einsum("abn,bln->aln", root, standard).reshape(-1, standard.shape[-1])
