"""Person scores, their reliability, and the likelihood of persons' answers."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import pymc as pm
import xarray as xr

from ...data import Responses, checked_keywords
from ...data.limits import MAX_CELLS, check_size
from ...data.names import whole_number
from ...engines.persons.moments import WIDTH
from ...models.record import count_draws, pick, read_record, with_model
from ..items.bank import ItemSource, check_max_draws
from ..scales import scale_fits
from ..summaries import DEFAULT_PROB, interval_ends
from .answers import Answers, ByGroup, Scoring, prepare
from .mixing import enough_draws, mix
from .moments import describe
from .wle import weighted_likelihood

type Columns = dict[str, Any]

# A quantile is read off the grid, which at this resolution errs by under 0.005 SDs.
_QUANTILE_RESOLUTION = 8.0


@checked_keywords
def person_scores(
    source: ItemSource,
    new_data: Answers = None,
    *,
    prob: float = DEFAULT_PROB,
    plausible_values: int = 0,
    ability_mean: ByGroup = None,
    ability_sd: ByGroup = None,
    covariates: Any = None,
    max_draws: int | None = None,
    random_seed: int | np.random.Generator | None = None,
    model: pm.Model | None = None,
) -> pd.DataFrame:
    """Each person's ability, and speed and general factor if the model has them.

    A fit's scores use the times too, and hold the uncertainty of its parameters::

        p(person | answers) = mean over draws of p(person | answers, parameters)

    Parameters
    ----------
    source : fit, item table or its path
    new_data : Responses or DataFrame, optional
        Persons to score in place of the fitted ones. They may lack items, and times. With a fit, a frame is
        read as the fitted data were. With an item table, a frame has a column of scores from 0 for each item.
    prob : float
        The probability of the equal-tailed intervals.
    plausible_values : int
        The number of draws from each person's posterior, each at another draw of the parameters.
    ability_mean, ability_sd : float, or dict by group
        With an item table, the normal population of ability. By default it is the one that the table
        states, as `item_table` writes it, or else 0 and 1.
    covariates : DataFrame, optional
        The new persons' covariates, if they are not among the columns of `new_data`.
    max_draws : int, optional
        The number of a fit's draws to mix over. By default 400, falling to 32 as the calibration grows.
    random_seed
        For the plausible values. Nothing else is random.
    model : optional
        The model of a loaded `item_model` fit.

    Returns
    -------
    DataFrame
        Indexed by person, in input order.

        - ``ability`` (the posterior mean, EAP), ``ability_sd``, ``ability_lower``, ``ability_upper``, and
          likewise ``speed`` and ``general``. From `bihm` report ``overall_ability``, which joins ability and
          the general factor as the scores load on them. The intervals follow the skew of the posterior.
        - ``wle``, ``wle_se``: Warm's weighted likelihood estimate, from the scores alone and without a prior,
          at the mean item parameters (in Bi-HM at general factor 0, so it takes in that factor's effect on
          the scores). NaN without answers.
        - ``n_answered``, and ``flag``: "no answers", "perfect score", "lowest possible score" or "".
        - ``ability_pv1``, ``speed_pv1``, ...: plausible values. Those with one number are a joint draw.
        - With `scales=`: ``ability_SCALE`` and ``wle_SCALE`` in place of ``ability`` and ``wle``. Each
          ability draws on the other scales' answers through their correlations.

        ``attrs["reliability"]`` holds the values of `reliability`. From a fit, ``attrs["n_draws"]`` is the
        number of draws mixed, and ``attrs["mcse"]`` each factor's largest Monte Carlo error of a mean, were
        those draws independent. They are moved to the mean of all draws, which removes most of that error.

    Examples
    --------
    >>> items = pd.DataFrame({"item": ["a", "b"], "model": "rasch", "difficulty": [-1.0, 1.0]})
    >>> scores = person_scores(items, pd.DataFrame({"a": [1, 1], "b": [0, 1]}))
    >>> scores.loc[1, ["ability", "ability_sd", "wle"]].astype(float).round(2).tolist()
    [0.74, 0.86, 2.11]
    """
    ends = interval_ends(prob)
    whole_number("plausible_values", plausible_values, 0)
    check_max_draws(max_draws)
    source = with_model(source, model)
    scoring = prepare(source, new_data, ability_mean, ability_sd, covariates, several_scales=True)
    rng = np.random.default_rng(random_seed)
    data = scoring.data
    attributes: dict[str, Any] = {}
    check_size(
        "plausible values (persons x plausible_values)", plausible_values * len(data.persons), MAX_CELLS
    )
    if isinstance(source, xr.DataTree):
        wanted = max_draws or enough_draws(data if new_data is None else read_record(source).data)
        columns, attributes = _mixed(scoring, ends, min(wanted, count_draws(scoring.draws)))
    else:
        columns = _at_given_items(scoring, ends)
    drawn = _plausible_values(scoring, plausible_values, rng) if plausible_values else {}
    for scale, part in scale_fits(source).items():
        name = "wle" if scale is None else f"wle_{scale}"
        columns[name], columns[f"{name}_se"] = weighted_likelihood(
            scoring if scale is None else _on(part, scoring)
        )
    columns["n_answered"] = (data.scores >= 0).sum(1)
    columns["flag"] = _flags(data)
    columns |= {f"{name}_pv{n}": pv for name, values in drawn.items() for n, pv in enumerate(values, 1)}
    table = pd.DataFrame(columns, person_index(data), copy=False)
    table.attrs = attributes | {"reliability": _reliability(table)}
    return table


def _on(scale: ItemSource, joint: Scoring) -> Scoring:
    """The joint scoring's persons on the items of one scale. Only its data and bank are theirs."""
    alone = prepare(scale)
    data = joint.data.take_items(np.isin(joint.data.items, alone.data.items))
    return replace(alone, data=data, model=alone.model.with_covariates(None))


