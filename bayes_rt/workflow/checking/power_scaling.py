"""How far a posterior depends on its priors, by power-scaling."""

import itertools
import logging
import math
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import lazy_loader
import numpy as np
import pandas as pd
import pymc as pm
import pytensor
import pytensor.tensor as pt
import scipy
import xarray as xr
from pymc.logprob.basic import conditional_logp
from pytensor.graph.replace import vectorize_graph
from pytensor.graph.traversal import ancestors, toposort
from pytensor.scalar import Mul
from pytensor.tensor.math import Dot
from pytensor.tensor.random.basic import NormalRV

from ...backend.numpy_program import Program
from ...data import check_choice, checked_keywords
from ...data.names import counted, listing
from ...models.recipe import Arrays, recipe_of
from ...models.record import pick, spaced
from ..fitted import caveats, element_names, model_of, posterior_draws, sampled_persons

# It takes half a second to load, and a report needs only the class below.
arviz_stats = lazy_loader.load("arviz_stats")

_MOST_DRAWS, _BATCH = 4000, 100
_DIAGNOSES = {
    "prior and data both matter": "If they disagree, widen or move the prior.",
    "prior decides": "The data say little here, so report the prior with the result.",
}


@dataclass(frozen=True, eq=False, repr=False)
class PriorSensitivity:
    """How each parameter's posterior responds to a change in the weight of the priors or of the data.

    Attributes
    ----------
    table
        A row for each parameter: its `prior` and `likelihood` sensitivity; the `shift` of its mean, in
        posterior SDs and to first order, if the priors' weight were doubled; its `diagnosis` (empty if the
        priors hardly matter); and the one prior that it is `most_sensitive_to`.
    findings
        The diagnoses in words.
    scaled
        The variables whose priors were scaled.
    noise
        The typical prior sensitivity that Monte Carlo error alone produces.
    """

    table: pd.DataFrame
    findings: tuple[str, ...]
    notes: tuple[str, ...]
    scaled: tuple[str, ...]
    threshold: float
    noise: float

    @property
    def passed(self) -> bool:
        """Whether there is no finding."""
        return not self.findings

    def __repr__(self) -> str:
        head = (
            f"Prior sensitivity: {(self.table['diagnosis'] != '').sum()} of "
            f"{counted(len(self.table), 'parameter')} depend on the priors "
            f"(threshold {self.threshold:g}, Monte Carlo noise {self.noise:.2g})"
        )
        largest = self.table.nlargest(5, "prior").rename_axis(None).to_string(float_format="{:.3f}".format)
        return "\n".join([head, *(f"- {line}" for line in (*self.findings, *self.notes)), largest])


def _scaled_offsets(model: pm.Model) -> set[str]:
    """Standard normal vectors that another parameter multiplies: a hierarchy in its non-centred form."""
    free, offsets = set(model.free_RVs), set()
    for node in toposort([*model.observed_RVs, *model.potentials]):
        if isinstance(getattr(node.op, "scalar_op", None), Mul) or isinstance(
            getattr(node.op, "core_op", node.op), Dot
        ):
            factors = [free.intersection(ancestors([factor], blockers=free)) for factor in node.inputs]
            for sources, others in itertools.permutations(factors, 2):
                # What multiplies is a spread if it is no normal vector itself, as a slope or an ability is.
                if (
                    len(sources) == 1
                    and others
                    and not any(rv.ndim and isinstance(rv.owner.op, NormalRV) for rv in others)
                ):
                    offsets |= {rv.name for rv in sources if rv.ndim and _is_standard_normal(rv)}
    return offsets


def _is_standard_normal(rv: pt.TensorVariable) -> bool:
    if not isinstance(rv.owner.op, NormalRV):
        return False
    mean, sd = (
        pt.get_underlying_scalar_constant_value(part, raise_not_constant=False)
        for part in rv.owner.op.dist_params(rv.owner)
    )
    return bool(mean == 0 and sd == 1)


def _top_level(model: pm.Model) -> list[str]:
    """The variables whose priors are stated outright, and not through other variables."""
    recipe = recipe_of(model)
    free = set(model.free_RVs)
    persons = sampled_persons(model) | (set() if recipe.builder else _scaled_offsets(model))
    return [
        rv.name
        for rv in model.free_RVs
        if rv.name not in persons
        and (rv.name in recipe.record.priors or free.isdisjoint(ancestors(rv.owner.inputs)))
    ]


def _log_densities(model: pm.Model, draws: Arrays, scaled: Sequence[str]) -> np.ndarray:
    """Rows: the log prior of each scaled variable at every draw, and then the log likelihood."""
    values = {rv: rv.type() for rv in model.free_RVs}
    observed = {rv: model.rvs_to_values[rv] for rv in model.observed_RVs}
    terms = conditional_logp(values | observed)
    potentials = pytensor.graph_replace(model.potentials, values, strict=False) if model.potentials else []
    likelihood = sum(term.sum() for term in [*(terms[value] for value in observed.values()), *potentials])
    batched = {rv: pt.tensor(dtype=rv.dtype, shape=(None, *rv.type.shape)) for rv in model.free_RVs}
    outputs = [*(terms[values[model[name]]].sum() for name in scaled), pt.as_tensor(likelihood)]
    program = Program(
        vectorize_graph(outputs, {values[rv]: batch_input for rv, batch_input in batched.items()})
    )
    parts = []
    for start in range(0, len(next(iter(draws.values()))), _BATCH):
        batch = pick(draws, slice(start, start + _BATCH))
        parts.append(
            np.broadcast_arrays(
                *program({batch_input: batch[rv.name] for rv, batch_input in batched.items()})
            )
        )
    return np.hstack(parts)


