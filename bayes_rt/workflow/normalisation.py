"""Whether a model's density integrates to one, as simulation and marginal likelihoods need."""

import pymc as pm
from pymc.distributions.continuous import FlatRV, HalfFlatRV
from pymc.distributions.transforms import _default_transform

from ..models.recipe import recipe_of


def check_normalised(model: pm.Model, remedy: str = "", trusted: bool = False) -> None:
    """Stop at an improper prior and, unless `trusted`, at whatever else can leave a constant out."""
    if recipe_of(model).family is not None:
        return
    for rv in model.free_RVs:
        if isinstance(rv.owner.op, FlatRV | HalfFlatRV):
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
        transform = model.rvs_to_transforms[rv]
        usual = _default_transform(rv.owner.op, rv)
        # A distribution of the user's own making has no usual transform, and states its support by this one.
        standard = type(rv.owner.op).__module__.startswith(("pytensor.", "pymc.")) and "Custom" not in str(
            rv.owner.op
        )
        name = getattr(transform, "name", "")
        narrows = name in ("ordered", "chain") or (
            standard and usual is None and name in ("log", "interval", "logodds")
        )
        if narrows:
            raise ValueError(
                f"The transform of {rv.name} ({name}) cuts its prior without renormalising it, and prior "
                "draws ignore it. Truncate the prior, or build an order from a first value and positive "
                f"gaps{remedy}."
            )