def person_index(data: Responses) -> pd.Index:
    return data.persons.rename(data.persons.name or "person")


def _named(factor: str, *values: np.ndarray) -> Columns:
    return {factor + end: value for end, value in zip(("", "_sd", "_lower", "_upper"), values, strict=True)}


def _mixed(scoring: Scoring, ends: tuple[float, float], size: int) -> tuple[Columns, dict[str, Any]]:
    mixture = mix(scoring, size)
    columns: Columns = {}
    for name, moments in mixture.moments.items():
        mean, sd, limits = describe(moments, ends)
        columns |= _named(name, *(values[mixture.row_of_person] for values in (mean, sd, *limits.T)))
    errors = {name: float(spread.max() / np.sqrt(size)) for name, spread in mixture.spread.items()}
    return columns, {"n_draws": size, "mcse": errors}


def _plausible_values(scoring: Scoring, count: int, rng: np.random.Generator) -> dict[str, np.ndarray]:
    """By factor, draws of shape (count, persons). All persons share each one's draw of the parameters."""
    total, parts = count_draws(scoring.draws), []
    draws = pick(scoring.draws, rng.choice(total, count, replace=count > total))
    for block in scoring.blocks():
        parts.append(block.family.draw_latent(block.data, draws, rng))
    return {name: np.concatenate([part[name] for part in parts], axis=1) for name in parts[0]}


def _at_given_items(scoring: Scoring, ends: tuple[float, float]) -> Columns:
    """At one value of the parameters, the intervals need no approximation from moments."""
    parts = []
    for block in scoring.blocks(WIDTH):
        integrator = block.integrator()
        lower, upper = (integrator(scoring.parameters, share, _QUANTILE_RESOLUTION) for share in ends)
        mean, square = lower.moments["ability"].T[:2]
        values = np.stack([mean, np.sqrt(square - mean**2), lower.draws["ability"], upper.draws["ability"]])
        parts.append(values[:, integrator.row_of_person])
    return _named("ability", *np.concatenate(parts, axis=1))


