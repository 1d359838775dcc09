"""A test's data, arranged for the kernels: equal persons merged, and sorted by group and pattern."""

import numba
import numpy as np
import pandas as pd

from ...backend.aliases import Address
from ...backend.kernels import as_pointer, integers, pack, view
from ...data.patterns import first_of_each, row_codes, starts
from ...parts.tests.logistic_steps import step_starts
from ...parts.tests.observed import Observed
from .engine import Arrangement

# Places in the packed data. A row stands for one or more persons who have the same likelihood.
(
    PARAMETER_START,  # of each of the FIELDS, and of the two settings after them
    STEP_START,
    GRADED,  # per item, whether each score has its own table row; otherwise the sum score tells the rest
    REACHED,  # per step of an adjacent-category item, the persons who scored that or more
    GROUP_PATTERN_START,
    GROUP_HIDDEN_START,  # a group's last patterns are those of its persons with hidden scores
    PATTERN_ROW_START,
    PATTERN_CELL_START,
    CELL,  # the table rows whose signed sum is a pattern's log likelihood, up to linear terms
    CELL_SIGN,
    LISTED,  # per item, whether any pattern names one of its table rows
    JOINED_ROWS,  # for each further row of the table, the two earlier ones that it is the sum of
    WEIGHT,
    COVARIATES,
    ROW_RUN_START,  # a run is a stretch of neighbouring items, so that sparse rows stay short
    RUN_ITEM,
    RUN_START,
    SCORE,  # 0 where missing or graded
    ROW_TIME_RUN_START,  # times have a column for each item, or by score one for each score of each item
    TIME_RUN_COLUMN,
    TIME_RUN_START,
    LOG_TIME,  # NaN where missing, censored or of a hidden score
    TIME_SUMS,  # per column, of its log times and their squares
    LOG_LIMIT,  # per column
    ROW_CENSORED_START,
    CENSORED_ITEM,  # the column
    ROW_HIDDEN_START,  # the responses that `hidden` integrates, which include such a row's censored ones
    HIDDEN_ITEM,
    HIDDEN_TIME_CELL,  # the first of the columns that it may belong to
    HIDDEN_TERM_START,
    HIDDEN_LOG_TIME,
    HIDDEN_TIMED_OUT,
    MOST_HIDDEN_TERMS,
) = range(33)

# The parameters that the kernels read, by name. Those that a model lacks are empty.
FIELDS = (
    *("discrimination", "intercept", "ability_mean", "ability_sd", "ability_effect"),
    *("time_intensity", "time_sd", "speed_loading", "speed_mean", "speed_sd", "speed_effect"),
    *("ability_speed_corr", "general_score_loading", "general_time_loading"),
)
# Their places in the parameter vector. Any given nodes, and the table on them, follow at its end.
(
    DISCRIMINATION,
    INTERCEPT,
    ABILITY_MEAN,
    ABILITY_SD,
    ABILITY_EFFECT,
    TIME_INTENSITY,
    TIME_SD,
    SPEED_LOADING,
    SPEED_MEAN,
    SPEED_SD,
    SPEED_EFFECT,
    CORRELATION,
    GENERAL_SCORE_LOADING,
    GENERAL_TIME_LOADING,
    RESOLUTION,
    N_GIVEN_NODES,
) = range(len(FIELDS) + 2)

# A gap shorter than this costs less to run through than to skip.
_LONGEST_GAP = 24
# A joined row costs as much as a dozen uses of one, and past so many the table leaves the cache.
_USES_OF_A_ROW, _MOST_ROWS = 25, 1000


@view
def part(vector: np.ndarray, packed: Address, field: int) -> np.ndarray:
    """One field of the parameter vector, or of the gradient."""
    start = integers(packed, PARAMETER_START)
    return vector[start[field] : start[field + 1]]


@view
def given_table(vector: np.ndarray, packed: Address, n_nodes: int) -> np.ndarray:
    """The nodes, then a row for each score of each item, at the end of the parameters or their gradient."""
    step_start = integers(packed, STEP_START)
    rows = step_start[-1] + step_start.size
    return numba.carray(
        as_pointer(vector[integers(packed, PARAMETER_START)[-1] :].ctypes.data), (rows, n_nodes), np.float64
    )


