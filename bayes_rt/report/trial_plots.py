"""The mixture's two states, and the effects of any model."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.figure import Figure

from ..data import Trials, check_choice
from ..data.columns import as_list
from ..measurement.population import population_draws
from ..measurement.summaries import DEFAULT_PROB, summarise
from ..measurement.trials.conditions import Quantity
from ..measurement.trials.tables import mixture_record
from ..models.recipe import Arrays
from ..models.record import likelihood_draws, pick, spaced
from ..models.trial_family import TrialFamily, trial_family
from ..parts.trials.families import BERNOULLI
from ..workflow.fitted import grouping_factors
from . import style

MAX_PARAMETERS = 60
_MOST_CONDITIONS, _DRAWS, _MOST_TRIALS = 24, 100, 1000


def _conditions(data: Trials, by: str | Sequence[str] | None) -> dict[str, np.ndarray]:
    """The trials of each combination of some columns. A number with many values is cut in thirds."""
    factors, columns, cells = grouping_factors(data), {}, 1
    for name in [name for name in data.frame if name not in factors] if by is None else as_list(by):
        check_choice("column", name, data.frame.columns)
        column = data.frame[name].reset_index(drop=True)
        if name not in factors and column.dtype.kind in "iuf" and column.nunique() > 6:
            column = pd.qcut(column, 3, duplicates="drop")
        if by is not None or cells * column.nunique() <= _MOST_CONDITIONS // 2:
            columns[name], cells = column, cells * column.nunique()
    if not columns:
        return {"All trials": np.arange(len(data.outcome))}
    groups = pd.DataFrame(columns).groupby(list(columns), observed=True)
    style.check_size(groups.ngroups, _MOST_CONDITIONS, "conditions", "by")
    return {
        ", ".join(
            f"{name} = {value}" for name, value in zip(columns, key, strict=True)
        ): rows.index.to_numpy()
        for key, rows in groups
    }


def _components(data: Trials, family: TrialFamily, draws: Arrays, edges: np.ndarray) -> np.ndarray:
    """Expected numbers of trials, of shape (draws, state, wrong or right, bin of log time)."""
    total = len(data.outcome)
    weights = np.bincount(
        rows := data.frame.groupby(list(data.frame) or np.zeros(total), observed=True).ngroup()
    )
    first = np.unique(rows, return_index=True)[1]
    if len(first) > _MOST_TRIALS:
        # A random part stands for them all, since even spacing could fall in step with the design.
        first = np.random.default_rng(0).choice(total, _MOST_TRIALS, replace=False)
        weights = np.full(_MOST_TRIALS, total / _MOST_TRIALS)
    part, expected = data.take(first), []
    for draw in range(len(draws["coefficients"])):
        for state in family.states(part, pick(draws, draw)):
            below = state.family.cdf(np.exp(edges)[:, None], state.parameters)
            right = BERNOULLI.mean(state.accuracy)
            counts = np.diff(below @ (weights * np.exp(state.log_share) * [1 - right, right]).T, axis=0).T
            if data.outcome.max() >= data.time_limit:  # time-outs stand in the last bin, as wrong
                counts[0, -1] += (1 - below[-1]) @ (weights * np.exp(state.log_share))
            expected.append(counts)
    return np.reshape(expected, (-1, 2, 2, len(edges) - 1))


@style.plot
def plot_mixture(
    fit: xr.DataTree, *, by: str | Sequence[str] | None = None, prob: float = DEFAULT_PROB
) -> Figure:
    """The observed times of each condition and accuracy, with the engaged and the guessing component.

    The curves are the numbers of trials that the model expects in each bar, so their sum should follow the
    bars. They use the fitted persons and 100 draws. Each panel has its own vertical scale.

    Parameters
    ----------
    fit
        A fit of `guessing_mixture`.
    by : column or list, optional
        Columns of the model, whose combinations (at most 24) are the rows. By default its predictors, as far
        as they make at most 12. ``[]`` pools all trials.
    prob : float
        The probability of the bands.

    Examples
    --------
    >>> figure = plot_mixture(mixture_fit, by="subj")
    """
    record = mixture_record(fit)
    data = record.data
    draws = likelihood_draws(fit, _DRAWS)
    conditions = _conditions(record.data, by)
    log_times = np.log(data.outcome)
    edges = np.histogram_bin_edges(log_times, int(np.clip((len(log_times) / len(conditions)) ** 0.5, 25, 60)))
    middles = np.exp((edges[1:] + edges[:-1]) / 2)
    answers = {"": [0, 1]} if data.correct is None else {": correct": [1], ": wrong": [0]}
    figure = style.canvas(1.6 * len(conditions) + 1.1)
    axes = figure.subplots(len(conditions), len(answers), sharex=True, squeeze=False)
    for row, (condition, trials) in zip(axes, conditions.items(), strict=True):
        expected = _components(data.take(trials), trial_family(record), draws, edges)
        for ax, (answer, codes) in zip(row, answers.items(), strict=True):
            shown = trials if data.correct is None else trials[np.isin(data.correct[trials], codes)]
            counts = np.histogram(log_times[shown], edges)[0]
            states = expected[:, :, codes].sum(2)
            ax.stairs(counts, np.exp(edges), fill=True, color=style.PALE, label="observed")
            for n, (name, colour) in enumerate((("engaged", style.BLUE), ("guessing", style.ORANGE))):
                style.band(ax, middles, summarise("n", states[:, n], prob), "n", colour, label=name)
            ax.plot(middles, states.sum(1).mean(0), "--", color=style.INK, linewidth=0.8, label="both")
            ax.set_title(f"{style.label(condition, 44)}{answer} ({len(shown):,})")
        row[0].set_ylabel("Trials")
    for ax in axes[-1]:
        style.log_axis(ax.xaxis)
        ax.set_xlabel(f"{style.label(data.outcome_name)} ({data.time_unit})")
    style.legend(figure, axes[0])
    return figure


def _caterpillars(tables: dict[str, pd.DataFrame], name: str, x: str) -> Figure:
    """For each table, its levels in the order of their estimates."""
    columns = min(len(tables), 2)
    figure = style.canvas(2.6 * -(-len(tables) // columns))
    for place, (title, table) in enumerate(tables.items(), 1):
        ax = figure.add_subplot(-(-len(tables) // columns), columns, place)
        ranked = table.sort_values(name).iloc[spaced(len(table), style.MAX_POINTS // 2)]
        style.whiskers(
            ax, [np.arange(len(ranked))], style.ends(ranked, name), markersize=3 if len(ranked) < 100 else 1
        )
        style.rule(ax, y=0)
        ax.set(title=style.label(title, 50), ylabel=x, xticks=[])
        if len(ranked) <= 80 // columns:
            ax.set_xticks(
                range(len(ranked)), [style.label(level, 12) for level in ranked.index], rotation=90, size=6.5
            )
        else:
            ax.set_xlabel(f"{len(table):,} levels, in order")
    return figure


def _cells(table: pd.DataFrame) -> Figure:
    """The column with the most values runs along the axis, and the others make the panels."""
    names = list(table.columns[: list(table).index("mean")])
    if not names:
        raise ValueError("This table has one cell and nothing to order. Make it with by= or within=.")
    along, about = str(table[names].nunique().idxmax()), table.attrs
    titles = [
        ", ".join(f"{name}: {row[name]}" for name in names if name != along)
        for row in table.to_dict("records")
    ]
    rows = table.rename(columns={"lower": "mean_lower", "upper": "mean_upper"}).set_index(along)
    panels = {str(title) or along: part for title, part in rows.groupby(np.array(titles), sort=False)}
    style.check_size(len(panels), MAX_PARAMETERS, "panels", "by")
    return _caterpillars(
        panels, "mean", style.label(Quantity(about["outcome"], about["statistic"], about["unit"]).label, 44)
    )


@style.plot
def plot_effects(
    source: xr.DataTree | pd.DataFrame,
    *,
    parameters: str | Sequence[str] | None = None,
    prob: float = DEFAULT_PROB,
) -> Figure:
    """The posterior of each coefficient and population parameter, or the effects of persons and items.

    Parameters
    ----------
    source : fit, or the result of `group_effects`, `guessing_rates`, `contrast` or `condition_means`
        A fit of any model gives a panel for each row of `population_table`, with the mean and interval under
        the draws. A table gives its levels in order, with their intervals.
    parameters : list, optional
        For a fit, names such as ``"x"``, ``"sd"`` or ``"sd[subj: x]"``; at most 60 panels.
    prob : float
        The probability of a fit's intervals.

    Examples
    --------
    >>> figure = plot_effects(mixed_fit, parameters=["x", "effect_in_ms"])
    >>> figure = plot_effects(brt.group_effects(mixed_fit))
    """
    if isinstance(source, pd.DataFrame):
        if parameters is not None:
            raise ValueError("parameters= is for a fit. Select the table's rows instead.")
        if "guessing_rate" in source:
            title = ", ".join(str(name) for name in source.index.names if name is not None)
            return _caterpillars({title: source}, "guessing_rate", "Guessing rate")
        if "statistic" in source.attrs and "mean" in source:
            return _cells(source)
        style.check_table(source, ["factor", "term", "level", "effect"], "group_effects or guessing_rates")
        terms = source.set_index("level").groupby(["factor", "term"], sort=False)
        return _caterpillars({f"{factor}: {term}": own for (factor, term), own in terms}, "effect", "Effect")
    draws = dict(population_draws(source))
    if parameters is not None:
        for name in as_list(parameters):
            check_choice("parameter", name, {*draws, *(key.partition("[")[0] for key in draws)})
        draws = {
            key: values
            for name in as_list(parameters)
            for key, values in draws.items()
            if name in (key, key.partition("[")[0])
        }
    style.check_size(len(draws), MAX_PARAMETERS, "parameters", "parameters")
    figure, axes = style.panels(
        list(draws), f"Posterior draws, with the mean and {prob:.0%} interval", "", 3, 0.8
    )
    for ax, values in zip(axes, draws.values(), strict=True):
        ax.set_yticks([])
        ax.spines["left"].set_visible(False)
        if not (finite := values[np.isfinite(values)]).size:
            continue
        low, high = np.quantile(finite, [0.001, 0.999])
        counts, edges = np.histogram(
            finite, 30, (low, high) if not np.isclose(low, high, 1e-9, 0) else (low - 1, high + 1)
        )
        ax.stairs(counts / counts.max(), edges, fill=True, color=style.SKY, alpha=0.5)
        style.whiskers(ax, style.ends(summarise("x", finite, prob), "x"), [-0.08], style.INK, 1)
        if edges[0] < 0 < edges[-1]:
            style.rule(ax, x=0)
    return figure
