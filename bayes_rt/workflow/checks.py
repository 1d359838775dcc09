"""Prior and posterior predictive checks."""

import itertools
import warnings
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import pymc as pm
import xarray as xr

from ..data import Responses, checked_keywords
from ..data.names import counted, listing, whole_number
from ..likelihoods.threads import one_blas_thread
from ..measurement.summaries import DEFAULT_PROB, interval_ends
from ..models.recipe import Arrays, Recipe, recipe_of
from ..models.record import LIKELIHOOD_GROUP, likelihood_draws
from .check_statistics import DEPENDENCE, Statistic, statistics_for
from .fitted import caveats, explained, model_of, pick, posterior_draws, with_units
from .graphs import Program
from .misfit import FALSE_ALARM_RATE, adjusted_probabilities, standardise
from .plausibility import Rule, rules_for
from .resources import settled_seed
from .simulation import Simulation, Simulator

# Larger data are checked on a random part, of this many responses or trials but at least this many persons.
_MOST_CELLS, _FEWEST_PERSONS = 60_000, 500
_LATENT_BATCH = 50


@dataclass(frozen=True, eq=False, repr=False)
class PredictiveCheck:
    """What a model predicts, beside what was observed.

    Attributes
    ----------
    kind : {"prior", "posterior"}
    table
        A row for each `statistic` and each `level` of `by` (both empty for the whole data set):
        `observed`, the median `predicted` with `predicted_lower` and `predicted_upper`, and the two-sided
        `tail_probability` of the observed value with its `tail_probability_mcse`. A posterior check adds
        `adjusted_probability`, which allows for the number of statistics, and `misfit`.
    rules
        What decided `passed`. Prior: a row for each `rule`, with the `share` of predictions that break it,
        its `mcse` and its `limit`. Posterior: a row for each `statistic` and `by`, with the
        `adjusted_probability` of its worst level or of all its levels together. Both have `passed`.
    findings
        What is implausible or misfits, in words.
    notes
        What the check left out.
    prob
        The probability of the predicted intervals.
    """

    kind: str
    table: pd.DataFrame
    rules: pd.DataFrame
    findings: tuple[str, ...]
    notes: tuple[str, ...]
    n_simulations: int
    prob: float
    random_seed: int

    @property
    def passed(self) -> bool:
        """Whether there is no finding."""
        return not self.findings

    def __repr__(self) -> str:
        head = (
            f"{self.kind.capitalize()} predictive check: {'passed' if self.passed else 'FAILED'} "
            f"({counted(len(self.table), 'statistic')}, {counted(self.n_simulations, 'simulation')})"
        )
        overall = self.table[self.table["by"] == ""].set_index("statistic").rename_axis(None)
        shown = overall[["observed", "predicted", "predicted_lower", "predicted_upper"]].dropna(
            axis=1, how="all"
        )
        lines = [f"- {line}" for line in (*self.findings, *self.notes)]
        return "\n".join([head, *lines, shown.to_string(float_format="{:.4g}".format)])


