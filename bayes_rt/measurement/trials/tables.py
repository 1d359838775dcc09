"""What a fit of trials says about single trials, persons and items."""

import warnings
from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from ...data import DataWarning, Responses, Trials, check_choice, checked_keywords
from ...data.names import listing
from ...models.record import Record, likelihood_draws, read_record, spaced
from ...models.trial_family import trial_family
from ..items.bank import check_max_draws
from ..persons.rapid_guesses import guesses_in_test
from ..summaries import DEFAULT_PROB, interval_ends, summarise
from .skew import doubt_about_guesses


def mixture_record(fit: xr.DataTree) -> Record:
    """The record of a fit, which must be of a model with guesses."""
    record = read_record(fit)
    if not (isinstance(record.data, Trials) and trial_family(record).guesses):
        raise ValueError(f"This needs a fit of guessing_mixture, not of {record.builder or 'another model'}.")
    return record


def _guesses(
    fit: xr.DataTree, max_draws: int | None, rng: np.random.Generator
) -> tuple[pd.DataFrame, list[str], Iterable[Any]]:
    """The trials or responses, their grouping factors, and by draw two rows of probabilities of a guess.

    The first row is to be averaged. The second is given the persons, so that states can be drawn from it.
    """
    check_max_draws(max_draws)
    if isinstance(read_record(fit).data, Responses):
        frame, guesses = guesses_in_test(fit, max_draws, rng)
        return frame, ["person"], guesses
    record = mixture_record(fit)
    states = trial_family(record).guess_states(record.data, likelihood_draws(fit, max_draws))
    factors = [group.factor for group in record.data.groups]
    return record.data.to_frame(), factors, ((guess, guess) for _, guess in states)


def _unless_doubtful(fit: xr.DataTree, table: pd.DataFrame, **columns: np.ndarray) -> pd.DataFrame:
    """Add columns about guesses, which are NaN if the data do not tell guesses from skew."""
    record = read_record(fit)
    doubt = doubt_about_guesses(fit, record) if isinstance(record.data, Trials) else ""
    if doubt:
        warnings.warn(doubt, DataWarning, stacklevel=4)
    table = table.assign(**dict.fromkeys(columns, np.nan) if doubt else columns)
    table.attrs["note"] = doubt
    return table


@checked_keywords
def guess_probabilities(fit: xr.DataTree, *, max_draws: int | None = 1000) -> pd.DataFrame:
    """Each trial's posterior probability of being a guess, given its time and its accuracy.

    ::

        p_guess = mean over draws of (1 - p) f_guess / (p f_engaged + (1 - p) f_guess)

    Here p is the trial's probability of engagement, and f the density of its time and accuracy in a state.

    Parameters
    ----------
    fit
        A fit of `guessing_mixture`, or of `hm` with ``rapid_guessing=True``, whose trials are its responses.
    max_draws : int or None
        The most posterior draws to use.

    Returns
    -------
    DataFrame
        With the index of the fitted trials: the columns that the model used, ``p_guess``, and ``p_guess_sd``,
        by how much it varies with the parameters. Both are NaN where `guessing_rates` gives no rate. For a
        test, a row for each response, with ``person``, ``item``, any ``group``, ``score`` and ``time``.

    Examples
    --------
    >>> guesses = guess_probabilities(mixture_fit).query("p_guess > 0.5")
    """
    frame, _, guesses = _guesses(fit, max_draws, np.random.default_rng(0))
    if taken := [name for name in ("p_guess", "p_guess_sd") if name in frame]:
        raise ValueError(f"The trials already have a column {taken[0]!r}. Rename it, and fit again.")
    # Running sums, since draws by trials may not fit in memory.
    (mean, squares), count = np.zeros((2, len(frame))), 0
    for count, (guess, _) in enumerate(guesses, 1):
        gap = guess - mean
        mean += gap / count
        squares += gap * (guess - mean)
    return _unless_doubtful(fit, frame, p_guess=mean, p_guess_sd=np.sqrt(squares / max(count - 1, 1)))


