"""How each option of a multiple-choice item goes with the rest of the test."""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from ..columns import code_key
from ..names import counted
from .arrays import ResponseArrays
from .coding import Coding

# A wrong option's correlation must lie this many standard errors above 0 to be believed.
_LEAST_Z = 3.0


def rest_scores(scores: np.ndarray, columns: Sequence[int]) -> Iterator[np.ndarray]:
    """For each column, every person's mean on the other items that they answered; NaN without any.

    Each item's own mean is taken off first, so that those who got easier items do not look abler.
    """
    means, total, count = np.zeros(scores.shape[1]), np.zeros(len(scores)), np.zeros(len(scores))
    for j, column in enumerate(scores.T):
        answered = column >= 0
        means[j] = column[answered].mean() if answered.any() else 0
        total += answered * (column - means[j])
        count += answered
    for j in columns:
        answered = scores[:, j] >= 0
        others = count - answered
        yield (total - answered * (scores[:, j] - means[j])) / np.where(others > 0, others, np.nan)


def _option_table(
    scores: np.ndarray, options: np.ndarray, items: Sequence[str], coding: Coding
) -> pd.DataFrame:
    keyed_items, size = [j for j, right in enumerate(coding.key) if right], len(coding.options)
    counts, correlation, z = np.zeros((3, len(keyed_items), size))
    for row, (j, rest) in enumerate(zip(keyed_items, rest_scores(scores, keyed_items), strict=True)):
        chosen = options[:, j]
        counts[row] = np.bincount(chosen[chosen >= 0], minlength=size)
        known = (chosen >= 0) & ~np.isnan(rest)
        chosen, rest, n = chosen[known], rest[known], max(int(known.sum()), 1)
        rest -= rest.sum() / n
        takers = np.bincount(chosen, minlength=size)
        spread = np.sqrt(takers * (1 - takers / n) * (rest @ rest))
        correlation[row] = np.bincount(chosen, rest, size) / np.where(spread > 1e-9, spread, np.nan)
        # A handful of able persons is no evidence, however large the sample.
        z[row] = correlation[row] * np.sqrt(n) * (takers >= 5)
    labels = [code_key(code) for code in coding.options]
    keyed = np.array([[label in map(code_key, coding.key[j]) for label in labels] for j in keyed_items])
    best_key = np.where(keyed, np.nan_to_num(correlation), -1).max(1, keepdims=True)
    # An adaptive test holds everyone near half right, so there the rest score says nothing of ability.
    beats = ~keyed & (correlation > best_key) & (z > _LEAST_Z) & (np.median(best_key) > 0)
    row, option = np.nonzero(keyed | (counts > 0) | ((counts > 0).mean(0) > 0.5))
    answers = counts.sum(1, keepdims=True)
    return pd.DataFrame(
        {
            "item": np.array(items)[keyed_items][row],
            "option": pd.Series(coding.options).to_numpy()[option],
            "keyed": keyed[row, option],
            "n": counts[row, option].astype(int),
            "share": (counts / np.where(answers > 0, answers, np.nan))[row, option],
            "rest_corr": correlation[row, option],
            "flag": beats[row, option],
        }
    )


def miskeyed(
    scores: np.ndarray, options: np.ndarray | None, items: Sequence[str], coding: Coding
) -> dict[str, str]:
    """For each item that has a wrong option which beats its key, a clause that says so."""
    if options is None or not any(coding.key):
        return {}
    table = _option_table(scores, options, items, coding).sort_values("rest_corr", kind="stable")
    keys, rivals = (
        table[table[name]].drop_duplicates("item", keep="last").set_index("item")
        for name in ("keyed", "flag")
    )
    return {
        item: f"option {rivals['option'][item]} (r = {rivals['rest_corr'][item]:.2f}) beats the key "
        f"{keys['option'][item]} (r = {np.nan_to_num(keys['rest_corr'][item]):.2f})"
        for item in items
        if item in rivals.index
    }


def key_alerts(
    scores: np.ndarray, options: np.ndarray | None, items: Sequence[str], coding: Coding
) -> tuple[str, ...]:
    """The alert that names the items whose key is in doubt, if there are any."""
    doubts = miskeyed(scores, options, items, coding)
    shown = "; ".join(f"in {item!r} {doubt}" for item, doubt in list(doubts.items())[:30])
    alert = f"{counted(len(doubts), 'item')} may be miskeyed: {shown}. Check key=, and see distractors(data)."
    return (alert,) if doubts else ()


def keyed_options(data: object) -> np.ndarray:
    """The options that persons chose. Anything but keyed responses stops."""
    if not isinstance(data, ResponseArrays):
        raise TypeError(f"Expected Responses that were read with key=, not {type(data).__name__}.")
    if data.options is None or not any(data.coding.key):
        raise ValueError(
            "These data hold scores and no options. Read the options that were chosen, with key=."
        )
    return data.options


def distractors(data: ResponseArrays) -> pd.DataFrame:
    """Who chooses each option of each multiple-choice item.

    The key should correlate positively with the rest of the test, and every other option negatively.

    Parameters
    ----------
    data : Responses
        Read with ``key=``.

    Returns
    -------
    DataFrame
        A row per ``item`` and ``option``, without the options that neither it nor most items have.

        - ``keyed``: whether the option is scored as right.
        - ``n``, ``share``: those who chose it, and their share of those who answered the item.
        - ``rest_corr``: the correlation of choosing it with the score on the other items (point biserial).
        - ``flag``: a wrong option whose correlation beats the key's, and lies 3 standard errors above 0.

    Examples
    --------
    >>> from bayes_rt import Responses
    >>> frame = pd.DataFrame({"Q1": list("AABC"), "Q2": list("BBAB")})
    >>> distractors(Responses.from_wide(frame, scores="Q*", key="AB")).head(3)["share"].tolist()
    [0.5, 0.25, 0.25]
    """
    options = keyed_options(data)
    return _option_table(data.scores, options, data.items, data.coding)
