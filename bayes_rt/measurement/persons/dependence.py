"""How time and accuracy depend on each other in a Bi-HM, by item and by person."""

import itertools
from dataclasses import dataclass

import numpy as np
import pandas as pd
import xarray as xr
from scipy.special import ndtri

from ...data import Responses, checked_keywords
from ...data.names import whole_number
from ...engines.persons.integrator import Integrator
from ...models.builders import item_model_of
from ...models.record import pick, read_record, spaced
from ...parts.tests.composition import Parameters
from ..items.bank import ItemBank, item_bank
from ..summaries import DEFAULT_PROB, interval_ends, summarise
from .answers import Scoring, prepare
from .scores import person_index, person_scores
from .time_residuals import time_residuals

# What a higher general factor does, by the signs of an item's score loading and time loading.
KINDS: dict[str, tuple[int, int]] = {
    "slower_more_accurate": (1, 1),
    "faster_more_accurate": (1, -1),
    "slower_less_accurate": (-1, 1),
    "faster_less_accurate": (-1, -1),
}
_LOADINGS = ("general_score_loading", "general_time_loading")
_CURVE_DRAWS = 2000
# Draws spread over their grid cell. At this resolution that adds 1 to 3% to an SD that is known to 5%.
_RESOLUTION = 1.5


@dataclass(frozen=True, eq=False, repr=False)
class Dependence:
    """The tables of `dependence`. Accuracy is the score as a share of the item's highest.

    Attributes
    ----------
    items
        Indexed by item. ``general_score_loading`` (g), ``general_time_loading`` (h), ``difficulty`` (the mean
        over steps), ``easiness``, ``time_intensity`` and the two correlations have _sd, _lower and _upper.

        - ``p_slower_more_accurate`` (g > 0, h > 0), ``p_faster_more_accurate`` (g > 0, h < 0),
          ``p_slower_less_accurate`` and ``p_faster_less_accurate``: the posterior probability of each effect
          of a higher general factor. ``kind`` names the likeliest.
        - ``time_accuracy_corr``: the correlation of score and log time that the model implies among persons
          of the first group with covariates 0. It is positive where slower goes with more accurate.
        - ``conditional_corr``: that of log time and the logistic variable behind a step, at equal ability and
          speed: ``g h / sqrt((g^2 + pi^2 / 3) (h^2 + time_sd^2))``.
    persons
        The `person_scores` of the fit.
    shifts
        A row per ``person`` and ``item``, answered or not, with the person's ``general``. ``accuracy_shift``
        is the expected accuracy minus that at general factor 0, and ``log_time_shift`` is h times the general
        factor, both at the posterior means. Each has a posterior _sd, from 200 joint draws and so to about
        5% (beyond 1,000 persons fewer, down to 50 and 10%). ``time_ratio`` is the factor by which the time
        changes.
    correlations
        A row per ``loading`` and item ``parameter``: their correlation ``corr`` over these items, with _sd,
        _lower, _upper and ``p_positive``. NaN where all items share a loading. Difficulty divides by the
        discrimination, so where that may be near 0 the row of easiness is the steadier one.
    accuracy_by_time
        A row per ``kind`` of item and ``bin`` of ``residual_time``: log time minus what time intensity and
        speed predict, in SDs, so with the general factor's part left in. ``n`` answers on ``n_items`` items
        have the mean ``accuracy``, with _se (clustered by person), _lower and _upper. ``expected`` is the
        model's accuracy for them, and ``expected_without_general`` the same at general factor 0.
    residuals
        A row per ``person`` and ``item`` with a time: ``censored``, and the residual of log time at the
        posterior means under ``bihm`` and, if given, ``hm``. That of a censored time is its expectation.
    residual_summary
        Indexed by item: ``n`` times, and for each model the root mean square residual ``bihm_rms`` and the
        parameter ``bihm_time_sd`` with _sd, _lower and _upper. A further factor always shrinks the first a
        little; the second is free of that.
    """

    items: pd.DataFrame
    persons: pd.DataFrame
    shifts: pd.DataFrame
    correlations: pd.DataFrame
    accuracy_by_time: pd.DataFrame
    residuals: pd.DataFrame
    residual_summary: pd.DataFrame

    def __repr__(self) -> str:
        kinds = self.items.groupby("kind")["time_accuracy_corr"].agg(items="size", mean_corr="mean")
        return f"Dependence, with the tables {', '.join(vars(self))}\n{kinds.round(3)}"


