"""What every sample-size plan shares: its two sets of priors, its tables and its recommendation."""

import numbers
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import pymc as pm
import xarray as xr

from ...data.names import check_share
from ...models.recipe import Arrays, recipe_of
from ...models.record import read_record
from ...parts.variables import stated_name
from ...priors import PriorTable, priors_from_dict
from ..fitted import posterior_draws, sampled_persons
from ..simulation import Simulator
from ..studies.replication import Result
from ..studies.settings import count_failed, share_interval
from .methods_text import describe_design, describe_priors, describe_result, describe_size, describe_software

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


@dataclass(frozen=True, eq=False)
class Setup:
    """The two sets of priors, and the models that they give at each size."""

    build: Build
    sizes: list[Any]
    sampling: PriorTable
    fitting: PriorTable
    pilot: xr.DataTree | None

    @classmethod
    def of(
        cls, build: Build, sizes: Sequence[Any], sampling: Any, fitting: Any, pilot: Any, power: float
    ) -> "Setup":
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
        check_share("power", power, 0.8)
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
        own = {*sampled_persons(model), *self.sampling}
        names = [
            rv.name
            for rv in model.free_RVs
            if rv.name in posterior
            and stated_name(rv.name) not in own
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


def chances_row(size: Any, successes: Mapping[str, np.ndarray], results: list[Result]) -> dict[str, Any]:
    row: dict[str, Any] = {}
    for name, hits in successes.items():
        low, high = share_interval(hits.sum(), len(hits))
        row |= {name: hits.mean(), f"{name}_lower": low, f"{name}_upper": high}
    return {"size": size, **row, "simulations": len(results), "failed": count_failed(results)}


def simulations_table(results: list[Result], columns: list[str], **labels: Any) -> pd.DataFrame:
    table = pd.DataFrame(results, columns=[*columns, "status", "problem"])
    return pd.DataFrame({name: [value] * len(table) for name, value in labels.items()}).join(table)


def make_plan(
    setup: Setup,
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
