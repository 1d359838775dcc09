"""The parts from which every builder makes its variables."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
from pymc.distributions.distribution import support_point
from pymc.logprob.transforms import Transform

from ..backend.aliases import Graph
from ..backend.pytensor_ops import ExactData
from ..backend.random_variables import Law, random_variable
from ..data import SECONDS_PER_UNIT, check_choice
from ..priors import Prior, PriorTable, describe_numbers, element_keys, select_elements, split_element

Domain = tuple[float, float]
REAL: Domain = (-math.inf, math.inf)
POSITIVE: Domain = (0.0, math.inf)
PROBABILITY: Domain = (0.0, 1.0)
CORRELATION: Domain = (-1.0, 1.0)


# Parameters that a builder may sample in another form, and the name of that form.
SAMPLED_AS = {
    "step_offset": "step_offset_raw",
    "severity": "severity_raw",
    "guessing": "guessing_logit",
    "corr": "corr_partial",
    "scale_corr": "scale_corr_partial",
    **{
        name: f"{name}_raw"
        for name in ("time_shift", "time_sd_ratio", "time_skew", "time_tail", "engagement")
    },
}
# The label of the variable that holds those elements of a vector that have no prior of their own.
_REMAINDER = "..."


def stated_name(name: str) -> str:
    """The prior key of a free variable, by which a user knows it."""
    if split_element(name)[1] == _REMAINDER:
        return split_element(name)[0]
    return next((key for key, form in SAMPLED_AS.items() if form == name), name)


def log_unit_shift(time_unit: str | None) -> float:
    """What to add to a log time in seconds to have it in another unit."""
    check_choice("time_unit", str(time_unit), SECONDS_PER_UNIT)
    return -math.log(SECONDS_PER_UNIT[str(time_unit)])


def is_sampled(persons: str) -> bool:
    check_choice("value of persons=", persons, ("integrated", "sampled"))
    return persons == "sampled"


def data_variables(arrays: Mapping[str, np.ndarray]) -> dict[str, Any]:
    """Register arrays as `pm.Data` does, but keep their types: scores take one byte each."""
    variables = {name: ExactData.of(np.asarray(array), name) for name, array in arrays.items()}
    for variable in variables.values():
        pm.modelcontext(None).register_data_var(variable, dims=None)
    return variables


def observe(name: str, law: Law, observed: Any, *arguments: Any, dims: Sequence[str] | None = None) -> Graph:
    variable = random_variable(law, observed, *arguments)
    return pm.modelcontext(None).register_rv(variable, name, observed=observed, dims=dims)


def _checked(priors: PriorTable, name: str, dim: str | None, domain: Domain, closed: bool) -> Any:
    """The prior or the fixed value of a variable, once it is seen to fit the variable's length and range."""
    prior, (low, high) = priors[name], domain
    size = 1 if dim is None else len(pm.modelcontext(None).coords[dim])
    stated = prior.parameters.values() if isinstance(prior, Prior) else [prior]
    for value in stated:
        if isinstance(value, tuple) and (dim is None or len(value) not in (1, size)):
            wanted = "one number" if dim is None else f"one number, or {size}: one for each {dim}"
            raise ValueError(f"The prior of {name} has a list of {len(value)} values. It takes {wanted}.")
    if not isinstance(prior, Prior):
        values = np.asarray(prior)
        if not ((values >= low) & (values <= high) if closed else (values > low) & (values < high)).all():
            raise ValueError(
                f"{name} is fixed at {describe_numbers(prior)}, but must lie between {low:g} and {high:g}."
            )
    elif prior.support[0] < low or prior.support[1] > high:
        bounds = ", ".join(
            f"{end}={at:g}" for end, at in (("lower", low), ("upper", high)) if math.isfinite(at)
        )
        raise ValueError(
            f"{name} lies between {low:g} and {high:g}, but {prior} does not. Give the prior {bounds}."
        )
    return prior


def _shape(dim: str | None) -> tuple[Graph, ...]:
    return () if dim is None else (pm.modelcontext(None).dim_lengths[dim],)


def _fixed(name: str, value: Any, dim: str | None) -> Any:
    size = () if dim is None else len(pm.modelcontext(None).coords[dim])
    values = np.broadcast_to(np.asarray(value, float), size).copy()
    # The model names a fixed element, which shows that its key was used.
    return (
        pytensor.shared(values, name)
        if split_element(name)[1] is None
        else data_variables({name: values})[name]
    )


