"""A timed test's responses as lists of terms, and where the kernel finds its parameters."""

import numpy as np

from ....backend.aliases import Address
from ....backend.kernels import integers, pack, view
from ....data.patterns import starts

# Places in the packed data. A cell is one score of one column.
(
    PARAMETER_START,
    SIZES,
    GROUP,  # per person
    RESPONSE_START,  # per person: the separate responses come first
    COUPLED_START,
    COLUMN,  # per response
    LOG_TIME,  # the log of the limit for a time-out, and NaN without a time
    GUESS_CELL,  # the cell whose chance a guess pays, or the spare one after the last
    TERM_START,
    SCORE_CELL,  # per term, likewise
    TIME_CELL,
    SLOT,  # where the term's function of speed is kept: see `terms.py`
    LOG_LIMIT,  # per cell, and NaN in a column without time-outs
) = range(13)
# Places in SIZES: the most terms and responses of one person, and whether a report is to list the guesses.
MOST_TERMS, MOST_RESPONSES, LISTS_GUESSES = range(3)

# The parameter vector. The table's size is known only to the graph, so it comes last.
PARAMETERS = (
    "prior_ability",  # the mean, per person
    "prior_speed",
    "ability_sd",  # per group
    "speed_sd",
    "ability_speed_corr",
    "time_location",  # per cell
    "time_scale",
    "speed_loading",
    "time_skew",  # per cell, or empty for normal log times
    "time_tail",
    "engagement",  # per column; this and the next four are empty without rapid guessing
    "engagement_speed",
    "guess_Intercept",
    "guess_sigma",
    "guess_log_probability",  # per cell
    "resolution",
    "n_nodes",
    "nodes",
    "table",
)
(
    PRIOR_ABILITY,
    PRIOR_SPEED,
    ABILITY_SD,
    SPEED_SD,
    CORRELATION,
    LOCATION,
    SCALE,
    LOADING,
    SKEW,
    TAIL,
    ENGAGEMENT,
    ENGAGEMENT_SPEED,
    GUESS_MEAN,
    GUESS_SD,
    GUESS_SCORE,
    RESOLUTION,
    N_NODES,
    NODES,
) = range(len(PARAMETERS) - 1)


@view
def part(vector: np.ndarray, packed: Address, field: int) -> np.ndarray:
    """One field of the parameter vector, or of the gradient."""
    start = integers(packed, PARAMETER_START)
    return vector[start[field] : start[field + 1]]


def ordered_responses(
    scores: np.ndarray, times: np.ndarray, by_score: bool, guessing: bool
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The person and column of each response in the kernel's order, and whether it is coupled."""
    person, column = np.nonzero((scores >= 0) | (times > 0))
    coupled = (by_score & (scores[person, column] < 0)) | guessing
    order = np.lexsort((coupled, person))
    return person[order], column[order], coupled[order]


def arrange(
    scores: np.ndarray,
    times: np.ndarray,
    n_categories: np.ndarray,
    time_limits: np.ndarray,
    groups: np.ndarray,
    n_groups: int,
    *,
    by_score: bool,
    skewed: bool,
    guessing: bool,
    list_guesses: bool = False,
) -> np.ndarray:
    """Pack scores (-1 where missing or hidden) and times (not positive where missing), persons by columns."""
    (n_persons, n_columns), first_cell = scores.shape, starts(n_categories)
    n_cells, limits = int(first_cell[-1]), np.broadcast_to(time_limits, n_columns)
    person, column, coupled = ordered_responses(scores, times, by_score, guessing)
    score, time = scores[person, column].astype(np.int64), times[person, column]
    timed_out = time >= limits[column]
    log_time = np.log(np.minimum(time, limits[column]), out=np.full(len(time), np.nan), where=time > 0)

    summed = by_score & (score < 0)
    n_terms = np.where(summed, np.asarray(n_categories)[column], 1)
    term_start, response = starts(n_terms), np.repeat(np.arange(len(score)), n_terms)
    place = np.arange(len(response))
    time_cell = (first_cell[column] + np.maximum(score, 0) - term_start[:-1])[response] + place
    response_start = starts(np.bincount(person, minlength=n_persons))
    first_term = term_start[response_start]
    slot = np.select(
        [timed_out[response], time[response] > 0],
        [time_cell, n_cells + 1 + place - first_term[person[response]]],
        n_cells,
    )
    limited = np.bincount(column[timed_out], minlength=n_columns) > 0
    sizes = [
        *(n_persons, n_persons, n_groups, 1, 1, n_cells, n_cells, n_cells),
        *(skewed * size for size in (n_cells, n_cells)),
        *(guessing * size for size in (n_columns, 1, 1, 1, n_cells)),
        *(1, 1),
    ]
    return pack(
        [
            starts(np.array(sizes)),
            np.array([np.diff(first_term).max(), np.diff(response_start).max(), list_guesses]),
            groups.astype(np.int64),
            response_start,
            response_start[:-1] + np.bincount(person[~coupled], minlength=n_persons),
            column,
            log_time,
            np.where(score >= 0, first_cell[column] + score, n_cells),
            term_start,
            np.where(((score >= 0) | summed)[response], time_cell, n_cells),
            time_cell,
            slot,
            np.repeat(np.where(limited, np.log(limits), np.nan), n_categories),
        ]
    )
