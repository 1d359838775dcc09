"""The table that turns a raw score into an ability."""

import os
from collections.abc import Sequence

import numpy as np
import pandas as pd
import pymc as pm
import xarray as xr
from numpy.polynomial.hermite_e import hermegauss

from ...backend.threads import one_blas_thread
from ...data import Responses, checked_keywords
from ...data.limits import check_size
from ...data.tests.item_tables import ItemTable, read_item_table
from ...models.record import count_draws, read_record, with_model
from ..linking.forms import Names, group_populations, items_by_scale, pick_items
from ..persons.answers import Answers, Scoring, prepare
from ..persons.mixing import enough_draws, thinned
from ..persons.moments import grid_quantiles
from ..persons.patterns import largest_information
from ..persons.score_posteriors import score_posteriors
from ..persons.wle import best_root, search_nodes
from ..scales import scale_names
from ..summaries import DEFAULT_PROB, interval_ends
from .bank import ItemBank, ItemSource, fitted_bank, item_bank
from .item_fit import items_at_mean
from .stacking import stacked
from .sum_scores import sum_probabilities

# A draw costs about this many products for each node, item and score. Long tests mix fewer draws.
_MOST_PRODUCTS, _FEWEST_DRAWS, _NODES = 1_000_000_000, 16, 150
MAX_RAW_SCORE = 1000
_GENERAL_NODES = 15
# So many completed persons put a percentile within about 0.1 of its exact value.
_COMPLETIONS = 200_000
_TINY = 1e-300


@checked_keywords
@one_blas_thread()
def score_table(
    source: ItemSource,
    data: Answers = None,
    *,
    items: Names | None = None,
    prob: float = DEFAULT_PROB,
    model: pm.Model | None = None,
) -> pd.DataFrame:
    """The ability that each raw score stands for, with its error and its percentile.

    ::

        p(ability | raw score)  is proportional to  P(raw score | ability) p(ability)

    In the PCM and RSM the raw score holds all that the answers say, and a row equals `person_scores` of
    anyone with that score. In other models it is the best that can be said from the raw score alone, so its
    errors are a little larger. Times are not used. `reported_scores` and `linked_scores` take the table.

    Parameters
    ----------
    source : fit, item table or its path
    data : Responses or DataFrame, optional
        The persons for ``n`` and ``percentile``, in place of the fitted ones.
    items : list or glob, optional
        The items whose scores, counted from 0, are summed. By default all that anyone in the group answered.
    prob : float
        The probability of the equal-tailed intervals.
    model : optional
        For a loaded fit of `item_model`, its model.

    Returns
    -------
    DataFrame
        A row per ``raw_score``, and per ``group`` if there are groups, each with its own population. With
        several scales there is a table for each ``scale``, from its items alone.

        - ``n``: the persons who answered all these items and have this score.
        - ``percentile``: the percentage with a lower score, plus half of that with this one. Missing answers
          are filled in by the model. For a table without `data`, it is that of the table's population.
        - ``ability`` (the posterior mean), ``ability_sd``, ``ability_lower``, ``ability_upper``.
        - ``wle``, ``wle_sd``: Warm's estimate from the raw score, which uses no population, and its error.

        With raters, the raw score is one that a rater of average severity gives, ``n`` counts single ratings,
        and the percentiles are free of severity.

    Examples
    --------
    >>> items = pd.DataFrame({"item": ["a", "b"], "model": "rasch", "difficulty": [-1.0, 1.0]})
    >>> score_table(items).loc[2, ["raw_score", "percentile", "ability", "wle"]].round(2).tolist()
    [2.0, 87.92, 0.74, 2.11]
    """
    if isinstance(source, xr.DataTree) and scale_names(source):
        answers = None if data is None else read_record(source).data.align(data)
        by_scale = {
            scale: score_table(
                part,
                answers and answers.take_items(np.isin(answers.items, read_record(part).data.items)),
                items=names,
                prob=prob,
            )
            for scale, (part, names) in items_by_scale(source, items).items()
            if names != []
        }
        return stacked(by_scale, "scale")
    ends = np.array(interval_ends(prob))
    source = read_item_table(source) if isinstance(source, pd.DataFrame | str | os.PathLike) else source
    source = with_model(source, model)
    if isinstance(source, xr.DataTree):
        fitted = prepare(source)
        scoring = fitted if data is None else prepare(source, data)
    else:
        scoring = fitted = prepare(source, _nobody(source) if data is None else data)
    labels, tables = scoring.data.group_labels, []
    for code, label in enumerate(labels or [None]):
        members = scoring if label is None else scoring.take(scoring.data.groups == code)
        names = _items_of_group(members, label, items)
        table = _conversion(fitted, code, names, ends)
        n, shares = _distribution(members, names)
        table.insert(1, "n", n)
        table.insert(2, "percentile", 100 * (shares.cumsum() - shares / 2))
        tables.append(table)
    return stacked(dict(zip(labels, tables, strict=True)), "group") if labels else tables[0]