def arrange(
    observed: Observed,
    graded: np.ndarray,
    *,
    by_sum: bool,
    general: bool,
    merge: bool,
    by_score: bool = False,
) -> Arrangement:
    """Arrange a test's data. With `by_sum`, all slopes are equal, so persons with one sum score are alike."""
    scores, times = observed.split()
    n_categories, time_limit, groups, n_groups, covariates = observed[1:]
    n_persons, n_items = scores.shape
    hidden = np.zeros(scores.shape, bool) if times is None or not by_score else (scores < 0) & (times > 0)
    if hidden[:, graded].any():
        raise ValueError(
            'With times="by_score", bihm cannot sum over the scores of a graded item, as a time-out or a '
            'time without its score needs. Use scores="gpcm".'
        )
    # A hidden score stands in its pattern as 0.
    scores, has_hidden = np.where(hidden, np.int8(0), scores), hidden.any(1)
    answered = scores >= 0
    linear = np.where(graded, np.int8(0), np.maximum(scores, np.int8(0)))
    totals = linear.sum(1, dtype=np.int64)
    patterns = row_codes(groups, has_hidden, np.packbits(answered, axis=1), scores[:, graded])

    rows = np.arange(n_persons)
    if merge and times is None:
        rows = row_codes(patterns, covariates, totals if by_sum else linear)
    first = first_of_each(rows)
    # Patterns of like ability stand together, so that they share the processor's cache of the table.
    level = np.maximum(scores[first][:, graded], 0).sum(1) / np.maximum(answered[first][:, graded].sum(1), 1)
    order = np.lexsort((totals[first], patterns[first], level, has_hidden[first], groups[first]))
    first, rows = first[order], np.argsort(order)[rows]
    pattern_rows = np.flatnonzero(np.diff(patterns[first], prepend=-1))
    leaders = first[pattern_rows]

    timed = times is not None
    inside, *runs = _runs(linear[first] > 0)
    n_columns = timed * int(n_categories.sum() if by_score else n_items)
    kept_times = np.empty((len(first), 0)) if times is None else times[first]
    kept_scores = np.where(hidden, np.int8(-1), scores)[first] if by_score else None
    population = (n_groups, n_groups, covariates.shape[1])
    sizes = [
        *(n_items, int((n_categories - 1).sum()), *population),
        *(timed * size for size in (n_columns, n_columns, n_columns, n_groups, 1, covariates.shape[1])),
        *(timed and not general, general * n_items, general * n_columns, 1, 1),
    ]
    packed = pack(
        [
            starts(np.array(sizes)),
            step_starts(n_categories),
            graded,
            _reached(linear, n_categories),
            np.searchsorted(groups[leaders], np.arange(n_groups + 1)),
            np.searchsorted(2 * groups[leaders] + has_hidden[leaders], 2 * np.arange(n_groups) + 1),
            np.append(pattern_rows, len(first)),
            *(_joined_cells if graded.all() and not (general or by_score) else _pattern_cells)(
                scores[leaders], graded, n_categories
            ),
            np.bincount(rows).astype(float),
            covariates[first].astype(float),
            *runs,
            linear[first][inside].astype(np.int8),
            *_arrange_times(kept_times, kept_scores, n_categories, time_limit),
        ]
    )
    return Arrangement(packed, rows, len(first))


def _arrange_times(
    times: np.ndarray, scores: np.ndarray | None, n_categories: np.ndarray, limits: np.ndarray
) -> list[np.ndarray]:
    """All from ROW_TIME_RUN_START on. Times that depend on `scores` come with them, -1 where hidden."""
    (n_rows, n_items), limits = times.shape, np.broadcast_to(limits, len(n_categories))[: times.shape[1]]
    first = np.arange(n_items + 1) if scores is None else starts(n_categories)
    row, item = np.nonzero(times > 0)
    score = np.zeros(len(row), np.int8) if scores is None else scores[row, item]
    column, timed_out = first[item] + np.maximum(score, 0), times[row, item] >= limits[item]
    log_time = np.log(np.minimum(times[row, item], limits[item]))
    hidden = (score < 0) | (timed_out & np.isin(row, row[score < 0]))
    plain, censored = ~(hidden | timed_out), timed_out & ~hidden
    log_times = np.full((n_rows, first[-1]), np.nan)
    log_times[row[plain], column[plain]] = log_time[plain]
    inside, *runs = _runs(log_times == log_times)
    n_terms = np.where(score < 0, n_categories[item], 1)[hidden]
    return [
        *runs,
        log_times[inside],
        np.column_stack([np.nansum(log_times, axis=0), np.nansum(log_times**2, axis=0)]),
        np.repeat(np.log(np.where(np.isfinite(limits), limits, 1.0)), np.diff(first)),
        starts(np.bincount(row[censored], minlength=n_rows)),
        column[censored],
        starts(np.bincount(row[hidden], minlength=n_rows)),
        *(item[hidden], column[hidden], starts(n_terms), log_time[hidden], timed_out[hidden]),
        np.array([int(np.bincount(row[hidden], n_terms, 1).max())]),
    ]


