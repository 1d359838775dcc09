"""Priors as data, and the merging of a user's priors into a model's defaults."""

import functools
import inspect
import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
from pytensor.compile.mode import Mode

from .backend.aliases import Graph
from .backend.distributions import SymmetricBeta
from .backend.numpy_program import Program
from .data.names import check_choice, unknown_name

Numbers = float | tuple[float, ...]

# Runs a graph with NumPy as it stands. For one pass over arrays this is far quicker than compiling.
PLAIN_NUMPY = Mode(linker="py", optimizer=None)

_INFINITY = math.inf
_FAMILIES = {
    **dict.fromkeys(
        ("Normal", "TruncatedNormal", "StudentT", "Cauchy", "Laplace", "Logistic", "SkewNormal", "Gumbel"),
        (-_INFINITY, _INFINITY),
    ),
    **dict.fromkeys(
        (
            *("HalfNormal", "HalfStudentT", "HalfCauchy", "LogNormal"),
            *("Exponential", "Gamma", "InverseGamma", "Weibull"),
        ),
        (0.0, _INFINITY),
    ),
    **dict.fromkeys(("Beta", "Kumaraswamy", "LogitNormal"), (0.0, 1.0)),
    "Uniform": (-_INFINITY, _INFINITY),
    "LKJ": (-1.0, 1.0),
}
_BOUNDS = ("lower", "upper")


@dataclass(frozen=True, init=False, repr=False)
class Prior:
    """A proper prior: the name of a PyMC distribution and its parameters.

    It is checked when made and compared by value. A parameter may be a list, with one value for each
    element of the variable. `lower=` and `upper=` truncate any family, and the density is renormalised.
    `Prior("LKJ", eta=...)` is for correlations; eta = 1 is uniform and larger values favour 0.

    Examples
    --------
    >>> Prior("LogNormal", mu=0, sigma=0.5)
    Prior("LogNormal", mu=0, sigma=0.5)
    >>> Prior("Normal", mu=0, sigma=0.1, lower=0).support
    (0.0, inf)
    """

    distribution: str
    _parameters: tuple[tuple[str, Numbers], ...]

    def __init__(self, distribution: str, **parameters: Any) -> None:
        if distribution in ("Flat", "HalfFlat"):
            raise ValueError(f"{distribution} is improper. Use a proper prior, such as a wide Normal.")
        check_choice("distribution", distribution, _FAMILIES)
        valid = _parameter_names(distribution)
        for name in parameters:
            check_choice(f"parameter of {distribution}", name, valid)
        stated = {
            name: _numbers(parameters[name], f"{name} of {distribution}")
            for name in valid
            if name in parameters and not _is_no_bound(name, parameters[name], distribution)
        }
        object.__setattr__(self, "distribution", distribution)
        object.__setattr__(self, "_parameters", tuple(stated.items()))
        _check(self)

    @property
    def parameters(self) -> dict[str, Numbers]:
        return dict(self._parameters)

    @property
    def support(self) -> tuple[float, float]:
        """The lowest and the highest value that any element can take."""
        lower, upper = _FAMILIES[self.distribution]
        given = (
            {"lower": 0, "upper": 1} | self.parameters if self.distribution == "Uniform" else self.parameters
        )
        return (
            max(lower, float(np.min(given.get("lower", lower)))),
            min(upper, float(np.max(given.get("upper", upper)))),
        )

    def __repr__(self) -> str:
        parts = [f"{name}={describe_numbers(value)}" for name, value in self._parameters]
        return f"Prior({', '.join([f'"{self.distribution}"', *parts])})"

    def to_dict(self) -> dict[str, Any]:
        """The prior as a spec file states it."""
        values = {name: np.asarray(value).tolist() for name, value in self._parameters}
        return {"distribution": self.distribution, **values}

    @classmethod
    def from_dict(cls, stated: Mapping[str, Any]) -> "Prior":
        if "distribution" not in stated:
            raise ValueError(f"The prior {dict(stated)} needs the key 'distribution'.")
        return cls(**stated)

    def dist(self, below: Graph = None, **shape: Any) -> Graph:
        """The PyMC distribution, if asked for truncated above at the variable `below`.

        Its parameters are shared variables, so a model with other values of them compiles nothing anew.
        """
        values = {name: pytensor.shared(np.asarray(value), name=name) for name, value in self._parameters}
        if self.distribution == "LKJ":
            return SymmetricBeta.dist(values["eta"], **shape)
        if below is not None:
            values["upper"] = pt.minimum(values["upper"], below) if "upper" in values else below
        if self.distribution == "Uniform":
            return pm.Uniform.dist(**values, **shape)
        family = getattr(pm, "Normal" if self.distribution == "TruncatedNormal" else self.distribution)
        bounds = {name: values.pop(name) for name in _BOUNDS if name in values}
        if not bounds:
            return family.dist(**values, **shape)
        if family is pm.HalfStudentT:
            # PyMC has the CDF of the whole distribution only.
            family, bounds["lower"] = pm.StudentT, pt.maximum(bounds.get("lower", 0.0), 0.0)
        if math.isfinite(self.support[0]):
            bounds.setdefault("lower", self.support[0])
        if math.isfinite(self.support[1]):
            bounds.setdefault("upper", self.support[1])
        if family is pm.Normal:
            return pm.TruncatedNormal.dist(**values, **bounds, **shape)
        return pm.Truncated.dist(family.dist(**values), **bounds, **shape)

    def log_density(self, values: Any) -> np.ndarray:
        """The normalised log density of each value; for LKJ, as the one correlation of a pair."""
        return Program([pm.logp(self.dist(), np.asarray(values, float))])({})[0]