@checked_keywords
def dependence(
    bihm_fit: xr.DataTree,
    hm_fit: xr.DataTree | None = None,
    *,
    prob: float = DEFAULT_PROB,
    bins: int = 10,
    random_seed: int | np.random.Generator | None = 0,
) -> Dependence:
    """What the general factor of a Bi-HM does to each item's accuracy and time, and to each person's.

    Parameters
    ----------
    bihm_fit
        A fit of `bihm`, with free or equal loadings.
    hm_fit : optional
        A fit of `hm` to the same data, whose time residuals are set beside those of Bi-HM.
    prob : float
        The probability of the equal-tailed intervals.
    bins : int
        The number of equally filled bins of residual time for each kind of item.
    random_seed
        For the SDs of the shifts. Nothing else is random.

    Returns
    -------
    Dependence
        Its docstring defines each column.

    Examples
    --------
    >>> kinds = dependence(bihm_fit, hm_fit).items[["kind", "time_accuracy_corr"]]
    """
    interval_ends(prob)
    whole_number("bins", bins, 1)
    fits = {"bihm": bihm_fit} | ({} if hm_fit is None else {"hm": hm_fit})
    for name, fit in fits.items():
        parts = item_model_of(fit) if isinstance(read_record(fit).data, Responses) else None
        if parts is None or parts.times is None or parts.population.general != (name == "bihm"):
            builder = read_record(fit).builder
            raise ValueError(f"{name}_fit must be a fit of {name}, not of {builder or 'another model'}.")
    models = {name: prepare(fit) for name, fit in fits.items()}
    scoring, bank = models["bihm"], item_bank(bihm_fit)
    if not all(_same(scoring.data, model.data) for model in models.values()):
        raise ValueError("bihm_fit and hm_fit must be fits of the same scores, times and time limit.")
    tables = {name: person_scores(fit, prob=prob) for name, fit in fits.items()}
    means = {
        name: {str(key): column.to_numpy() for key, column in table.items()} for name, table in tables.items()
    }
    residuals = {
        name: time_residuals(model, means[name]).value * model.parameters["time_sd"]
        for name, model in models.items()
    }

    parameters = {name: scoring.draws[name] for name in _LOADINGS}
    parameters |= {
        "difficulty": bank.item_means(bank.difficulty),
        "easiness": bank.item_means(bank.intercept),
    }
    parameters["time_intensity"] = scoring.draws["time_intensity"]
    items = _items(scoring.draws, bank, parameters, prob)
    accuracy = _accuracy(scoring.bank, scoring.parameters, means["bihm"])
    return Dependence(
        items,
        tables["bihm"],
        _shifts(scoring, bank, means["bihm"], accuracy, np.random.default_rng(random_seed)),
        _correlations(parameters, prob),
        _accuracy_by_time(scoring, items["kind"], means["bihm"], residuals["bihm"], accuracy, bins, prob),
        *_residual_tables(models, residuals, prob),
    )


def _same(one: Responses, other: Responses) -> bool:
    assert one.times is not None and other.times is not None
    return (
        one.items == other.items
        and np.array_equal(one.time_limits, other.time_limits)
        and np.array_equal(one.scores, other.scores)
        and np.array_equal(one.times, other.times, equal_nan=True)
    )