def _nobody(source: ItemSource) -> Responses:
    """A person without answers for each of a table's groups."""
    bank, groups = item_bank(source), source.groups if isinstance(source, ItemTable) else ()
    sizes = dict(zip(bank.items, bank.n_categories, strict=True))
    for group in groups:
        sizes = {name.removesuffix(f" [{group}]"): size for name, size in sizes.items()}
    count = max(len(groups), 1)
    return Responses(
        np.full((count, len(sizes)), -1),
        np.array(list(sizes.values())),
        pd.RangeIndex(count),
        tuple(sizes),
        groups=np.arange(count) if groups else None,
        group_labels=groups,
    )


def _items_of_group(members: Scoring, label: str | None, items: Names | None) -> list[str]:
    """The names of the items that count. Of a split one that is the group's version, as in ``"q3 [B]"``."""
    columns, answered = members.model.columns, (members.data.scores >= 0).any(0)
    others = tuple(f" [{group}]" for group in members.data.group_labels if group != label)
    versions = {name.removesuffix(f" [{label}]"): name for name in columns.items if not name.endswith(others)}
    if items is not None:
        return [versions[name] for name in pick_items(items, versions)]
    given = {columns.items[item] for item in columns.item[answered]}
    return [name for name in versions.values() if name in given or not given]


def _general_weights(scoring: Scoring, names: Sequence[str]) -> np.ndarray:
    columns = scoring.model.columns
    weights = scoring.general_weight[np.unique(columns.item, return_index=True)[1]]
    return weights[pd.Index(columns.items).get_indexer(pd.Index(names))]


def _likelihoods(
    bank: ItemBank, ability: np.ndarray, general: np.ndarray | float, weights: np.ndarray
) -> np.ndarray:
    """P(raw score | ability, general factor), of shape (draws, scores, nodes)."""
    return sum_probabilities(bank.probabilities(j, ability + w * general) for j, w in enumerate(weights))


