"""What predictive checks measure in a test's responses, and what to do when a model misses it."""

from collections.abc import Iterator

import numpy as np
import xarray as xr

from ...data import Responses
from ...models.recipe import Arrays
from .statistics import (
    FIFTHS,
    MOST_CONDITIONS,
    MOST_LEVELS,
    Measure,
    Statistic,
    fifths_of,
    means,
    quantiles,
    quantiles_of,
    runs,
)

TIME_ACCURACY = "time-accuracy residual correlation"
SCORE_BY_TIME = "score by residual time"
TIME_BY_SUCCESS = "correlation of residual time and mean score"
FASTEST_SCORES = "score of the fastest 5% of responses, less their items' mean"
WEAKEST_ON_HARD = "proportion correct of the weakest fifth on hard items"
BEND_ON_HARD = "upward bend of the log odds on hard items"

_MOST_SCORE_BINS = 41
# In SDs of a normal: the end of the lowest fifth, and of the middle two fifths.
_FIFTH, _MIDDLE = 0.84, 0.52


def _sums(table: np.ndarray, axis: int) -> np.ndarray:
    """As a product, since NumPy is several times slower to sum a table of many short rows."""
    ones = np.ones(table.shape[axis])
    return table @ ones if axis else ones @ table


class _Cells:
    """The cells of a table of persons by items that count. Tables passed in and out are 0 in the others."""

    def __init__(self, seen: np.ndarray) -> None:
        self.seen, self.weights = seen, seen.astype(float)
        self.per_item, self.per_person, self.complete = seen.sum(0), seen.sum(1), bool(seen.all())

    def kept(self, values: np.ndarray) -> np.ndarray:
        """Values that broadcast against the table, with 0 in the cells that do not count."""
        return values if self.complete else values * self.weights

    def centred(self, values: np.ndarray) -> np.ndarray:
        """Deviations from each item's mean."""
        return values - self.kept(_sums(values, 0) / np.maximum(self.per_item, 1))

    def by_person(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each person's mean deviation from the items' means, and the residuals from both."""
        centred = self.centred(values)
        averages = _sums(centred, 1) / np.maximum(self.per_person, 1)
        return averages, centred - self.kept(averages[:, None])

    def correlations(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        """Between the matching columns of two tables."""
        return _cosines(self.centred(first), self.centred(second))


def _cosines(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    pairs = ((first, second), (first, first), (second, second))
    product, *squares = (np.einsum("i...,i...->...", *pair) for pair in pairs)
    return product / np.sqrt(squares[0] * squares[1])


def _correlation(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return _cosines(first - first.mean(), second - second.mean())


def _guessing_statistics(right: np.ndarray, rest: np.ndarray, seen: np.ndarray) -> Iterator[Statistic]:
    """On the hardest items a floor of lucky guesses lifts the weakest, and so bends the log odds.

    A model without that floor meets it half way with a flatter curve, so the bend is the sharper test.
    """
    cells = _Cells(seen)
    centred = cells.centred(cells.kept(rest))
    z = centred / np.sqrt(_sums(centred**2, 0) / cells.per_item)
    sets = np.array([z < -_FIFTH, np.abs(z) < _MIDDLE, z > _FIFTH]) * cells.weights
    hits, sizes = np.ones(len(z)) @ (sets * right), np.ones(len(z)) @ sets
    yield Statistic(WEAKEST_ON_HARD, hits[0].sum() / sizes[0].sum(), step=1 / max(sizes[0].sum(), 1))
    log_odds, weights = (
        np.log((hits + 0.5) / (sizes - hits + 0.5)),
        hits.sum(0) * (1 - hits.sum(0) / cells.per_item),
    )
    yield Statistic(BEND_ON_HARD, [1, -2, 1] @ log_odds @ weights / weights.sum())


def _score_statistics(data: Responses, cells: _Cells, paired: _Cells) -> Iterator[Statistic]:
    seen, top, items = cells.seen, data.n_categories - 1, data.items
    name = "proportion correct" if (top == 1).all() else "share of the top score"
    counts = cells.per_item
    scores = np.maximum(data.scores, 0).astype(float)
    shares, totals = scores / top, _sums(scores, 0) / top
    yield Statistic(name, totals.sum() / counts.sum(), step=1 / counts.sum())
    yield Statistic(name, totals / counts, "item", items, 1 / counts)
    if graded := [(j, k) for j in np.flatnonzero(top > 1) for k in range(top[j] + 1)]:
        codes, sizes = data.score_codes, counts[[j for j, _ in graded]]
        used = np.array([np.count_nonzero(data.scores[:, j] == k) for j, k in graded])
        labels = [f"{items[j]}: {codes[j][k]}" for j, k in graded]
        yield Statistic("category share", used / sizes, "item and category", labels, 1 / sizes)

    present, highest = cells.per_person > 0, int((cells.weights @ top).max())
    sums = _sums(scores, 1).astype(int)[present]
    width = highest // _MOST_SCORE_BINS + 1
    labels = [
        f"{low}" if width == 1 else f"{low} to {min(low + width - 1, highest)}"
        for low in range(0, highest + 1, width)
    ]
    in_bins = np.bincount(sums // width, minlength=len(labels))
    yield Statistic("share of persons", in_bins / len(sums), "sum score", labels, 1 / len(sums))
    yield Statistic("SD of sum scores", sums.std(), step=1 / len(sums))
    # The rest score is a person's mean on the other items, less those items' means.
    deviations = cells.centred(scores)
    rest = (_sums(deviations, 1)[:, None] - deviations) / np.maximum(cells.per_person - 1, 1)[:, None]
    with_rest = paired.correlations(paired.kept(shares), paired.kept(rest))
    yield Statistic("item-rest correlation", with_rest, "item", items)
    if (right_wrong := np.flatnonzero((top == 1) & (paired.per_item > 0))).size > 2:
        easiness = totals[right_wrong] / counts[right_wrong]
        hard = right_wrong[np.argsort(easiness)[: -(-len(right_wrong) // 3)]]
        yield from _guessing_statistics(shares[:, hard], rest[:, hard], paired.seen[:, hard])
    if 2 < len(items) <= MOST_LEVELS:
        residuals = cells.by_person(shares)[1]
        products = residuals.T @ residuals
        norms = np.maximum(np.sqrt(np.diag(products)), 1e-12)
        pairs = products / np.outer(norms, norms) - 2 * np.eye(len(items))
        yield Statistic("largest residual correlation with another item", pairs.max(0), "item", items)
    if data.groups is not None:
        person, item = np.nonzero(seen)
        yield means(name, shares[seen], data.groups[person], "group", data.group_labels)
        if len(data.group_labels) <= MOST_CONDITIONS:
            labels = [f"{item}: {group}" for item in items for group in data.group_labels]
            places = item * len(data.group_labels) + data.groups[person]
            yield means(name, shares[seen], places, "item and group", labels)


def _time_statistics(data: Responses, times: np.ndarray, cells: _Cells, both: _Cells) -> Iterator[Statistic]:
    seen, name, items = cells.seen, f"time ({data.time_unit})", data.items
    counts, by_item, log_times = cells.per_item, np.sort(times.T), np.log(np.where(seen, times, 1))
    yield from quantiles(name, *runs([times[seen]]))
    yield from quantiles(name, by_item[~np.isnan(by_item)], counts, "item", items)
    if np.isfinite(data.time_limits).any():
        censored = (times >= data.time_limits).sum(0)
        yield Statistic("share censored", censored.sum() / counts.sum(), step=1 / counts.sum())
        yield Statistic("share censored", censored / counts, "item", items, 1 / counts)
    if data.groups is not None:
        members = (data.groups == group for group in range(len(data.group_labels)))
        parts = [times[rows][seen[rows]] for rows in members]
        yield from quantiles(name, *runs(parts), "group", data.group_labels)
    slowness = cells.by_person(log_times)[0]
    yield Statistic("SD of persons' mean log time", slowness[cells.per_person > 0].std())
    if len(items) > 1 and (present := both.per_person > 0).any():
        shares = both.kept(data.scores / (data.n_categories - 1))
        success, scores = both.by_person(shares)
        lateness = both.by_person(both.kept(log_times))[1]
        overall = _correlation(success[present], slowness[present])
        yield Statistic("correlation of persons' mean score and mean log time", overall)
        yield Statistic(TIME_ACCURACY, _correlation(scores[both.seen], lateness[both.seen]))
        yield Statistic(TIME_ACCURACY, both.correlations(scores, lateness), "item", items)
        fifths = fifths_of(lateness[both.seen])
        yield means(SCORE_BY_TIME, shares[both.seen], fifths, "fifth of responses", FIFTHS)
        # Guesses crowd into the fastest few, so among a whole fifth they can go unseen.
        haste = both.centred(both.kept(log_times))[both.seen]
        fastest = both.centred(shares)[both.seen][haste <= quantiles_of(haste, 0.05)]
        yield Statistic(FASTEST_SCORES, fastest.mean(), step=1 / len(fastest))
        # A factor that raises all scores alike leaves no trace in their residuals, but shows here.
        by_success = both.correlations(success[:, None] * both.weights, lateness)
        yield Statistic(TIME_BY_SUCCESS, by_success, "item", items)


def response_measure(data: Responses) -> Measure:
    """The function that measures data sets with the design of these data."""
    scored = _Cells(data.scores >= 0)
    paired = _Cells(scored.seen & (scored.per_person > 1)[:, None])
    timed = np.zeros_like(scored.seen) if data.times is None else ~np.isnan(data.times)
    time_cells = _Cells(timed), _Cells(timed & scored.seen)

    def measure(outcomes: Responses) -> Iterator[Statistic]:
        yield from _score_statistics(outcomes, scored, paired)
        if outcomes.times is not None:
            yield from _time_statistics(outcomes, outcomes.times, *time_cells)

    return measure


def _next_steps(failed: set[str], draws: Arrays) -> Iterator[tuple[str, list[str]]]:
    """Each kind of misfit that was found, with the options against it that the model does not use yet."""

    def unused(options: dict[str, str]) -> list[str]:
        return [option for parameter, option in options.items() if parameter not in draws]

    general = draws.get("general_time_loading")
    of_hm = general is None
    if failed & {TIME_ACCURACY, SCORE_BY_TIME, FASTEST_SCORES, TIME_BY_SUCCESS}:
        steps = []
        if failed & {TIME_ACCURACY, SCORE_BY_TIME, FASTEST_SCORES}:
            steps += unused(
                {"time_shift": 'times="by_score" (wrong answers take another time than right ones)'}
            )
        if failed & {SCORE_BY_TIME, FASTEST_SCORES}:
            where = "" if of_hm else " in hm"
            steps += unused(
                {"engagement": f"rapid_guessing=True{where} (if the fastest responses are too often wrong)"}
            )
        if general is None:
            steps.append("Bi-HM, bayes_rt.bihm(data) (the link between the two differs by item)")
        elif (general == general[:, :1]).all():
            steps.append('general="free" (loadings that differ by item)')
        yield "Time and accuracy still depend on each other within persons and items.", steps
    if any(" of time (" in name or name == "share censored" for name in failed):
        steps = unused({"time_skew": f"skewed_times=True{'' if of_hm else ' in hm'} (a shape for each item)"})
        if (draws["speed_loading"] == 1).all():
            steps.append("speed_loadings=True (speed matters more on some items)")
        yield "The times do not have the model's distribution.", steps
    if failed & {WEAKEST_ON_HARD, BEND_ON_HARD} and "intercept" in draws:
        where = " in gpcm or hm" if general is not None or (draws["discrimination"] == 1).all() else ""
        steps = unused({"guessing": f"guessing=True{where} (if the weakest do better than predicted)"})
        yield "On hard items the curves miss the weakest persons.", steps


def response_advice(fit: xr.DataTree, failed: set[str], draws: Arrays) -> list[str]:
    """The next steps that lead a failed check's findings, from the names of the statistics that misfit."""
    return [
        f"{misfit} The next step is {', or '.join(steps)}."
        if steps
        else f"{misfit} No further option models this."
        for misfit, steps in _next_steps(failed, draws)
    ]