def _bounded(model: pm.Model, rng: np.random.Generator) -> tuple[pm.Model, tuple[str, ...]]:
    """The model, on a random part of its data if they are large, and a note that says so."""
    recipe = recipe_of(model)
    if recipe.family is None:
        return model, ()
    data = recipe.record.data
    if isinstance(data, Responses):
        total = len(data.scores)
        most = max(_MOST_CELLS // len(data.items), _FEWEST_PERSONS)
    else:
        total, most = len(data.outcome), _MOST_CELLS
    if total <= most:
        return model, ()
    note = f"The check uses a random {most:,} of the {counted(total, recipe.family.unit)}."
    return with_units(recipe, np.sort(rng.choice(total, most, replace=False))), (note,)


def _outcomes(simulation: Simulation) -> Any:
    return simulation.observations if simulation.data is None else simulation.data


def _observed(model: pm.Model, simulated: Any) -> Any:
    """The model's own outcomes, in the form of simulated ones."""
    if not isinstance(simulated, dict):
        return explained(recipe_of(model).record.data, simulated)
    if not simulated:
        raise ValueError("The model has no observed variable, so it predicts nothing to check.")
    values = Program([model.rvs_to_values[rv] for rv in model.observed_RVs])({})
    return {rv.name: np.asarray(own, rv.dtype) for rv, own in zip(model.observed_RVs, values, strict=True)}


def _measured(observed: Any, simulated: Iterable[Any]) -> tuple[list[Statistic], np.ndarray]:
    """The observed statistics, and a row of values for the observed data and then for each simulated set."""
    measure = statistics_for(observed)
    with np.errstate(all="ignore"), one_blas_thread():
        statistics = list(measure(observed))
        rows = [np.hstack([one.values for one in statistics])]
        rows += [np.hstack([one.values for one in measure(data)]) for data in simulated]
    return statistics, np.array(rows, float)


def _table(statistics: list[Statistic], values: np.ndarray, prob: float, is_design: bool) -> pd.DataFrame:
    names = [(one.name, one.by, str(level)) for one in statistics for level in one.levels]
    observed = np.where(is_design, np.nan, values[0])
    simulated = values[1:]
    with warnings.catch_warnings():
        # A statistic may be undefined in every simulation, as for an item that no one was given.
        warnings.simplefilter("ignore", RuntimeWarning)
        middle, lower, upper = np.nanquantile(simulated, (0.5, *interval_ends(prob)), axis=0)
    count = (~np.isnan(simulated)).sum(0) + 1
    tail = (np.minimum((simulated <= observed).sum(0), (simulated >= observed).sum(0)) + 1) / count
    tail = np.where(np.isnan(observed + middle), np.nan, np.minimum(tail, 0.5))
    return pd.DataFrame(names, columns=["statistic", "by", "level"]).assign(
        observed=observed,
        predicted=middle,
        predicted_lower=lower,
        predicted_upper=upper,
        tail_probability=2 * tail,
        tail_probability_mcse=2 * np.sqrt(tail * (1 - tail) / count),
    )


def _judged(rules: list[Rule], shares: np.ndarray) -> tuple[pd.DataFrame, tuple[str, ...], tuple[str, ...]]:
    """The table of rules, the findings and the notes, from each simulation's share of implausible cases."""
    drawn = pd.DataFrame(shares)
    table = pd.DataFrame(
        {"rule": [rule.event for rule in rules], "share": drawn.mean(), "mcse": drawn.sem()}
    ).assign(limit=[rule.limit for rule in rules], passed=lambda own: ~(own["share"] > own["limit"]))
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
    seed = settled_seed(random_seed)
    interval_ends(prob)
    rng = np.random.default_rng(seed)
    is_design = recipe_of(model).is_design
    model, notes = _bounded(model, rng)
    simulator = Simulator(model)
    observed = _observed(model, _outcomes(simulator(rng)))
    rules, shares = rules_for(observed, is_design), []

    def simulated() -> Iterator[Any]:
        for _ in range(n_simulations):
            simulation = simulator(rng)
            data, parameters = _outcomes(simulation), simulation.parameters
            cases = [np.asarray(rule.cases(parameters if rule.of_parameters else data)) for rule in rules]
            shares.append([own.mean() if own.size else np.nan for own in cases])
            yield data

    table = _table(*_measured(observed, simulated()), prob, is_design)
    verdicts, findings, unjudged = _judged(rules, np.array(shares))
    return PredictiveCheck("prior", table, verdicts, findings, notes + unjudged, n_simulations, prob, seed)


def _replicates(whole: Recipe, part: Recipe, draws: Arrays, rng: np.random.Generator) -> Iterator[Any]:
    """A data set for each draw. Left-out persons are new, but a trial comes from its own fitted person."""
    assert whole.family is not None and part.family is not None
    for start in range(0, len(next(iter(draws.values()))), _LATENT_BATCH):
        batch = pick(draws, slice(start, start + _LATENT_BATCH))
        if whole.family.unit != "person":
            batch |= whole.family.draw_latent(whole.record.data, batch, rng)
        for n in range(len(next(iter(batch.values())))):
            yield part.family.simulate(part.record.data, pick(batch, n), rng)[0]


def _adjusted(statistics: list[Statistic], values: np.ndarray) -> tuple[np.ndarray, np.ndarray, list[slice]]:
    """The adjusted probability of each row of the table, and of each statistic over all its levels."""
    ends = np.cumsum([len(one.levels) for one in statistics])
    rows = [slice(end - len(one.levels), end) for one, end in zip(statistics, ends, strict=True)]
    steps = np.hstack([np.broadcast_to(one.step, len(one.levels)) for one in statistics])
    with np.errstate(all="ignore"):
        departures = np.abs(standardise(values, steps))
    # Many small departures count as well as one large one. The cube root makes their mean nearly normal.
    together = standardise(
        np.stack([np.cbrt((departures[:, own] ** 2).mean(1)) for own in rows], axis=1), 0.0
    )
    together *= [len(one.levels) > 1 for one in statistics]
    single, joint = np.split(adjusted_probabilities(np.hstack([departures, together])), ends[-1:])
    return single, np.minimum(joint, [single[own].min() for own in rows]), rows


def _misfit(statistic: Statistic, rows: pd.DataFrame) -> str:
    failed = rows[rows["misfit"]]
    if failed.empty:
        return f"The {statistic.name} misfits by {statistic.by}: a little in many places, and much in none."
    width = failed["predicted_upper"] - failed["predicted_lower"]
    worst = failed.loc[((failed["observed"] - failed["predicted"]).abs() / width).idxmax()]
    figures = (
        f"observed {worst['observed']:.3g}, predicted {worst['predicted']:.3g} "
        f"({worst['predicted_lower']:.3g} to {worst['predicted_upper']:.3g})"
    )
    if not statistic.by:
        return f"The {statistic.name} misfits: {figures}."
    return (
        f"The {statistic.name} misfits by {statistic.by}, at {len(failed)} of {len(rows)} "
        f"({listing(failed['level'], 4)}). At {worst['level']!r}: {figures}."
    )


def _dependence(draws: Arrays) -> str:
    """What to do about dependence between time and accuracy, given what the model has to explain it."""
    loadings = draws.get("general_time_loading")
    if loadings is None:
        step = "Bi-HM, bayes_rt.bihm(data), models this and is the next step."
    elif (loadings == loadings[:, :1]).all():
        step = 'Loadings that differ by item, general="free", are the next step.'
    else:
        step = "The general factor leaves some of it: look for fast guesses and time-outs scored as wrong."
    return f"Time and accuracy still depend on each other within persons and items. {step}"


@checked_keywords
def posterior_check(
    fit: xr.DataTree,
    *,
    model: pm.Model | None = None,
    n_simulations: int = 500,
    prob: float = DEFAULT_PROB,
    random_seed: int | np.random.Generator | None = None,
) -> PredictiveCheck:
    """Simulate data from a fit, and say which features of the observed data it fails to reproduce.

    A statistic misfits if its departure from the simulations is one that under 1% of the simulated data
    sets reach on any statistic. So a correct model fails at most about 1% of checks, however many items
    there are. With much data even a harmless misfit fails: read its size in the table.

    Test models are simulated with new persons from the fitted population, and trial models with the fitted
    effects of their persons and items.

    Parameters
    ----------
    fit
        From `sample` or `load`.
    model
        Needed only for the fit of your own PyMC model.
    n_simulations
        The number of simulated data sets, at least 100.
    prob
        The probability of the equal-tailed intervals.

    Examples
    --------
    >>> import bayes_rt as brt
    >>> check = brt.posterior_check(fit, random_seed=1)  # doctest: +SKIP
    >>> check.table[check.table["misfit"]]  # doctest: +SKIP
    """
    n_simulations = whole_number("n_simulations", n_simulations, least=round(1 / FALSE_ALARM_RATE))
    interval_ends(prob)
    model, seed = model_of(fit, model), settled_seed(random_seed)
    rng, built = np.random.default_rng(seed), LIKELIHOOD_GROUP in fit
    names = [rv.name for rv in model.free_RVs]
    draws = (
        likelihood_draws(fit, n_simulations)
        if built
        else posterior_draws(fit["posterior"], names, n_simulations)
    )
    # A short fit's draws serve more than once.
    draws = pick(draws, np.arange(n_simulations) % len(next(iter(draws.values()))))
    part, notes = _bounded(model, rng) if built else (model, ())
    if built:
        simulated = _replicates(recipe_of(model), recipe_of(part), draws, rng)
    else:
        simulator = Simulator(model)
        simulated = (_outcomes(simulator(rng, pick(draws, n))) for n in range(n_simulations))
    first = next(simulated)
    statistics, values = _measured(_observed(part, first), itertools.chain([first], simulated))

    single, joint, rows = _adjusted(statistics, values)
    table = _table(statistics, values, prob, is_design=False)
    table = table.assign(adjusted_probability=single, misfit=single < FALSE_ALARM_RATE)
    rules = pd.DataFrame([(one.name, one.by) for one in statistics], columns=["statistic", "by"])
    rules = rules.assign(adjusted_probability=joint, passed=joint >= FALSE_ALARM_RATE)
    failed = np.flatnonzero(~rules["passed"])
    findings = [_misfit(statistics[n], table.iloc[rows[n]]) for n in failed]
    if any(statistics[n].name in DEPENDENCE for n in failed):
        findings.insert(0, _dependence(draws))
    return PredictiveCheck(
        "posterior", table, rules, tuple(findings), notes + caveats(fit), n_simulations, prob, seed
    )
