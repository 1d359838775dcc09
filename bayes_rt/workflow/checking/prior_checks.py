"""The prior predictive check."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
import pymc as pm

from ...data import Trials, checked_keywords
from ...data.names import whole_number
from ...measurement.summaries import DEFAULT_PROB, interval_ends
from ...models.recipe import recipe_of
from ..resources import integer_seed
from ..simulation import Simulator
from .plausibility import Rule, rules_for
from .requests import By, Functions
from .results import PredictiveCheck, bounded, check_table, measured, observed_like, outcomes_in


def _judged(rules: list[Rule], shares: np.ndarray) -> tuple[pd.DataFrame, tuple[str, ...], tuple[str, ...]]:
    """The table of rules, the findings and the notes, from each simulation's share of implausible cases."""
    drawn = pd.DataFrame(shares)
    table = pd.DataFrame(
        {"rule": [rule.event for rule in rules], "share": drawn.mean(), "mcse": drawn.sem()}
    ).assign(limit=[rule.limit for rule in rules], passed=lambda rows: ~(rows["share"] > rows["limit"]))
    findings = tuple(
        f"Under these priors {share:.0%} of {rule.event}; the limit is {rule.limit:.0%}. {rule.advice}"
        for rule, share in zip(rules, table["share"], strict=True)
        if share > rule.limit
    )
    unjudged = table["rule"][table["share"].isna()]
    return table, findings, tuple(f"The simulated data cannot show whether {event}." for event in unjudged)


@checked_keywords
def prior_check(
    model: pm.Model,
    *,
    by: By = None,
    statistics: Functions = None,
    n_simulations: int = 500,
    prob: float = DEFAULT_PROB,
    random_seed: int | np.random.Generator | None = None,
) -> PredictiveCheck:
    """Simulate data from a model's priors, and say whether they could come from a real study.

    The check fails if too many predictions break a rule, such as times under 50 ms or items that over 98%
    of persons get right. `.rules` lists each rule with its limit. Observed values are shown, but decide
    nothing, except for an outcome without a unit, where they are the only scale to judge by.

    Parameters
    ----------
    model
        Built on data or on a design, or your own PyMC model.
    by, statistics
        As in `posterior_check`. They are shown, and decide nothing.
    n_simulations
        The number of simulated data sets.
    prob
        The probability of the equal-tailed intervals.

    Examples
    --------
    >>> import bayes_rt as brt
    >>> design = brt.persons_by_items(persons=100, items=8)
    >>> vague = brt.pcm(design, priors={"difficulty": brt.Prior("Normal", mu=0, sigma=100)})
    >>> brt.prior_check(vague, n_simulations=50, random_seed=1).passed
    False
    """
    n_simulations = whole_number("n_simulations", n_simulations, least=10)
    seed = integer_seed(random_seed)
    interval_ends(prob)
    rng = np.random.default_rng(seed)
    is_design = recipe_of(model).is_design
    model, columns, notes = bounded(model, by, rng)
    simulator = Simulator(model)
    example = outcomes_in(simulator(rng))
    # A design's placeholders do not show what kind of outcome its trials have.
    observed = example if is_design and isinstance(example, Trials) else observed_like(model, example)
    rules, shares = rules_for(observed, is_design), []

    def simulated() -> Iterator[Any]:
        for _ in range(n_simulations):
            simulation = simulator(rng)
            data, parameters = outcomes_in(simulation), simulation.parameters
            cases = [np.asarray(rule.cases(parameters if rule.of_parameters else data)) for rule in rules]
            shares.append([marks.mean() if marks.size else np.nan for marks in cases])
            yield data

    table = check_table(*measured(observed, simulated(), columns, statistics), prob, is_design)
    verdicts, findings, unjudged = _judged(rules, np.array(shares))
    return PredictiveCheck("prior", table, verdicts, findings, notes + unjudged, n_simulations, prob, seed)
