"""The results of planning."""

from dataclasses import dataclass

import pandas as pd

from .sizes import Size, describe_size


def _shown(table: pd.DataFrame | None) -> str:
    """A table without its intervals."""
    if table is None:
        return ""
    kept = table.loc[:, ~table.columns.str.endswith(("_lower", "_upper"))]
    sizes = {name: kept[name].map(describe_size) for name in kept.select_dtypes(object, exclude="str")}
    return "\n\n" + kept.assign(**sizes).to_string(index=False, float_format="{:.3g}".format)


@dataclass(frozen=True, eq=False, repr=False)
class Plan:
    """The result of planning a sample size.

    Attributes
    ----------
    recommended_size
        The smallest size whose chance of success reaches `power`; None if no size in reach is enough.
    size_range
        Its uncertainty. After a search, an 89% interval. For a list of sizes, the first whose interval
        reaches `power` and the first whose whole interval does. An end beyond the sizes in reach is None.
    table
        For a Bayes factor, by `size` and `truth`: `p_for_h1`, `p_for_h0` and `p_undecided`. For
        precision, by `size`: `p_precise` and `median_width` or `median_reliability`. Each chance has an 89%
        interval, and `failed` counts the fits that count as no success whatever they gave.
    simulations
        Every simulated `log_bf10`, `width` or `reliability`, with its size and status.
    criterion, goal
        "bayes_factor" and the threshold, "precision" and the width, or "reliability" and its value.
    statement, methods, reproduction
        The answer in a sentence or two; a paragraph for a proposal; and the seed, versions and all priors.
    curve
        After a search: the smooth `chance` of success by `size`, with an 89% interval.
    contour
        After a search in two ways: for each size of the second, the `size` needed of the first.
    sensitivity
        The answer under each of `other_truths` and `other_priors`.
    """

    recommended_size: Size
    size_range: tuple[Size, Size]
    table: pd.DataFrame
    simulations: pd.DataFrame
    criterion: str
    goal: float
    power: float
    statement: str
    methods: str
    random_seed: int
    reproduction: str = ""
    curve: pd.DataFrame | None = None
    contour: pd.DataFrame | None = None
    sensitivity: pd.DataFrame | None = None

    def __repr__(self) -> str:
        table = self.table if self.contour is None else self.contour
        return self.statement + _shown(table) + _shown(self.sensitivity)


@dataclass(frozen=True, eq=False, repr=False)
class SequentialPlan:
    """The result of planning a sequential design.

    Attributes
    ----------
    table
        By `truth`: the chances of ending with evidence, `p_for_h1` and `p_for_h0`, and of being undecided at
        the last look, `p_undecided`; and `mean_size`. Each has an 89% interval. Evidence for the hypothesis
        that is false is misleading. `failed` counts the studies with a look whose factor could not be
        trusted, at which they did not stop.
    by_look
        By `truth` and `size`: the chance of ending there, `p_end`, which is the distribution of the size,
        and the chances of having ended by then with each kind of evidence.
    simulations
        Each simulated study's final `size` and `log_bf10`.
    paths
        Its `log_bf10` at each look.
    threshold, statement, methods, reproduction, sensitivity
        As for a `Plan`.
    """

    table: pd.DataFrame
    by_look: pd.DataFrame
    simulations: pd.DataFrame
    paths: pd.DataFrame
    threshold: float
    statement: str
    methods: str
    random_seed: int
    reproduction: str = ""
    sensitivity: pd.DataFrame | None = None

    def __repr__(self) -> str:
        return self.statement + _shown(self.table) + _shown(self.sensitivity)
