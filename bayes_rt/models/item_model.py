"""A test model with a user's own item response function."""

from collections.abc import Callable, Mapping
from typing import Any

import pymc as pm

from ..backend.aliases import Options
from ..data import Covariates, ItemDesign, Responses, checked_keywords
from ..parts.tests.columns import Columns
from ..parts.tests.composition import ItemModel
from ..parts.tests.items import Items
from ..parts.tests.observed import Observed
from ..parts.tests.populations import Population
from ..parts.tests.user_function import Response, UserFunction
from .item_family import compose, read_test

_TAKEN = {
    *Observed._fields,
    *("ability", "ability_mean", "ability_sd", "ability_effect", "answers", "scores", "grid_resolution"),
    *("person", "item", "group", "other_group", "covariate", "chain", "draw", "model"),
}


def item_model_parts(data: Responses, covariates: Covariates | None, options: Options) -> ItemModel:
    columns = Columns.of(data)
    scores = UserFunction(Items(columns.items, columns.n_categories), options["response"])
    return ItemModel(Population(data.group_labels, covariates, False, False), columns, scores)


@checked_keywords
def item_model(
    data: Responses | ItemDesign,
    response: Callable[..., Any],
    *,
    priors: Mapping[str, Any] | None = None,
    covariates: Any = None,
    persons: str = "integrated",
) -> pm.Model:
    """A test model with your own item response function, and its persons integrated out.

    ::

        log P(Y = k) = response(ability, parameters of the item)[k],    ability ~ Normal(0, 1)

    A saved fit holds no code. After `load`, what needs the curves takes this model as ``model=``.

    Parameters
    ----------
    response
        A function of ability and of item parameters, written elementwise with `pytensor.tensor`. It returns
        a list with the log probability of each score, from the lowest. The curves may have any smooth shape.
    priors
        A prior, or a number, for each of its parameters, by name. Each item gets a value of its own.
    data, covariates, persons
        As in `pcm`. Every item has as many categories as `response` has scores.

    Raises
    ------
    ValueError
        If, at draws from the priors, the probabilities do not sum to 1.

    Examples
    --------
    >>> import bayes_rt as brt
    >>> import pytensor.tensor as pt
    >>> def response(ability, slope, difficulty):
    ...     logit = slope * (ability - difficulty)
    ...     return [-pt.softplus(logit), -pt.softplus(-logit)]
    >>> priors = {"slope": brt.Prior("LogNormal", sigma=0.7), "difficulty": brt.Prior("Normal", sigma=2)}
    >>> brt.item_model(brt.persons_by_items(persons=200, items=10), response, priors=priors).free_RVs
    [slope, difficulty]
    """
    responses, covariates = read_test(data, covariates, timed=False)
    if responses.raters:
        raise ValueError(
            "Raters' severities shift the difficulties of pcm, rsm, gpcm or grm. Use one of those."
        )
    traced = response if isinstance(response, Response) else Response.traced(response)
    if taken := sorted(_TAKEN.intersection(traced.parameters)):
        raise ValueError(f"The model has its own {taken[0]!r}. Rename that argument of response.")
    options = {"response": traced, "persons": persons}
    parts = item_model_parts(responses, covariates, options)
    title = f"item response model {traced.name!r}"
    return compose(
        item_model, parts, data, options, priors, title=title, without_default=tuple(traced.parameters)
    )
