"""Planning a sample size by simulation (Wang and Gelfand 2002): for a Bayes factor, or for precision."""

import math
import numbers
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
import pymc as pm
import xarray as xr

from ..data import check_choice, checked_keywords
from ..data.names import whole_number
from ..measurement.summaries import DEFAULT_PROB, interval_ends
from ..models.recipe import Arrays, recipe_of
from ..models.record import read_record
from ..priors import PriorTable, priors_from_dict
from .calibration import STUDY_SETTINGS
from .evidence import Hypothesis
from .factor_calibration import SimulatedFactor, pilot_draw, share_interval
from .fitted import posterior_draws, sampled_persons
from .methods_text import (
    describe_design,
    describe_prior,
    describe_priors,
    describe_result,
    describe_size,
    describe_software,
)
from .replication import Execution, Result, Study, count_failed, outcome
from .simulation import Simulator

Build = Callable[[Any, dict[str, Any]], pm.Model]
_MAX_PILOT_DRAWS = 1000


@dataclass(frozen=True, eq=False, repr=False)
class Plan:
    """The result of planning a sample size.

    Attributes
    ----------
    recommended_size
        The first size whose chance of success reaches `power`; None if no size tried is enough.
    size_range
        Its uncertainty: the first size whose interval reaches `power`, and the first whose whole interval
        does. Either is None if there is no such size.
    table
        For a Bayes factor, by `size` and `truth`: `p_for_h1`, `p_for_h0` and `p_undecided`. For
        precision, by `size`: `p_precise` and `median_width`. Each chance has an 89% interval, and
        `failed` counts the fits that count as no success whatever they gave.
    simulations
        Every simulated `log_bf10` or interval `width`, with its size and status.
    criterion, goal
        "bayes_factor" and the threshold, or "precision" and the width.
    methods
        A paragraph for a proposal: design, priors, criterion, result, seed and versions.
    """

    recommended_size: Any
    size_range: tuple[Any, Any]
    table: pd.DataFrame
    simulations: pd.DataFrame
    criterion: str
    goal: float
    power: float
    statement: str
    methods: str
    random_seed: int

    def __repr__(self) -> str:
        shown = self.table.loc[:, ~self.table.columns.str.endswith(("_lower", "_upper"))]
        return f"{self.statement}\n\n{shown.to_string(index=False, float_format='{:.3g}'.format)}"


class _SimulatedWidth:
    def __init__(
        self, model: pm.Model, generator: pm.Model, pilot: Arrays, parameter: str, prob: float
    ) -> None:
        check_choice(
            "parameter", parameter, [variable.name for variable in (*model.free_RVs, *model.deterministics)]
        )
        self._fitted, self._simulator = Hypothesis(model), Simulator(generator)
        self._pilot = pilot
        self._parameter = parameter
        self._ends = interval_ends(prob)
        self._fitted.compiled.given(self._fitted.observations(self._simulator(np.random.default_rng(0))))

    def __call__(self, rng: np.random.Generator) -> Result:
        run = self._fitted.fit(self._simulator(rng, pilot_draw(self._pilot, rng)), _PRECISE, rng)
        low, high = np.quantile(
            run.variables[self._parameter], self._ends, axis=(0, 1), method="median_unbiased"
        )
        return outcome(run.verdict.problems) | {"width": np.max(high - low)}


# The ends of an interval need more draws than a rank does.
_PRECISE = replace(STUDY_SETTINGS, draws=1000, min_ess=400, max_draws=4000)