class _Softplus(Transform):
    """Logarithmic below `knee` and linear above it.

    The likelihood of a slope is nearer Gaussian on its own scale than on the log scale.
    """

    name, ndim_supp = "softplus", 0

    def __init__(self, knee: float) -> None:
        self.knee = knee

    def forward(self, value: Graph, *inputs: Graph) -> Graph:
        return value / self.knee + pt.log1mexp(-value / self.knee)

    def backward(self, value: Graph, *inputs: Graph) -> Graph:
        return self.knee * pt.softplus(value)

    def log_jac_det(self, value: Graph, *inputs: Graph) -> Graph:
        return math.log(self.knee) + value - pt.softplus(value)


class _InUnits(Transform):
    """Sample a coefficient per SD of its predictor, so that starts and steps suit it in any unit."""

    name, ndim_supp = "scaled", 0

    def __init__(self, unit: np.ndarray | float) -> None:
        self.unit = pt.constant(np.array(unit, float))

    def forward(self, value: Graph, *inputs: Graph) -> Graph:
        return value / self.unit

    def backward(self, value: Graph, *inputs: Graph) -> Graph:
        return value * self.unit

    def log_jac_det(self, value: Graph, *inputs: Graph) -> Graph:
        return pt.log(self.unit) + pt.zeros_like(value)


def parameter(
    priors: PriorTable,
    name: str,
    dim: str | None = None,
    domain: Domain = REAL,
    *,
    closed: bool = False,
    below: Graph = None,
    variable_name: str | None = None,
    knee: float | None = None,
    unit: np.ndarray | float | None = None,
) -> Any:
    """The variable with this prior key: random if its prior is a Prior, and constant if that is a number.

    With `closed`, a fixed value may be an end of the domain. `below` truncates the prior at a variable.
    A positive variable with a `knee` is sampled on its own scale above that value, and an unbounded one
    with a `unit` in multiples of that.
    """
    prior = _checked(priors, name, dim, domain, closed)
    if dim is not None and variable_name is None and element_keys(priors, name):
        return _by_element(priors, name, dim, unit, domain=domain, closed=closed, knee=knee)
    if not isinstance(prior, Prior):
        return _fixed(name, prior, dim)
    variable = prior.dist(below=below, shape=_shape(dim))
    options: dict[str, Transform] = {}
    if knee and prior.support == POSITIVE:
        options["default_transform"] = _Softplus(knee)
    if unit is not None and prior.support == REAL:
        options["default_transform"] = _InUnits(unit)
    dims = None if dim is None else (dim,)
    return pm.modelcontext(None).register_rv(variable, variable_name or name, dims=dims, **options)


def _by_element(priors: PriorTable, name: str, dim: str, unit: Any, **options: Any) -> Graph:
    """A vector of which some elements have keys of their own, such as ``ability_mean[b]``."""
    labels = [str(label) for label in pm.modelcontext(None).coords[dim]]
    keys = element_keys(priors, name)
    for key in keys.values():
        check_choice("prior", key, [f"{name}[{label}]" for label in labels])
    places = [n for n, label in enumerate(labels) if label in keys]

    def units(which: int | list[int]) -> Any:
        return None if unit is None else np.broadcast_to(unit, len(labels))[which]

    parts = [parameter(priors, keys[labels[n]], unit=units(n), **options)[None] for n in places]
    if others := [n for n, label in enumerate(labels) if label not in keys]:
        rest, rest_dim = f"{name}[{_REMAINDER}]", f"{dim}_of_{name}"
        pm.modelcontext(None).add_coord(rest_dim, [labels[n] for n in others])
        parts.append(
            parameter(
                {rest: select_elements(priors[name], others)}, rest, rest_dim, unit=units(others), **options
            )
        )
    return named(name, pt.concatenate(parts)[pytensor.shared(np.argsort(places + others))], dim)


def named(name: str, value: Graph, dim: str | tuple[str, ...] | None) -> Graph:
    """Record a derived variable in the posterior, unless all that it depends on is fixed."""
    if set(pm.modelcontext(None).free_RVs).isdisjoint(pytensor.graph.ancestors([value])):
        return value
    return pm.Deterministic(name, value, dims=dim)


