"""Whether a model's draws follow its density, and whether that density integrates to one."""

from typing import Any

import numpy as np
import pymc as pm
from pytensor.graph.traversal import ancestors

from ..backend.aliases import Graph
from ..backend.distributions import default_transform, is_library_distribution, typical_value
from ..backend.numpy_program import Program
from ..models.recipe import recipe_of

_IMPROPER = ("FlatRV", "HalfFlatRV", "ICARRV")
# PyMC leaves a constant out of this density.
_UNNORMALISED = ("CARRV",)


def _is_made_of(model: pm.Model, rv: Graph, kinds: tuple[str, ...]) -> bool:
    """Whether a variable, or a distribution inside it such as a mixture's component, is of these kinds."""
    others = [other for other in model.basic_RVs if other is not rv]
    parts = (part for part in ancestors([rv], blockers=others) if part.owner and part not in others)
    return any(type(part.owner.op).__name__ in kinds for part in parts)


def _cuts_mass(model: pm.Model, rv: Graph) -> bool:
    """Whether a variable's transform leaves out values at which its distribution has density."""
    transform = model.rvs_to_transforms[rv]
    name = getattr(transform, "name", "")
    if transform is None or getattr(transform, "keeps_mass", False):
        return False
    # A distribution of the user's making has no usual transform, and states its support by this one.
    if not is_library_distribution(rv):
        return name in ("ordered", "chain")
    if name != "interval" and name == getattr(default_transform(rv), "name", None):
        return False
    if name not in ("log", "logodds", "interval") and getattr(transform, "ndim_supp", None) != 0:
        return True
    # A map of single values is monotone, so the density must vanish just past each finite end of its range.
    typical: dict[Any, Any] = {}
    for other in model.basic_RVs:
        (typical[other],) = Program([typical_value(other)], typical)(typical, np.random.default_rng(0))
    value = rv.type()
    mapped = Program([transform.backward(value, *rv.owner.inputs)], typical)
    ends = [mapped(typical | {value: np.full(np.shape(typical[rv]), end)})[0] for end in (-np.inf, np.inf)]
    for end, side in zip(np.sort(ends, axis=0), (-1, 1), strict=True):
        outside = np.where(np.isfinite(end), end + side * 1e-6 * (1 + abs(end)), typical[rv])
        (density,) = Program([pm.logp(rv, value, warn_rvs=False)], typical)(typical | {value: outside})
        if np.isnan(end).any() or (np.isfinite(end) & np.isfinite(density)).any():
            return True
    return False


def check_simulable(model: pm.Model, remedy: str = "", trusted: bool = False) -> None:
    """Stop at an improper prior and, unless `trusted`, at whatever parts a model's draws from its density."""
    if recipe_of(model).family is not None:
        return
    for rv in model.free_RVs:
        if _is_made_of(model, rv, _IMPROPER):
            raise ValueError(
                f"The prior of {rv.name} is improper. Give it a proper one, such as a wide Normal."
            )
    if trusted:
        return
    if model.potentials:
        raise ValueError(
            f"The pm.Potential {model.potentials[0].name!r} cannot simulate data and need not be normalised. "
            f"State it as a distribution{remedy}."
        )
    for rv in model.free_RVs:
        if _cuts_mass(model, rv):
            raise ValueError(
                f"The transform of {rv.name} ({model.rvs_to_transforms[rv].name}) cuts its prior without "
                "renormalising it, and prior draws ignore it. Truncate the prior, or build an order from a "
                f"first value and positive gaps{remedy}."
            )


def check_normalised(model: pm.Model, remedy: str = "", trusted: bool = False) -> None:
    """As `check_simulable`, and unless `trusted` stop also at a density that lacks its constant."""
    check_simulable(model, remedy, trusted)
    for rv in model.free_RVs:
        if getattr(model.rvs_to_transforms[rv], "name", "") == "circular":
            raise ValueError(
                f"The circular transform repeats the density of {rv.name} without end. "
                "Give it default_transform=pm.distributions.transforms.Interval(-np.pi, np.pi)."
            )
    for rv in [] if trusted else model.basic_RVs:
        if _is_made_of(model, rv, _UNNORMALISED + _IMPROPER):
            raise ValueError(
                f"PyMC leaves a constant out of the density of {rv.name}, which is needed here. "
                f"State it as pm.MvNormal with its precision matrix as tau={remedy}."
            )