@dataclass(frozen=True, eq=False)
class _Setup:
    """The two sets of priors, and the models that they give at each size."""

    build: Build
    sizes: list[Any]
    sampling: PriorTable
    fitting: PriorTable
    pilot: xr.DataTree | None

    @classmethod
    def of(
        cls, build: Build, sizes: Sequence[Any], sampling: Any, fitting: Any, pilot: Any, power: float
    ) -> "_Setup":
        if isinstance(sampling, xr.DataTree):
            sampling, pilot = {}, sampling
        if not callable(build) or isinstance(sizes, str | Mapping | numbers.Number) or not len(sizes):
            raise TypeError(
                "A plan takes a function build(size, priors) that returns a model, and a list of sizes."
            )
        if not sampling and pilot is None:
            raise ValueError(
                "Give sampling_priors=: the priors, or a pilot fit, from which the true values are drawn."
            )
        if not 0 < power < 1:
            raise ValueError(f"power must lie between 0 and 1, such as 0.8, not {power!r}.")
        ordered = [size.item() if isinstance(size, np.generic) else size for size in sizes]
        if all(isinstance(size, numbers.Real) for size in ordered):
            ordered.sort()
        if len(set(map(describe_size, ordered))) < len(ordered):
            raise ValueError(f"sizes= has a size twice: {ordered}.")
        return cls(build, ordered, priors_from_dict(sampling or {}), priors_from_dict(fitting or {}), pilot)

    def fitted(self, size: Any, null: PriorTable | None = None) -> pm.Model:
        return self.build(size, self.fitting | (null or {}))

    def generating(self, size: Any, null: PriorTable | None = None) -> tuple[pm.Model, Arrays]:
        """The model that simulates, and the pilot's draws of those of its variables that carry over."""
        model = self.build(size, self.fitting | self.sampling | (null or {}))
        if self.pilot is None:
            return model, {}
        example = Simulator(model)(np.random.default_rng(0)).truth
        posterior = self.pilot["posterior"]
        # New persons are drawn, and so are new items unless the test has the pilot's length.
        own = {
            *sampled_persons(model),
            *(name.removesuffix(end) + end for name in self.sampling for end in ("", "_raw", "_partial")),
        }
        names = [
            rv.name
            for rv in model.free_RVs
            if rv.name in posterior
            and rv.name not in own
            and posterior[rv.name].shape[2:] == example[rv.name].shape
        ]
        if not names and null is None:
            raise ValueError(
                "The pilot fit has no variable of the planned model. Fit the same model to the pilot data."
            )
        units = {
            getattr(record.data, "time_unit", None)
            for record in (recipe_of(model).record, read_record(self.pilot))
        }
        if len(units - {None}) > 1:
            raise ValueError(f"The pilot and the plan have different time units: {sorted(map(str, units))}.")
        return model, posterior_draws(posterior, names, _MAX_PILOT_DRAWS)


def _shares(size: Any, successes: Mapping[str, np.ndarray], results: list[Result]) -> dict[str, Any]:
    row: dict[str, Any] = {}
    for name, hits in successes.items():
        low, high = share_interval(hits.sum(), len(hits))
        row |= {name: hits.mean(), f"{name}_lower": low, f"{name}_upper": high}
    return {"size": size, **row, "simulations": len(results), "failed": count_failed(results)}


def _simulations(results: list[Result], columns: list[str], **labels: Any) -> pd.DataFrame:
    table = pd.DataFrame(results, columns=[*columns, "status", "problem"])
    return pd.DataFrame({name: [value] * len(table) for name, value in labels.items()}).join(table)


def _plan(
    setup: _Setup,
    table: pd.DataFrame,
    chances: pd.DataFrame,
    simulations: list[pd.DataFrame],
    texts: tuple[str, str],
    **fields: Any,
) -> Plan:
    """`chances` has the chance of success at each size, and the ends of its interval."""
    reached = [np.flatnonzero(chances[column] >= fields["power"]) for column in chances]
    size, assured, hoped = (setup.sizes[places[0]] if places.size else None for places in reached)
    place = reached[0][0] if reached[0].size else int(chances.iloc[:, 0].to_numpy().argmax())
    statement = describe_result(
        setup.sizes, place, tuple(chances.iloc[place]), (hoped, assured), texts[1], fields["power"]
    )
    fitted = setup.fitted(setup.sizes[place])
    (generator, pilot) = setup.generating(setup.sizes[place])
    sentences = [
        describe_design(fitted, setup.sizes, place),
        describe_priors(generator, setup.fitting | setup.sampling, list(pilot), fitted, setup.fitting),
        texts[0],
        statement,
        f"Of {int(table['simulations'].sum())} fits, {int(table['failed'].sum())} failed and were counted as "
        "no success.",
        describe_software(fields["random_seed"]),
    ]
    frame = pd.concat(simulations, ignore_index=True)
    return Plan(
        size, (hoped, assured), table, frame, statement=statement, methods=" ".join(sentences), **fields
    )


