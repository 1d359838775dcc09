"""The priors that a model really has, under the names that its results use."""

import pandas as pd
import pymc as pm
import xarray as xr

from ..priors import Numbers, Prior, describe_numbers, select_elements, split_element
from .builders import rebuild
from .recipe import recipe_of

_MOST_ALIKE = 12


def as_model(model: pm.Model | xr.DataTree) -> pm.Model:
    """A model, or that of a fit."""
    return rebuild(model) if isinstance(model, xr.DataTree) else model


def prior_text(prior: Prior | Numbers) -> str:
    """What follows a parameter's name in a sentence.

    Examples
    --------
    >>> prior_text(Prior("Normal", mu=0, sigma=0.1)), prior_text(0.0)
    ('~ Normal(mu=0, sigma=0.1)', '= 0')
    """
    if not isinstance(prior, Prior):
        return f"= {describe_numbers(prior)}"
    stated = ", ".join(f"{name}={describe_numbers(value)}" for name, value in prior.parameters.items())
    return f"~ {prior.distribution}({stated})"


def element_labels(model: pm.Model, name: str) -> list[str]:
    """The labels of a vector's elements; none for a scalar, or for what is no variable of the model."""
    dims = list(model.named_vars_to_dims.get(name) or ())
    return [str(label) for label in model.coords[dims[0]]] if len(dims) == 1 else []


def prior_of(model: pm.Model, key: str) -> Prior | Numbers | None:
    """What a builder's model states for a variable or for one of its elements, if anything."""
    priors, (name, label) = recipe_of(model).record.priors, split_element(key)
    if key in priors or name not in priors:
        return priors.get(key)
    labels = element_labels(model, name)
    return select_elements(priors[name], labels.index(label)) if label in labels else priors[name]


def prior_texts(model: pm.Model) -> dict[str, str]:
    """Each prior in words: a builder's by key, and any other model's by free variable."""
    recipe = recipe_of(model)
    if recipe.builder is not None:
        return {name: prior_text(prior) for name, prior in recipe.record.priors.items()}
    texts = {rv.name: pm.printing.str_for_dist(rv) for rv in model.free_RVs}
    return {name: text.removeprefix(name).strip() for name, text in texts.items()}


def _with_defaults(model: pm.Model) -> pm.Model | None:
    """The model under default priors; None where it has none, as for an outcome on an unusual scale."""
    try:
        return recipe_of(model).with_defaults()
    except ValueError:
        return None


def prior_table(model: pm.Model | xr.DataTree) -> pd.DataFrame:
    """List the priors that a model really has: yours, the defaults for the rest, and the fixed values.

    Parameters
    ----------
    model
        A model, or the fit of a builder's model.

    Returns
    -------
    DataFrame
        Indexed by ``parameter``, a key that `priors=` takes. A vector has a row for each element, unless it
        has over 12 that share one prior. ``prior`` is a `Prior` or the fixed value, and ``source`` is
        "default" or "stated". For your own PyMC model the priors are text.

    Examples
    --------
    >>> import bayes_rt as brt
    >>> model = brt.pcm(brt.persons_by_items(persons=50, items=20), priors={"ability_sd": 1})
    >>> prior_table(model)["source"].to_dict()
    {'difficulty': 'default', 'ability_sd': 'stated'}
    """
    model = as_model(model)
    recipe = recipe_of(model)
    rows: dict[str, tuple[object, str]] = {}
    if recipe.builder is None:
        rows = {name: (text.removeprefix("~ "), "stated") for name, text in prior_texts(model).items()}
    else:
        plain = _with_defaults(model)
        for name, prior in recipe.record.priors.items():
            labels = element_labels(model, name) or element_labels(plain or model, name)
            values = prior.parameters.values() if isinstance(prior, Prior) else [prior]
            listed = len(labels) <= _MOST_ALIKE or any(isinstance(value, tuple) for value in values)
            each = {f"{name}[{label}]": select_elements(prior, n) for n, label in enumerate(labels) if listed}
            for key, element in (each or {name: prior}).items():
                element = recipe.record.priors.get(key, element)
                is_default = plain is not None and element == prior_of(plain, key)
                rows[key] = (element, "default" if is_default else "stated")
    return pd.DataFrame(list(rows.values()), pd.Index(rows, name="parameter"), ["prior", "source"], object)