class _Relative(Transform):
    """Sample a value, or its log, as its distance from a location in units of a scale.

    These two are the variable's last inputs, and `inner` is a transform of the distance.
    """

    name = "relative"

    def __init__(self, log: bool = False, inner: Transform | None = None) -> None:
        self.log, self.inner, self.ndim_supp = log, inner, 0 if inner is None else inner.ndim_supp

    def forward(self, value: Graph, *inputs: Graph) -> Graph:
        distance = ((pt.log(value) if self.log else value) - inputs[-2]) / inputs[-1]
        return distance if self.inner is None else self.inner.forward(distance, *inputs)

    def _placed(self, value: Graph, inputs: Sequence[Graph]) -> Graph:
        return inputs[-2] + inputs[-1] * (
            value if self.inner is None else self.inner.backward(value, *inputs)
        )

    def backward(self, value: Graph, *inputs: Graph) -> Graph:
        return pt.exp(self._placed(value, inputs)) if self.log else self._placed(value, inputs)

    def log_jac_det(self, value: Graph, *inputs: Graph) -> Graph:
        change = pt.log(inputs[-1]) + (self._placed(value, inputs) if self.log else pt.zeros_like(value))
        return change if self.inner is None else change.sum() + self.inner.log_jac_det(value, *inputs)


@dataclass(frozen=True)
class _Located:
    """A prior that carries a location and a scale for its transform."""

    def log_density(self, value: Graph, template: Graph, prior: Graph, *place: Graph) -> Graph:
        return pm.logp(prior, value)

    def draw(
        self, rng: np.random.Generator, template: np.ndarray, prior: np.ndarray, *place: np.ndarray
    ) -> np.ndarray:
        return prior


def relative(
    priors: PriorTable, name: str, dim: str, location: Graph, scale: Graph, domain: Domain = REAL
) -> Graph:
    """Like `parameter`, but sampled relative to graphs of a location and a scale: of its log, if positive."""
    prior = _checked(priors, name, dim, domain, False)
    if not isinstance(prior, Prior) or prior.support != domain or element_keys(priors, name):
        return parameter(priors, name, dim, domain)
    stated = prior.dist(shape=_shape(dim))
    variable = random_variable(_Located(), support_point(stated), stated, location, scale)
    transform = _Relative(log=domain == POSITIVE)
    return pm.modelcontext(None).register_rv(variable, name, dims=(dim,), default_transform=transform)


class _Increasing(Transform):
    """Each set's first value is free, and the rest follow by positive gaps."""

    name, ndim_supp = "increasing", 1

    def forward(self, value: Graph, *inputs: Graph) -> Graph:
        first = inputs[3]
        gaps = value - value[pt.maximum(pt.arange(first.size) - 1, 0)]
        return pt.switch(
            pt.eq(first, pt.arange(first.size)), value, pt.log(gaps + pt.eq(first, pt.arange(first.size)))
        )

    def backward(self, value: Graph, *inputs: Graph) -> Graph:
        first = inputs[3]
        running = pt.cumsum(pt.switch(pt.eq(first, pt.arange(first.size)), 0, pt.exp(value)))
        return (value - running)[first] + running

    def log_jac_det(self, value: Graph, *inputs: Graph) -> Graph:
        first = inputs[3]
        return pt.sum(value * pt.neq(first, pt.arange(first.size)))


@dataclass(frozen=True)
class SortedDraws:
    """Independent draws, sorted within sets: the density is K! times the product, where it is ordered."""

    def log_density(
        self, value: Graph, template: Graph, first: Graph, unsorted: Graph, *scale: Graph
    ) -> Graph:
        place = pt.arange(first.size) - first
        ordered = pt.all(value >= value[pt.arange(first.size) - pt.minimum(place, 1)])
        return pt.switch(ordered, pm.logp(unsorted, value).sum() + pt.log(place + 1.0).sum(), -np.inf)

    def draw(
        self,
        rng: np.random.Generator,
        template: np.ndarray,
        first: np.ndarray,
        unsorted: np.ndarray,
        *scale: np.ndarray,
    ) -> np.ndarray:
        return unsorted[np.lexsort((unsorted, first))]