def _items(draws: Parameters, bank: ItemBank, parameters: dict[str, np.ndarray], prob: float) -> pd.DataFrame:
    g, h = draws["general_score_loading"], draws["general_time_loading"]
    chances = np.array(
        [((g * by_score > 0) & (h * by_time > 0)).mean(0) for by_score, by_time in KINDS.values()]
    )
    # A loading that was fixed at 0 has no sign.
    columns = {"kind": np.where(chances.any(0), np.array(list(KINDS))[chances.argmax(0)], "none")}
    columns |= {f"p_{kind}": chance for kind, chance in zip(KINDS, chances, strict=True)}
    kept = spaced(bank.n_draws, _CURVE_DRAWS)
    derived = {
        "time_accuracy_corr": implied_correlation(pick(draws, kept), bank.at(kept)),
        "conditional_corr": g * h / np.sqrt((g**2 + np.pi**2 / 3) * (h**2 + draws["time_sd"] ** 2)),
    }
    for name, values in (parameters | derived).items():
        columns |= summarise(name, values, prob)
    return pd.DataFrame(columns, pd.Index(bank.items, name="item"))


def implied_correlation(draws: Parameters, bank: ItemBank) -> np.ndarray:
    """The correlation of each item's score and log time in the first group, of shape (draws, items).

    The score depends on one normal variable, z, and the time shares only the general factor with it.
    """
    z = np.linspace(-6, 6, 121)
    weights = np.exp(-0.5 * z**2) / np.exp(-0.5 * z**2).sum()
    g, h = draws["general_score_loading"], draws["general_time_loading"]
    spread = np.hypot(draws["discrimination"] * draws["ability_sd"][:, :1], g)
    with_z = np.empty(g.shape)
    for item, size in enumerate(bank.n_categories):
        theta = draws["ability_mean"][:, :1] + (spread[:, [item]] / draws["discrimination"][:, [item]]) * z
        p, scores = bank.probabilities(item, theta), np.arange(size)
        shares = p @ weights
        variance = (shares * (scores - (shares @ scores)[:, None]) ** 2).sum(1)
        with_z[:, item] = (p @ (weights * z)) @ scores / np.sqrt(variance)
    time_sd = np.sqrt((draws["speed_loading"] * draws["speed_sd"]) ** 2 + h**2 + draws["time_sd"] ** 2)
    return with_z * (g / spread) * (h / time_sd)


def _correlations(parameters: dict[str, np.ndarray], prob: float) -> pd.DataFrame:
    def standard(values: np.ndarray) -> np.ndarray:
        sd = np.where(np.ptp(values, axis=1) > 0, values.std(1), np.nan)
        return (values - values.mean(1, keepdims=True)) / sd[:, None]

    rows = []
    for loading, other in itertools.product(
        _LOADINGS, [name for name in parameters if name not in _LOADINGS]
    ):
        draws = (standard(parameters[loading]) * standard(parameters[other])).mean(1)
        figures = summarise("corr", draws, prob) | {"p_positive": np.heaviside(draws, 0).mean()}
        rows.append({"loading": loading, "parameter": other} | {k: float(v) for k, v in figures.items()})
    return pd.DataFrame(rows)


def _accuracy(bank: ItemBank, p: Parameters, persons: dict[str, np.ndarray]) -> np.ndarray:
    """Expected accuracy at one draw, with and without the general factor, of shape (2, persons, items)."""
    ability, curves = persons["ability"], []
    for item, weight in enumerate(p["general_score_loading"] / p["discrimination"]):
        theta = np.concatenate([ability + weight * persons["general"], ability])
        curves.append(bank.expected_score(item, theta).reshape(2, -1))
    return np.stack(curves, axis=-1) / (bank.n_categories - 1)


def _cells(data: Responses, persons: np.ndarray, items: np.ndarray) -> dict[str, object]:
    return {"person": person_index(data)[persons], "item": pd.Categorical.from_codes(items, list(data.items))}