@checked_keywords
def plan_sample_size(
    build: Build,
    sizes: Sequence[Any],
    *,
    null: Mapping[str, Any],
    sampling_priors: Mapping[str, Any] | xr.DataTree | None = None,
    fitting_priors: Mapping[str, Any] | None = None,
    pilot: xr.DataTree | None = None,
    threshold: float = 10,
    power: float = 0.8,
    n_simulations: int = 200,
    random_seed: int | np.random.Generator | None = None,
    cores: int | None = None,
    executor: Any = None,
    checkpoint: str | os.PathLike[str] | None = None,
    progress: bool | None = None,
) -> Plan:
    """Find the sample size at which a Bayes factor will probably be decisive.

    At each size, and under each hypothesis, it draws true values from the sampling priors, simulates data,
    and computes the factor under the fitting priors.

    Parameters
    ----------
    build
        ``build(size, priors)`` returns the model of a design of that size, with those priors.
    sizes
        Numbers; or anything else that `build` takes, such as (subjects, items), from the cheapest up.
    null
        What the null hypothesis fixes, such as ``{"x": 0}``.
    sampling_priors
        What you expect to be true: informative priors or numbers by name, or a pilot fit. A name that is
        left out takes its fitting prior.
    fitting_priors
        The priors of the planned analysis. A name that is left out takes its default.
    pilot
        A fit whose posterior gives the true values that `sampling_priors` leaves out.
    threshold
        A factor of at least this is evidence for H1, and one of at most its inverse is evidence for H0.
    power
        The chance of evidence for H1, if H1 is true, that a size must reach.
    n_simulations
        At each size, under each hypothesis.
    random_seed, cores, executor, checkpoint, progress
        As in `calibrate`.

    Examples
    --------
    >>> import bayes_rt as brt
    >>> def build(size, priors):
    ...     design = brt.latin_square(subjects=size, items=16, conditions={"x": [-0.5, 0.5]})
    ...     return brt.mixed_model("rt ~ x + (x|subj) + (x|item)", design, time_unit="ms", priors=priors)
    >>> expected = {"Intercept": 6, "x": 0.05, "sigma": 0.4, "sd": [0.3, 0.05, 0.1, 0.03]}
    >>> brt.plan_sample_size(build, [80, 160], null={"x": 0}, sampling_priors=expected)  # doctest: +SKIP
    """
    setup = _Setup.of(build, sizes, sampling_priors, fitting_priors, pilot, power)
    count = whole_number("n_simulations", n_simulations)
    if not threshold > 1 or not isinstance(null, Mapping) or not null:
        raise ValueError('A plan needs a threshold above 1, such as 10, and a null such as {"x": 0}.')
    fixed, studies, cells = priors_from_dict(null), [], []
    for size in setup.sizes:
        models = {"alternative": setup.fitted(size), "null": setup.fitted(size, fixed)}
        for truth in ("H1", "H0"):
            generator, draws = setup.generating(size, fixed if truth == "H0" else None)
            inputs = models | {"generators": [generator], "pilot": draws}
            studies.append(Study(f"{describe_size(size)} {truth}", SimulatedFactor, inputs, count))
            cells.append((size, truth))
    results, seed = Execution(random_seed, cores, executor, checkpoint, progress).run(studies, "Planning")
    rows, simulations = [], []
    for (size, truth), own in zip(cells, results, strict=True):
        simulations.append(_simulations(own, ["log_bf10", "mcse"], size=size, truth=truth))
        logs = simulations[-1]["log_bf10"].where(simulations[-1]["status"] == "ok", 0).to_numpy()
        for_h1 = logs >= math.log(threshold)
        for_h0 = logs <= -math.log(threshold)
        shares = _shares(
            size, {"p_for_h1": for_h1, "p_for_h0": for_h0, "p_undecided": ~(for_h1 | for_h0)}, own
        )
        rows.append({"size": size, "truth": truth} | shares)
    table = pd.DataFrame(rows)
    stated = " and ".join(f"{name} {describe_prior(value)}" for name, value in fixed.items())
    criterion = (
        f"At each size we simulated {count} data sets under the alternative and {count} under the null "
        f"hypothesis ({stated}), and computed the Bayes factor of each. A factor of at least {threshold:g} "
        f"counted as evidence for the alternative, and one of at most 1/{threshold:g} as evidence for the "
        "null."
    )
    chances = table.loc[table["truth"] == "H1", ["p_for_h1", "p_for_h1_lower", "p_for_h1_upper"]]
    texts = criterion, f"a Bayes factor of at least {threshold:g} if the effect exists"
    return _plan(
        setup,
        table,
        chances,
        simulations,
        texts,
        criterion="bayes_factor",
        goal=threshold,
        power=power,
        random_seed=seed,
    )