def _conversion(scoring: Scoring, group: int, names: list[str], ends: np.ndarray) -> pd.DataFrame:
    middle = items_at_mean(scoring).select(names)
    check_size("points in a raw score (choose a form's with items=)", int(middle.starts[-1]), MAX_RAW_SCORE)
    wle, wle_sd = _weighted_likelihood(middle)
    general, mass = hermegauss(_GENERAL_NODES if scoring.has_general else 1)
    affordable = _MOST_PRODUCTS // (
        _NODES * len(general) * int(middle.starts[-1] * middle.n_categories.sum()) // 2
    )
    size = min(enough_draws(scoring.data), max(affordable, _FEWEST_DRAWS), count_draws(scoring.draws))
    draws = thinned(scoring.draws, scoring.model, size)
    bank = fitted_bank(scoring.model, draws).select(names)
    means, sds = (
        values[:, group, None, None] for values in group_populations(scoring.model, scoring.data, draws)[:2]
    )

    # A posterior peaks between the prior's mean and the likelihood's peak, and is no wider than the prior.
    centre, sd = means.mean(), sds.max()
    peaks = np.clip(np.append(wle[np.isfinite(wle)], centre), centre - 6 * sd, centre + 6 * sd)
    information = largest_information(middle)
    spacing = 0.5 / np.sqrt(information.sum() + 4 * information.max() + sds.min() ** -2)
    nodes = np.arange(
        min(peaks.min() - 3 * sd, centre - 7 * sd), max(peaks.max() + 3 * sd, centre + 7 * sd), spacing
    )
    posterior, weights = np.zeros((len(wle), len(nodes))), _general_weights(scoring, names)
    for chunk in bank.chunks(len(nodes) * (1 + len(names) // 4)):
        joint = sum(
            share * _likelihoods(bank.at(chunk), nodes, at, weights)
            for at, share in zip(general, mass, strict=True)
        )
        joint = np.maximum(joint * np.exp(-0.5 * ((nodes - means[chunk]) / sds[chunk]) ** 2), _TINY)
        posterior += (joint / joint.sum(2, keepdims=True)).sum(0) / size
    mean, scores = posterior @ nodes, np.arange(len(wle))
    lower, upper = grid_quantiles(nodes, posterior, scores, ends).T
    columns = {"ability": mean, "ability_sd": np.sqrt(posterior @ nodes**2 - mean**2)}
    columns |= {"ability_lower": lower, "ability_upper": upper, "wle": wle, "wle_sd": wle_sd}
    return pd.DataFrame({"raw_score": scores} | columns)


def _weighted_likelihood(bank: ItemBank) -> np.ndarray:
    """Warm's estimate and its error for each raw score, which is taken as one item of many categories."""
    largest = largest_information(bank)
    nodes, step = search_nodes(bank, largest), 1e-3 / np.sqrt(largest.sum())
    below, at, above = (
        np.log(
            np.maximum(
                sum_probabilities(bank.probabilities(j, nodes + move) for j in range(len(largest)))[0], _TINY
            )
        )
        for move in (-step, 0, step)
    )
    p, slope, bend = np.exp(at), (above - below) / (2 * step), (above - 2 * at + below) / step**2
    information = (p * slope**2).sum(0)
    usable = information > 1e-7 * information.max()
    information = np.where(usable, information, 1.0)
    rise = slope + usable * (p * slope * (bend + slope**2)).sum(0) / (2 * information)
    return best_root(nodes, rise, *(np.broadcast_to(values, rise.shape) for values in (information, usable)))


def _distribution(members: Scoring, names: list[str]) -> tuple[np.ndarray, np.ndarray]:
    """The counts of the raw scores, and their shares with the persons who lack one filled in by the model."""
    bank, weights = items_at_mean(members).select(names), _general_weights(members, names)
    rows = members.model.columns.by_item(members.data)
    scores = rows.scores[:, pd.Index(rows.items).get_indexer(pd.Index(names))]
    complete = (scores >= 0).all(1)
    counts = np.bincount(scores[complete].sum(1), minlength=bank.starts[-1] + 1)
    answering = (members.data.scores >= 0).any(1)
    if not answering.any() or members.data.raters is not None:
        persons = members.take(answering) if answering.any() else members
        total = np.zeros(len(counts))
        for block in score_posteriors(persons) if len(answering) else ():
            mass = np.bincount(block.rows) @ block.weights
            total += _likelihoods(bank, block.grid.ability, block.grid.general, weights)[0] @ mass
    elif (partial := answering & ~complete).any():
        total = counts + _completed(members.take(partial), names, len(counts))
    else:
        total = counts.astype(float)
    return counts, total / (total.sum() or np.nan)


def _completed(persons: Scoring, names: list[str], size: int) -> np.ndarray:
    """The expected counts of raw scores, with missing answers drawn from each person's posterior."""
    rng, counts = np.random.default_rng(0), np.zeros(size)
    repeats = -(-_COMPLETIONS // len(persons.data.scores))
    for block in score_posteriors(persons):
        rows, grid = np.repeat(block.rows, repeats), block.grid
        # Each row's weights sum to 1, so one running sum serves all rows.
        nodes = np.searchsorted(block.weights.cumsum(), rows + rng.random(len(rows))) - rows * len(
            grid.ability
        )
        nodes, totals = nodes.clip(0, len(grid.ability) - 1), np.zeros(len(rows), int)
        for column in pd.Index(persons.bank.items).get_indexer(pd.Index(names)):
            scores = np.repeat(block.scoring.data.scores[:, column], repeats)
            below = np.exp(grid.log_probabilities[grid.starts[column] : grid.starts[column + 1] - 1]).cumsum(
                0
            )
            blank = scores < 0
            scores[blank] = (rng.random(blank.sum()) > below[:, nodes[blank]]).sum(0)
            totals += scores
        counts += np.bincount(totals, minlength=size) / repeats
    return counts