@checked_keywords
def guessing_rates(
    fit: xr.DataTree,
    by: str | pd.Series | list[str | pd.Series] | None = None,
    *,
    prob: float = DEFAULT_PROB,
    max_draws: int | None = 1000,
    random_seed: int | np.random.Generator | None = 0,
) -> pd.DataFrame:
    """The share of each person's trials that were guesses.

    The rate is the mean of `guess_probabilities` over the person's trials. Its SD and interval hold the
    uncertainty of the parameters and that of each trial's state.

    Where the data do not tell guesses from skew, the rates are NaN, and a `DataWarning` and ``attrs["note"]``
    say why. That is so if over 5% of the trials would be guesses, and either one skewed distribution fits as
    well or the guesses are as slow as the model allows. ``family="lognormal"`` is not put to this test.

    Parameters
    ----------
    fit
        A fit of `guessing_mixture`, or of `hm` with ``rapid_guessing=True``, whose trials are its responses.
    by
        Columns that the model used, or Series with the index of the trials, such as ``trials["block"]``.
        By default the model's grouping factor; without one, all trials together. For a test, "person"
        (the default), "item", "group" or "score". An empty list takes all together.
    prob : float
        The probability of the equal-tailed intervals.
    max_draws : int or None
        The most posterior draws to use.
    random_seed
        For the states behind the SDs and intervals.

    Returns
    -------
    DataFrame
        Indexed by `by`, with ``n_trials`` and ``guessing_rate`` with _sd, _lower and _upper.

    Examples
    --------
    >>> len(guessing_rates(mixture_fit, by=["subj", "x"]))  # 8 subjects in two conditions
    16
    """
    interval_ends(prob)
    rng = np.random.default_rng(random_seed)
    frame, factors, guesses = _guesses(fit, max_draws, rng)
    if by is None and len(factors) > 1:
        raise ValueError(f"The model has the factors {listing(factors)}. Name the persons' with by=.")
    keys: list[Any] = list(factors if by is None else by if isinstance(by, list | tuple) else [by])
    for key in keys:
        if not isinstance(key, pd.Series):
            check_choice("column", key, frame.columns)
        elif not frame.index.isin(key.index).all():
            raise ValueError("A Series in by= needs a value for each fitted trial, under the trials' index.")
    keys = keys or [pd.Series("all", frame.index, name="trials")]
    groups = frame.groupby(keys, observed=True, dropna=False)
    codes = groups.ngroup().to_numpy()
    sizes = groups.size()
    rates = (
        np.array(
            [
                [np.bincount(codes, guess), np.bincount(codes, rng.random(len(codes)) < given)]
                for guess, given in guesses
            ]
        )
        / sizes.to_numpy()
    )
    columns = summarise("guessing_rate", rates[:, 1], prob) | {"guessing_rate": rates[:, 0].mean(0)}
    return _unless_doubtful(fit, sizes.to_frame("n_trials"), **columns)


@checked_keywords
def group_effect_draws(
    fit: xr.DataTree, *, max_draws: int | None = 1000, random_seed: int | np.random.Generator | None = 0
) -> xr.Dataset:
    """Posterior draws of the effects of persons and items.

    Where a mixed model integrated them out, each is an exact draw given one draw of the parameters.

    Parameters
    ----------
    fit, max_draws, random_seed
        As in `group_effects`.

    Returns
    -------
    Dataset
        A variable such as ``subj_Intercept`` for each factor and term, by ``sample`` and level. A sample's
        coordinates ``chain`` and ``draw`` are the position in the posterior of the draw that it goes with.

    Examples
    --------
    >>> above_average = (group_effect_draws(mixed_fit)["subj_x"] > 0).mean("sample")
    """
    check_max_draws(max_draws)
    record, posterior = read_record(fit), fit["posterior"].to_dataset()
    family, groups = trial_family(record), record.data.groups
    if not groups:
        raise ValueError("The model has no grouping factor, such as (1|subj), and so no group effects.")
    length = posterior.sizes["draw"]
    chain, draw = np.divmod(spaced(posterior.sizes["chain"] * length, max_draws), length)
    draws, rng = likelihood_draws(fit, max_draws), np.random.default_rng(random_seed)
    values = family.named_effects(record.data, family.effects(record.data, draws, rng))
    values |= {name: posterior[name].values[chain, draw] for name in values if name in posterior}
    factors = [group.factor for group in groups for _ in group.terms]
    return xr.Dataset(
        {name: (("sample", factor), values[name]) for name, factor in zip(values, factors, strict=True)},
        {"chain": ("sample", chain), "draw": ("sample", draw)} | {g.factor: list(g.levels) for g in groups},
    )


@checked_keywords
def group_effects(
    fit: xr.DataTree,
    *,
    prob: float = DEFAULT_PROB,
    max_draws: int | None = 1000,
    random_seed: int | np.random.Generator | None = 0,
) -> pd.DataFrame:
    """How far each person and item lies from the population's coefficients.

    An effect is in the unit of its predictor: log time, the normal family's outcome, or log odds.
    `group_effect_draws` gives the draws behind this table.

    Parameters
    ----------
    fit
        A fit of `mixed_model`, `joint_model` or `guessing_mixture`.
    prob : float
        The probability of the equal-tailed intervals.
    max_draws : int or None
        The most posterior draws to use. With 1,000, a mean's Monte Carlo error is about 3% of its SD.
    random_seed
        For effects that were integrated out.

    Returns
    -------
    DataFrame
        A row per ``factor``, ``term`` and ``level``: ``n_trials``, and ``effect`` with _sd, _lower
        and _upper.

    Examples
    --------
    >>> slopes = group_effects(mixed_fit).query("factor == 'subj' and term == 'x'")
    """
    interval_ends(prob)
    draws = iter(group_effect_draws(fit, max_draws=max_draws, random_seed=random_seed).values())
    tables = [
        pd.DataFrame({"factor": group.factor, "term": term, "level": group.levels}).assign(
            n_trials=np.bincount(group.codes, minlength=len(group.levels)),
            **summarise("effect", next(draws).values, prob),
        )
        for group in read_record(fit).data.groups
        for term in group.terms
    ]
    return pd.concat(tables, ignore_index=True)