def increasing(
    priors: PriorTable,
    name: str,
    dim: str,
    sizes: np.ndarray,
    variable_name: str | None = None,
    scale: Graph = None,
) -> Graph:
    """Like `parameter`, for consecutive sets of the given sizes whose values rise within each set.

    With a `scale`, which must be one within each set, they are sampled in units of it.
    """
    prior = _checked(priors, name, dim, REAL, False)
    first = np.repeat(np.cumsum(sizes) - sizes, sizes)
    place = np.arange(len(first)) - first
    if not isinstance(prior, Prior):
        if (np.diff(np.broadcast_to(prior, first.shape))[place[1:] > 0] <= 0).any():
            raise ValueError(f"In a graded model, fixed values of {name} must rise within each item.")
        return _fixed(name, prior, dim)
    for value in prior.parameters.values():
        if np.size(value) > 1 and (np.asarray(value) != np.asarray(value)[first]).any():
            raise ValueError(
                f"In a graded model the steps of an item share one prior of {name}, and are sorted."
            )
    low, high = prior.support
    if math.isfinite(low) or math.isfinite(high):
        raise ValueError(
            f"In a graded model the prior of {name} must be unbounded, such as a Normal: not {prior}."
        )
    unsorted = prior.dist(shape=_shape(dim))
    spread = pytensor.shared(2 * (place + 0.5) / np.repeat(sizes, sizes) - 1)
    variable = random_variable(
        SortedDraws(), spread, pytensor.shared(first), unsorted, *([] if scale is None else [0.0, scale])
    )
    transform = _Increasing() if scale is None else _Relative(inner=_Increasing())
    model = pm.modelcontext(None)
    return model.register_rv(variable, variable_name or name, dims=(dim,), default_transform=transform)


class _PartlyCentred(Transform):
    """Standardise a normal variable by a crude posterior, given its prior's mean and SD.

    With much data this is the centred form and with none the non-centred one, so neither has its
    funnel, and the density stays bounded as the SD goes to 0. Any estimate and precision are valid.
    """

    name, ndim_supp = "centred", 0

    def _location_and_scale(self, inputs: Sequence[Graph]) -> tuple[Graph, Graph]:
        *crude, mean, sd = inputs[2:]
        if not crude:
            return mean, sd
        estimate, precision = crude
        share = 1 / (1 + precision * sd**2)
        return share * mean + (1 - share) * estimate, sd * pt.sqrt(share)

    def forward(self, value: Graph, *inputs: Graph) -> Graph:
        location, scale = self._location_and_scale(inputs)
        return (value - location) / scale

    def backward(self, value: Graph, *inputs: Graph) -> Graph:
        location, scale = self._location_and_scale(inputs)
        return location + scale * value

    def log_jac_det(self, value: Graph, *inputs: Graph) -> Graph:
        return pt.log(self._location_and_scale(inputs)[1]) + pt.zeros_like(value)


@dataclass(frozen=True)
class Normal:
    """A normal distribution that carries crude estimates and their precisions for its transform."""

    def log_density(self, value: Graph, template: Graph, *arguments: Graph) -> Graph:
        _, mean, sd = arguments
        return pm.logp(pm.Normal.dist(mean, sd), value)

    def draw(self, rng: np.random.Generator, template: np.ndarray, *arguments: np.ndarray) -> np.ndarray:
        _, mean, sd = arguments
        return rng.normal(mean, sd, len(template))


def normal_effects(name: str, mean: Graph, sd: Graph, dim: str, crude: Sequence[Graph] = ()) -> Graph:
    """A normal variable for each item or person: non-centred, or partly centred on (estimate, precision)."""
    if crude:
        variable = random_variable(Normal(), *crude, mean, sd)
    else:
        rng = pt.random.shared_rng(seed=None)
        variable = pm.Normal.rv_op(mean, sd, size=_shape(dim), rng=rng, return_next_rng=True)[1]
    model = pm.modelcontext(None)
    return model.register_rv(variable, name, dims=(dim,), default_transform=_PartlyCentred())


def given_first(first: Graph, first_sd: Graph, correlation: Graph, sd: Graph) -> tuple[Graph, Graph]:
    """The shift and the SD of the second of a bivariate normal pair, given the first one's deviation."""
    return correlation * sd / first_sd * first, sd * pt.sqrt(1 - correlation**2)