def _shifts(
    scoring: Scoring,
    bank: ItemBank,
    means: dict[str, np.ndarray],
    accuracy: np.ndarray,
    rng: np.random.Generator,
) -> pd.DataFrame:
    size = int(np.clip(200_000 // len(scoring.data.persons), 50, 200))
    kept, spreads = spaced(bank.n_draws, size), []
    draws = pick(scoring.draws, kept)
    for block in scoring.blocks(3 * len(kept)):
        integrator = Integrator(block.model, block.model.observed(block.data), merge=False)
        total, squares = np.zeros((2, 2, *block.data.scores.shape))
        for n, place in enumerate(kept):
            drawn = integrator(pick(draws, n), rng, _RESOLUTION).draws
            persons = {name: values[integrator.row_of_person] for name, values in drawn.items()}
            p = pick(draws, n)
            own = _accuracy(bank.at([place]), p, persons)
            shifts = np.stack([own[0] - own[1], np.outer(persons["general"], p["general_time_loading"])])
            total += shifts
            squares += shifts**2
        spreads.append(np.sqrt(np.maximum(squares - total**2 / len(kept), 0) / (len(kept) - 1)))
    accuracy_sd, time_sd = np.concatenate(spreads, axis=1).reshape(2, -1)
    person, item = np.indices(scoring.data.scores.shape).reshape(2, -1)
    log_time = means["general"][person] * scoring.parameters["general_time_loading"][item]
    return pd.DataFrame(
        _cells(scoring.data, person, item)
        | {
            "general": means["general"][person],
            "accuracy_shift": (accuracy[0] - accuracy[1]).ravel(),
            "accuracy_shift_sd": accuracy_sd,
            "log_time_shift": log_time,
            "log_time_shift_sd": time_sd,
            "time_ratio": np.exp(log_time),
        }
    )


def _accuracy_by_time(
    scoring: Scoring,
    kinds: pd.Series,
    means: dict[str, np.ndarray],
    residuals: np.ndarray,
    expected: np.ndarray,
    bins: int,
    prob: float,
) -> pd.DataFrame:
    data, h = scoring.data, scoring.parameters["general_time_loading"]
    time = (residuals + np.outer(means["general"], h)) / np.hypot(h, scoring.parameters["time_sd"])
    accuracy = data.scores / (data.n_categories - 1)
    width = ndtri(interval_ends(prob)[1])
    rows = []
    for kind in (*KINDS, "none"):
        person, item = np.nonzero((data.scores >= 0) & ~np.isnan(time) & (kinds == kind).to_numpy())
        parts = np.array_split(np.argsort(time[person, item], kind="stable"), bins)
        for number, part in enumerate((part for part in parts if part.size), 1):
            cells = person[part], item[part]
            mean = accuracy[cells].mean()
            error = np.linalg.norm(np.bincount(cells[0], accuracy[cells] - mean)) / len(part)
            rows.append(
                {
                    "kind": kind,
                    "bin": number,
                    "n": len(part),
                    "n_items": int((kinds == kind).sum()),
                    "residual_time": time[cells].mean(),
                    "accuracy": mean,
                    "accuracy_se": error,
                    "accuracy_lower": max(mean - width * error, 0),
                    "accuracy_upper": min(mean + width * error, 1),
                    "expected": expected[0][cells].mean(),
                    "expected_without_general": expected[1][cells].mean(),
                }
            )
    return pd.DataFrame(rows)


def _residual_tables(
    models: dict[str, Scoring], residuals: dict[str, np.ndarray], prob: float
) -> tuple[pd.DataFrame, pd.DataFrame]:
    data = models["bihm"].data
    assert data.times is not None
    timed = ~np.isnan(data.times)
    cells = _cells(data, *np.nonzero(timed)) | {"censored": (data.times >= data.time_limits)[timed]}
    summary = {"n": timed.sum(0)}
    for name, values in residuals.items():
        cells[name] = values[timed]
        summary[f"{name}_rms"] = np.sqrt(pd.DataFrame(values**2).mean().to_numpy())
        summary |= summarise(f"{name}_time_sd", models[name].draws["time_sd"], prob)
    return pd.DataFrame(cells), pd.DataFrame(summary, pd.Index(data.items, name="item"))
