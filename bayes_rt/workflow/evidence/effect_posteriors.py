"""The Gaussian posterior of crossed group effects under pseudo-observations, for many draws at once.

A *row* is one linear predictor of one trial. Its likelihood is taken as exp(pull eta - weight eta^2 / 2).
Effects are standardised: a level's are its factor's covariance root times standard normals. The factor with
the most effects, the *main* one, is eliminated level by level, which leaves one dense system for the others.
Arrays have the draws last, except those of the dense system.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy import linalg, sparse

from ...data import GroupTerm, Trials
from ...models.recipe import Arrays
from ...parts.trials.group_effects import correlated_pairs


class Draw(NamedTuple):
    """A draw of all effects for each draw of the parameters."""

    etas: np.ndarray  # rows by draws
    log_evidence: np.ndarray  # of the pseudo-observations, with the effects integrated out
    effects: list[np.ndarray]  # for each factor: terms by levels by draws, standardised
    roots: list[np.ndarray]  # for each factor: terms by terms by draws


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


class Factor:
    """The design of one grouping factor. Its columns go term by term, with the levels within."""

    def __init__(self, group: GroupTerm, predictors: list[str]) -> None:
        n, self.shape = len(group.codes), (len(group.terms), len(group.levels))
        rows = np.add.outer(np.arange(n), [n * predictors.index(name) for name in group.predictors])
        places = np.add.outer(group.codes, self.shape[1] * np.arange(self.shape[0]))
        self.size = self.shape[0] * self.shape[1]
        entries = group.matrix.ravel(), (rows.ravel(), places.ravel())
        self.matrix = sparse.csr_array(entries, (len(predictors) * n, self.size))
        self.transposed = self.matrix.T.tocsr()
        self.trials = sparse.csr_array((np.ones(n), (group.codes, np.arange(n))), (self.shape[1], n))

    def weigh(self, weight: np.ndarray) -> None:
        (k, levels), gram = self.shape, (self.transposed @ sparse.diags_array(weight) @ self.matrix).tocoo()
        self._gram = np.zeros((k, k, levels))
        self._gram[gram.row // levels, gram.col // levels, gram.row % levels] = gram.data

    def inverse_root(self, root: np.ndarray) -> np.ndarray:
        """Of each level's precision given the other factors: terms by terms by levels by draws."""
        precision = np.einsum("abn,acln->bcln", root, np.einsum("abl,bcn->acln", self._gram, root))
        return _inverse_root(precision + np.eye(len(root))[:, :, None, None])

    def etas(self, root: np.ndarray, effects: np.ndarray) -> np.ndarray:
        """What standardised effects add to each row."""
        return self.matrix @ np.einsum("abn,bln->aln", root, effects).reshape(self.size, -1)