def _reached(linear: np.ndarray, n_categories: np.ndarray) -> np.ndarray:
    steps = np.arange(1, n_categories.max())
    counts = np.stack([(linear >= step).sum(0) for step in steps], axis=1)
    return counts[steps < n_categories[:, None]].astype(float)


def _pattern_cells(scores: np.ndarray, graded: np.ndarray, n_categories: np.ndarray) -> list[np.ndarray]:
    """Each pattern's table rows: a graded item's own category, and category 0 of the other items.

    The table's last row is the sum of category 0 over all adjacent-category items. A pattern that
    answered most of them starts from that row and takes the missing ones away.
    """
    answered, first_cell = scores >= 0, starts(n_categories)
    from_total = 2 * (answered & ~graded).sum(1) > (~graded).sum()
    subtracted = from_total[:, None] & ~graded
    listed = answered ^ subtracted
    pattern, item = np.nonzero(np.column_stack([listed, from_total]))
    score = np.pad(np.where(graded, scores, np.int8(0)), ((0, 0), (0, 1)))[pattern, item]
    signs = np.where(np.pad(subtracted, ((0, 0), (0, 1)))[pattern, item], -1.0, 1.0)
    return [
        starts(listed.sum(1) + from_total),
        first_cell[item] + score,
        signs,
        listed.any(0),
        np.empty(0, np.int64),
    ]


def _joined_cells(scores: np.ndarray, graded: np.ndarray, n_categories: np.ndarray) -> list[np.ndarray]:
    """The same where every score has its own row, with rows added for the scores of several items together.

    A pattern then sums one row for a block of items. Blocks double while many patterns share each new row.
    """
    first_cell = starts(n_categories)
    cells = np.where(scores >= 0, first_cell[:-1].astype(np.int32) + scores, -1)
    joined, n_rows = [np.empty((0, 2), np.int64)], first_cell[-1] + 1
    while half := cells.shape[1] // 2:
        left, right = cells[:, :half], cells[:, half : 2 * half]
        both = (left >= 0) & (right >= 0)
        codes, pairs = pd.factorize(left[both] * n_rows + right[both])
        if not 0 < _USES_OF_A_ROW * len(pairs) < len(codes) or n_rows + len(pairs) > _MOST_ROWS:
            break
        merged = np.maximum(left, right)
        merged[both] = n_rows + codes
        joined.append(np.column_stack(np.divmod(pairs, n_rows)))
        cells, n_rows = np.column_stack([merged, cells[:, 2 * half :]]), n_rows + len(pairs)
    rows = cells[cells >= 0].astype(np.int64)
    return [
        starts((cells >= 0).sum(1)),
        rows,
        np.ones(len(rows)),
        (scores >= 0).any(0),
        np.concatenate(joined),
    ]


def _runs(used: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Cover each row's used cells with stretches: the cells inside, and the stretches' places."""
    n_rows, n_items = used.shape
    if used.sum() > 0.2 * used.size:
        cover = np.ones(used.shape, bool)
        return cover, np.arange(n_rows + 1), np.zeros(n_rows, np.int64), np.arange(n_rows + 1) * n_items
    row, item = np.nonzero(used)
    opens = np.flatnonzero(
        np.diff(item + row * (n_items + _LONGEST_GAP), prepend=-2 * _LONGEST_GAP) > _LONGEST_GAP
    )
    closes = np.append(opens[1:], len(item))[: len(opens)] - 1
    edges = np.zeros((n_rows, n_items + 1), np.int8)
    edges[row[opens], item[opens]] = 1
    edges[row[opens], item[closes] + 1] = -1
    cover = edges.cumsum(1, dtype=np.int8)[:, :-1] > 0
    lengths = item[closes] - item[opens] + 1
    return cover, starts(np.bincount(row[opens], minlength=n_rows)), item[opens], starts(lengths)