def _flags(data: Responses) -> np.ndarray:
    flags = np.full(len(data.persons), "", object)
    flagged = (
        Responses(data.scores, data.n_categories, pd.RangeIndex(len(flags)), data.items)
        .summary()
        .flagged_persons
    )
    flags[flagged["person"].to_numpy()] = flagged["flag"].to_numpy()
    return flags


def _reliability(table: pd.DataFrame) -> dict[str, float]:
    answered, values = table["n_answered"] > 0, {}
    for name in (str(name) for name in table if f"{name}_sd" in table and f"{name}_lower" in table):
        variance = table[name][answered].var(ddof=0) if answered.sum() > 1 else np.nan
        values[name] = float(variance / (variance + (table[f"{name}_sd"][answered] ** 2).mean()))
    for name in (str(name) for name in table if str(name).startswith("wle") and f"{name}_se" in table):
        variance = table[name].var()
        values[name] = float(1 - (table[f"{name}_se"] ** 2).mean() / variance) if variance > 1e-20 else np.nan
    return values


@checked_keywords
def reliability(
    source: ItemSource,
    data: Answers = None,
    *,
    ability_mean: ByGroup = None,
    ability_sd: ByGroup = None,
    covariates: Any = None,
    model: pm.Model | None = None,
) -> pd.Series:
    """The share of the persons' variance that their scores capture, by TAM's definitions.

    ::

        ability, speed, general:  var(EAP) / (var(EAP) + mean(posterior variance))     divisor N
        wle:                      1 - mean(wle_se^2) / var(wle)                        divisor N - 1

    Persons without answers are left out. An EAP draws on groups, covariates and times, and its reliability
    counts what they tell; that of the WLE is the scores' alone, and can be negative in a very short test.

    Parameters
    ----------
    source : fit, item table or its path, or a result of `person_scores`
        Rows selected from `person_scores` give the reliability among those persons.
    data, ability_mean, ability_sd, covariates, model
        As in `person_scores`.

    Examples
    --------
    >>> items = pd.DataFrame({"item": ["a", "b"], "model": "rasch", "difficulty": [-1.0, 1.0]})
    >>> round(float(reliability(items, pd.DataFrame({"a": [0, 1, 1], "b": [0, 0, 1]}))["ability"]), 2)
    0.33
    """
    if not (
        isinstance(source, pd.DataFrame)
        and {"flag", "n_answered"} <= set(source)
        and "model" not in source
        and data is None
    ):
        source = person_scores(
            source, data, ability_mean=ability_mean, ability_sd=ability_sd, covariates=covariates, model=model
        )
    return pd.Series(_reliability(source), name="reliability")


@checked_keywords
def log_likelihood(
    source: ItemSource,
    data: Answers = None,
    *,
    ability_mean: ByGroup = None,
    ability_sd: ByGroup = None,
    covariates: Any = None,
    model: pm.Model | None = None,
) -> pd.Series:
    """Each person's marginal log likelihood, at an item table's values or a fit's posterior means.

    ::

        log of the integral of p(answers | person) p(person) over the person's factors

    Its sum is what marginal maximum likelihood programs print. With times it is a density of times in
    their own unit. The arguments are those of `person_scores`.

    Examples
    --------
    >>> item = pd.DataFrame({"item": ["a"], "model": "rasch", "difficulty": 0.0})
    >>> np.exp(log_likelihood(item, pd.DataFrame({"a": [1]}))).round(6).tolist()
    [0.5]
    """
    scoring = prepare(
        with_model(source, model), data, ability_mean, ability_sd, covariates, several_scales=True
    )
    parts = [block.integrator().log_likelihood(scoring.parameters) for block in scoring.blocks()]
    return pd.Series(np.concatenate(parts), person_index(scoring.data), name="log_likelihood")