class EffectPosteriors:
    """The design of some trials, and the current pseudo-observations of its rows."""

    def __init__(self, data: Trials) -> None:
        self._pairs = correlated_pairs(data.groups)
        self._fixed = linalg.block_diag(*(predictor.matrix for predictor in data.predictors.values()))
        self.factors = [Factor(group, list(data.predictors)) for group in data.groups]
        self._main = int(np.argmax([factor.size for factor in self.factors]))
        blocks = [factor.matrix for n, factor in enumerate(self.factors) if n != self._main]
        self._others = sparse.hstack([sparse.csr_array((len(self._fixed), 0)), *blocks], format="csr")
        self.size = sum(factor.size for factor in self.factors)
        self.numbers_a_draw = max(len(self._fixed), self._others.shape[1] * self.size)
        self.observe(np.zeros((2, len(self._fixed))))

    def observe(self, sites: np.ndarray) -> None:
        """Take each row's pull and weight."""
        self.sites, (pull, weight), main = sites, sites, self.factors[self._main].matrix
        for factor in self.factors:
            factor.weigh(weight)
        of_main, of_others = (matrix.T @ sparse.diags_array(weight) for matrix in (main, self._others))
        self._cross, self._others_gram = (
            (of_main @ self._others).toarray(),
            (of_others @ self._others).toarray(),
        )
        self._pulls = [
            (main.T @ pull, of_main @ self._fixed),
            (self._others.T @ pull, of_others @ self._fixed),
        ]

    def _roots(self, sd: np.ndarray, corr: np.ndarray) -> tuple[list[np.ndarray], np.ndarray]:
        """Each factor's covariance root, and one for all effects of the other factors."""
        correlations = np.tile(np.eye(sd.shape[1]), (len(sd), 1, 1))
        correlations[:, self._pairs[:, 1], self._pairs[:, 0]] = corr * (1 - 1e-12)
        root = sd[:, :, None] * np.linalg.cholesky(correlations)
        roots, others, term, column = [], np.zeros((len(sd), *self._others_gram.shape)), 0, 0
        for n, factor in enumerate(self.factors):
            terms = slice(term, term := term + factor.shape[0])
            roots.append(np.ascontiguousarray(root[:, terms, terms].transpose(1, 2, 0)))
            if n != self._main:
                at = np.arange(column, column := column + factor.size).reshape(factor.shape)
                others[:, at[:, None], at] = root[:, terms, terms, None]
        return roots, others

    def draw(self, parameters: Arrays, noise: np.ndarray) -> Draw:
        """The parameters have the draws first. `noise` is standard normal: effects by draws, or by 1."""
        coefficients, sd, corr = (parameters[name] for name in ("coefficients", "sd", "corr"))
        main, count = self.factors[self._main], len(sd)
        (roots, others_root), shape = self._roots(sd, corr), (*main.shape, -1)
        main_pull, others_pull = (pull[:, None] - fixed @ coefficients.T for pull, fixed in self._pulls)
        inverse = main.inverse_root(roots[self._main])
        whiten = np.einsum("abln,cbn->acln", inverse, roots[self._main])
        pull = np.einsum("abln,bln->aln", whiten, main_pull.reshape(shape))

        cross = self._cross.reshape(*main.shape, len(self._others_gram)).swapaxes(0, 1)
        cross = (np.ascontiguousarray(whiten.transpose(3, 2, 0, 1)) @ cross).reshape(
            count, *self._cross.shape
        )
        pulled = others_pull.T[:, :, None] - cross.mT @ pull.T.reshape(count, -1, 1)
        system = others_root.mT @ (self._others_gram - cross.mT @ cross) @ others_root
        system += np.eye(len(self._others_gram))
        lower = np.linalg.cholesky(system)
        standard = np.linalg.solve(system, others_root.mT @ pulled + lower @ noise[main.size :].T[:, :, None])
        others = (others_root @ standard)[..., 0].T

        pull -= np.einsum("abln,bln->aln", whiten, (self._cross @ others).reshape(shape))
        drawn = np.einsum("baln,bln->aln", inverse, pull + noise[: main.size].reshape(shape))
        etas = self._fixed @ coefficients.T + self._others @ others + main.etas(roots[self._main], drawn)
        rest = [factor for factor in self.factors if factor is not main]
        parts = np.split(standard[..., 0].T, np.cumsum([factor.size for factor in rest], dtype=int))
        effects = [part.reshape(*factor.shape, -1) for factor, part in zip(rest, parts, strict=False)]
        effects.insert(self._main, drawn)
        # At any point, the evidence is the likelihood times the prior over the posterior.
        log_evidence = self.log_likelihood(etas).sum(0) + 0.5 * (noise**2).sum(0)
        log_evidence -= 0.5 * sum((part**2).sum((0, 1)) for part in effects)
        log_evidence += np.log(inverse.diagonal()).sum((0, 2)) - np.log(lower.diagonal(0, 1, 2)).sum(1)
        return Draw(etas, log_evidence, effects, roots)

    def log_likelihood(self, etas: np.ndarray) -> np.ndarray:
        """Of each row's pseudo-observation."""
        return etas * (self.sites[0, :, None] - 0.5 * self.sites[1, :, None] * etas)

    def redraws(self, draw: Draw, place: int, noise: np.ndarray) -> Iterator[np.ndarray]:
        """The rows with one factor's effects drawn anew given all others: a mirrored pair for each noise."""
        factor, root, effects = self.factors[place], draw.roots[place], draw.effects[place]
        inverse = factor.inverse_root(root)
        slopes = factor.transposed @ (self.sites[0, :, None] - self.sites[1, :, None] * draw.etas)
        gradient = np.einsum("abn,aln->bln", root, slopes.reshape(effects.shape)) - effects
        to_mean = np.einsum("baln,bln->aln", inverse, np.einsum("abln,bln->aln", inverse, gradient))
        centre = draw.etas + factor.etas(root, to_mean)
        for normals in noise:
            step = factor.etas(root, (inverse * normals[:, None]).sum(0))
            yield from (centre + step, centre - step)