def _scaled(
    function: Any, parameters: np.ndarray, log_prior: np.ndarray, log_likelihood: np.ndarray, **options: Any
) -> Any:
    """Call one of ArviZ's power-scaling functions on draws by parameters."""
    groups = {"posterior": parameters, "log_prior": log_prior, "log_likelihood": log_likelihood}
    tree = {
        name: xr.Dataset(
            {"value": (("chain", "draw", f"{name}_element"), values.reshape(1, len(values), -1))}
        )
        for name, values in groups.items()
    }
    # ArviZ logs advice that the findings replace, and uses an attribute that xarray has deprecated.
    logger = logging.getLogger(function.__module__)
    quiet = logging.Filter("nothing")
    logger.addFilter(quiet)
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "DataTree.ds is deprecated", FutureWarning)
            return function(xr.DataTree.from_dict(tree), **options)
    finally:
        logger.removeFilter(quiet)


def _findings(table: pd.DataFrame, variables: list[str]) -> tuple[str, ...]:
    flagged = table.assign(variable=variables).query("diagnosis != ''").sort_values("prior", ascending=False)
    return tuple(
        f"{listing(rows.index, 3)}: {diagnosis}, chiefly the prior of {rows['most_sensitive_to'].iloc[0]} "
        f"(sensitivity up to {rows['prior'].iloc[0]:.2f}; doubling the priors' weight moves a mean by up to "
        f"{rows['shift'].abs().max():.2f} SDs). {_DIAGNOSES[diagnosis]}"
        for (_, diagnosis), rows in flagged.groupby(["variable", "diagnosis"], sort=False)
    )


@checked_keywords
def prior_sensitivity(
    fit: xr.DataTree,
    *,
    model: pm.Model | None = None,
    priors: Sequence[str] | None = None,
    threshold: float = 0.05,
) -> PriorSensitivity:
    """Say which parameters depend on the priors, without refitting (Kallioinen and others 2024).

    The draws are reweighted as if the priors, or the likelihood, were raised to a power near 1. A
    sensitivity is the cumulative Jensen-Shannon distance that a parameter's posterior moves, for each
    doubling of the power. A parameter is flagged if its prior sensitivity passes `threshold` and is three
    times the Monte Carlo noise.

    Parameters
    ----------
    fit
        From `sample` or `load`.
    model
        Needed only for the fit of your own PyMC model.
    priors
        The variables whose priors to scale. By default these are the top-level ones: the distributions of
        items and persons around their means belong to the model, centred or not, and stay as they are.
    threshold
        The sensitivity from which a change matters.

    Examples
    --------
    >>> import bayes_rt as brt
    >>> most_sensitive = brt.prior_sensitivity(hm_fit).table.nlargest(5, "prior")
    """
    model = model_of(fit, model)
    if not 0 < threshold < math.inf:
        raise ValueError(f"threshold must be a positive number, such as 0.05, not {threshold!r}.")
    free = [rv.name for rv in model.free_RVs]
    posterior = fit["posterior"].to_dataset()
    scaled = _top_level(model) if priors is None else [priors] if isinstance(priors, str) else list(priors)
    for name in scaled:
        check_choice("variable in priors=", name, free)
    draws = posterior_draws(posterior, map(str, posterior.data_vars), _MOST_DRAWS)
    *log_priors, log_likelihood = _log_densities(model, draws, scaled)
    # A power leaves a flat prior as it is.
    moving = {name: logs for name, logs in zip(scaled, log_priors, strict=True) if np.ptp(logs) > 1e-9}
    if not moving or not np.ptp(log_likelihood):
        raise ValueError(
            "There is nothing to scale: the priors, or the likelihood, are the same at all draws."
        )

    persons = sampled_persons(model)
    shown = [name for name in draws if name not in persons]
    parameters = np.hstack([draws[name].reshape(len(log_likelihood), -1) for name in shown]).astype(float)
    labels = np.array([(name, label) for name in shown for label in element_names(posterior[name])])
    varies = np.isfinite(parameters).all(0) & (parameters != parameters[0]).any(0)
    parameters = parameters[:, varies]
    labels = labels[varies]
    log_prior = np.sum(list(moving.values()), axis=0)

    def sensitivity(columns: np.ndarray, log_density: np.ndarray) -> np.ndarray:
        return _scaled(arviz_stats.psense, columns, log_density, log_likelihood)["value"].values

    table = _scaled(arviz_stats.psense_summary, parameters, log_prior, log_likelihood, round_to=6)
    table = table[["prior", "likelihood"]].astype(float).set_axis(pd.Index(labels[:, 1], name="parameter"))
    # A mean's derivative by the log of the power is its covariance with the log prior.
    table["shift"] = math.log(2) * log_prior @ scipy.stats.zscore(parameters) / len(parameters)
    # Weights that belong to other draws move a posterior by Monte Carlo error alone.
    some = parameters[:, spaced(len(labels), 20)]
    noise = float(np.mean([sensitivity(some, np.roll(log_prior, n * len(some) // 4)) for n in (1, 2, 3)]))
    flagged = (table["prior"] >= max(threshold, 3 * noise)).to_numpy()
    both, alone = _DIAGNOSES
    table["diagnosis"] = np.where(flagged, np.where(table["likelihood"] >= threshold, both, alone), "")
    table["most_sensitive_to"] = ""
    if flagged.any():
        each = [sensitivity(parameters[:, flagged], logs) for logs in moving.values()]
        table.loc[flagged, "most_sensitive_to"] = np.array(list(moving))[np.argmax(each, axis=0)]
    findings = _findings(table, labels[:, 0].tolist())
    return PriorSensitivity(table, findings, caveats(fit), tuple(moving), threshold, noise)