@checked_keywords
def plan_precision(
    build: Build,
    sizes: Sequence[Any],
    *,
    parameter: str,
    width: float,
    prob: float = DEFAULT_PROB,
    sampling_priors: Mapping[str, Any] | xr.DataTree | None = None,
    fitting_priors: Mapping[str, Any] | None = None,
    pilot: xr.DataTree | None = None,
    power: float = 0.8,
    n_simulations: int = 200,
    random_seed: int | np.random.Generator | None = None,
    cores: int | None = None,
    executor: Any = None,
    checkpoint: str | os.PathLike[str] | None = None,
    progress: bool | None = None,
) -> Plan:
    """Find the sample size at which a parameter's interval will probably be narrow enough.

    Parameters
    ----------
    parameter
        A variable of the model. Of a vector, the widest interval counts.
    width, prob
        The largest acceptable width of the equal-tailed interval, and that interval's probability.
    power
        The chance of so narrow an interval that a size must reach.
    build, sizes, sampling_priors, fitting_priors, pilot, n_simulations
        As in `plan_sample_size`, like the remaining arguments.

    Examples
    --------
    >>> plan_precision(build, [80], parameter="x", width=0.05, sampling_priors=expected)  # doctest: +SKIP
    """
    setup = _Setup.of(build, sizes, sampling_priors, fitting_priors, pilot, power)
    count = whole_number("n_simulations", n_simulations)
    if not width > 0:
        raise ValueError(f"width must be positive, not {width!r}.")
    studies = []
    for size in setup.sizes:
        generator, draws = setup.generating(size)
        inputs = {
            "model": setup.fitted(size),
            "generator": generator,
            "pilot": draws,
            "parameter": parameter,
            "prob": prob,
        }
        studies.append(Study(describe_size(size), _SimulatedWidth, inputs, count))
    results, seed = Execution(random_seed, cores, executor, checkpoint, progress).run(studies, "Planning")
    simulations = [
        _simulations(own, ["width"], size=size) for size, own in zip(setup.sizes, results, strict=True)
    ]
    rows = [
        _shares(size, {"p_precise": ((frame["width"] <= width) & (frame["status"] == "ok")).to_numpy()}, own)
        | {"median_width": frame["width"].median()}
        for size, frame, own in zip(setup.sizes, simulations, results, strict=True)
    ]
    table = pd.DataFrame(rows)
    texts = (
        f"At each size we simulated {count} data sets and took the width of the {prob:.0%} equal-tailed "
        f"posterior interval of {parameter}.",
        f"an interval of {parameter} no wider than {width:g}",
    )
    chances = table[["p_precise", "p_precise_lower", "p_precise_upper"]]
    return _plan(
        setup,
        table,
        chances,
        simulations,
        texts,
        criterion="precision",
        goal=width,
        power=power,
        random_seed=seed,
    )