PriorTable = dict[str, Prior | Numbers]


def _parameter_names(distribution: str) -> list[str]:
    if distribution == "LKJ":
        return ["eta"]
    signature = inspect.signature(getattr(pm, distribution).dist).parameters.values()
    named = [part.name for part in signature if part.kind not in (part.VAR_KEYWORD, part.VAR_POSITIONAL)]
    return list(dict.fromkeys([*named, *_BOUNDS]))


def _is_no_bound(name: str, value: Any, distribution: str) -> bool:
    open_end = {"lower": -_INFINITY, "upper": _INFINITY}.get(name)
    return (
        distribution != "Uniform"
        and open_end is not None
        and (value is None or bool(np.all(value == open_end)))
    )


def _numbers(value: Any, what: str) -> Numbers:
    array = np.asarray(value)
    if array.dtype.kind not in "iuf" or array.ndim > 1 or not array.size or not np.isfinite(array).all():
        raise ValueError(f"{what} must be a finite number or a list of them, not {value!r}.")
    return float(array) if array.ndim == 0 else tuple(array.astype(float).tolist())


@functools.cache
def _check(prior: Prior) -> None:
    lower, upper = prior.support
    if not lower < upper:
        raise ValueError(f"{prior} leaves no values: lower must be below upper.")
    inside = np.clip(0.5, lower + min(0.5, (upper - lower) / 2), upper - min(0.5, (upper - lower) / 2))
    try:
        defined = not np.isnan(prior.log_density(inside)).any()
    except (KeyError, TypeError, ValueError, pm.logprob.utils.ParameterValueError) as error:
        raise ValueError(f"{prior} is not a valid prior: {str(error).splitlines()[0]}") from None
    if not defined:
        raise ValueError(f"{prior} is not a valid prior: its density is undefined.")


def describe_numbers(value: Numbers) -> str:
    if isinstance(value, tuple):
        return f"[{', '.join(f'{number:g}' for number in value)}]"
    return f"{value:g}"


def split_element(key: str) -> tuple[str, str | None]:
    """The variable and the label in a key such as ``sd[subj: x]``; a plain name has no label."""
    name, _, label = str(key).partition("[")
    return (name, label[:-1]) if label.endswith("]") else (key, None)


def element_keys(priors: Mapping[str, Any], name: str) -> dict[str, str]:
    """The keys that give single elements of a variable a prior of their own, by label."""
    parts = {key: split_element(key) for key in priors}
    return {label: key for key, (variable, label) in parts.items() if variable == name and label is not None}


def select_elements(prior: Prior | Numbers, places: Any) -> Prior | Numbers:
    """A variable's prior or fixed values, for one of its elements or for a list of them."""

    def selected(value: Numbers) -> Numbers:
        values = np.ravel(value)
        return _numbers(values[places if values.size > 1 else 0], "A prior")

    if isinstance(prior, Prior):
        return Prior(
            prior.distribution, **{name: selected(value) for name, value in prior.parameters.items()}
        )
    return selected(prior)


def override_priors(priors: PriorTable, changes: Mapping[str, Any] | None) -> PriorTable:
    """Priors with some changed. Fixing a whole variable also fixes the elements that had their own prior."""
    changed = merge_priors(dict.fromkeys(changes or {}), changes)
    fixed = [name for name, value in changed.items() if not isinstance(value, Prior)]
    dropped = {key for name in fixed for key in element_keys(priors, name).values()}
    return {key: prior for key, prior in priors.items() if key not in dropped} | changed


def merge_priors(defaults: Mapping[str, Any], overrides: Mapping[str, Any] | None) -> PriorTable:
    """A model's priors: its defaults, with a user's priors and fixed numbers in their place.

    A default of None marks a key that a user may set but that has no prior of its own otherwise.
    ``name[label]`` is the key of one element; its label is checked when the variable is made.
    """
    if overrides is not None and not isinstance(overrides, Mapping):
        raise TypeError(f"priors= takes a dict from names to priors or numbers, not {overrides!r}.")
    for name in overrides or {}:
        if name not in defaults and split_element(name)[0] not in defaults:
            raise unknown_name("prior", name, defaults)
    return priors_from_dict({**defaults, **(overrides or {})})


def priors_to_dict(priors: PriorTable) -> dict[str, Any]:
    return {
        name: prior.to_dict() if isinstance(prior, Prior) else np.asarray(prior).tolist()
        for name, prior in priors.items()
    }


def priors_from_dict(stated: Mapping[str, Any]) -> PriorTable:
    """Priors from Prior objects, their dicts, or numbers."""
    priors: PriorTable = {}
    for name, value in stated.items():
        if isinstance(value, Mapping):
            priors[name] = Prior.from_dict(value)
        elif isinstance(value, Prior):
            priors[name] = value
        elif value is not None:
            priors[name] = _numbers(value, f"The prior of {name}, if not a Prior,")
    return priors
