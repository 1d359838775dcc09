"""What was read of an experiment: the outcome, overall and by condition."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from ..records import tables_text
from .predictors import GroupTerm


@dataclass(frozen=True, eq=False, repr=False)
class TrialsSummary:
    """A description of `Trials`.

    Attributes
    ----------
    outcome
        One row: `n`, `mean`, `sd`, `min`, `median`, `max`, and `accuracy` if there is one.
    conditions
        The same for each level of each predictor that has at most 12.
    factors
        A row per grouping factor: `n_levels`, and the fewest and most trials in a level.
    notes
        Sentences on size, formulas, contrasts and trials left out.
    """

    outcome: pd.DataFrame
    conditions: pd.DataFrame
    factors: pd.DataFrame
    notes: tuple[str, ...]

    def __repr__(self) -> str:
        tables = {"Outcome": self.outcome, "Conditions": self.conditions, "Grouping factors": self.factors}
        return tables_text(self.notes, tables)


def summarise_trials(
    outcome: pd.Series,
    correct: np.ndarray | None,
    frame: pd.DataFrame,
    groups: tuple[GroupTerm, ...],
    text: str,
) -> TrialsSummary:
    """Describe the outcome, overall and by the conditions in `frame`. `text` says what was read."""

    def describe(rows: np.ndarray | slice) -> dict[str, float]:
        y = outcome.iloc[rows]
        row = {
            "n": len(y),
            "mean": y.mean(),
            "sd": y.std(),
            "min": y.min(),
            "median": y.median(),
            "max": y.max(),
        }
        return row if correct is None else row | {"accuracy": correct[rows].mean()}

    sizes = {group.factor: np.bincount(group.codes, minlength=len(group.levels)) for group in groups}
    conditions = [
        {"predictor": name, "level": str(level)} | describe(rows)
        for name, column in frame.items()
        if name not in sizes and column.nunique() <= 12
        for level, rows in column.groupby(column).indices.items()
    ]
    return TrialsSummary(
        pd.DataFrame([describe(slice(None))], index=[outcome.name]),
        pd.DataFrame(conditions),
        pd.DataFrame(
            [(factor, len(n), n.min(), n.max()) for factor, n in sizes.items()],
            columns=["factor", "n_levels", "fewest_trials", "most_trials"],
        ),
        tuple(line.strip() for line in text.splitlines()),
    )
