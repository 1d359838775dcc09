"""Bayes factors and their hypotheses in words."""

import decimal
import math

import pymc as pm
from pytensor.graph.traversal import ancestors

from ...models.prior_listing import prior_of, prior_text, prior_texts
from ...models.recipe import recipe_of
from .nulls import Interval

_ANY_SIZE = decimal.Context(prec=4, Emax=decimal.MAX_EMAX, Emin=decimal.MIN_EMIN)


def exact_exp(log_value: float) -> decimal.Decimal:
    """The exponential to four digits, however far beyond the range of floats."""
    return _ANY_SIZE.exp(decimal.Decimal(log_value))


def factor_text(log_value: float) -> str:
    """A factor to three digits, from its log.

    Examples
    --------
    >>> factor_text(1), factor_text(8), factor_text(1000), factor_text(-1000)
    ('2.72', '2,980', '1.97e+434', '5.08e-435')
    """
    if abs(log_value) < math.log(1e6):
        rounded = float(f"{math.exp(log_value):.3g}")
        return f"{rounded:,.0f}" if rounded >= 1000 else f"{rounded:.3g}"
    return f"{exact_exp(log_value):.2e}"


def model_text(model: pm.Model) -> str:
    recipe = recipe_of(model)
    return f"the {recipe.title}" + (f" {recipe.formulas}" if recipe.formulas else "")


def _priors_apart(model: pm.Model, other: pm.Model) -> str:
    """The priors of a model that the other does not share, and those of the elements that it singles out."""
    texts, others = prior_texts(model), prior_texts(other)
    apart = {key: text for key, text in texts.items() if text != others.get(key)}
    for key in others:
        if key not in texts and (prior := prior_of(model, key)) is not None:
            apart[key] = prior_text(prior)
    return ", ".join(f"{key} {text}" for key, text in apart.items())


def model_hypotheses(alternative: pm.Model, null: pm.Model) -> tuple[str, str, str]:
    """H1, H0, and the model that they share, if they do."""
    names = model_text(alternative), model_text(null)
    apart = _priors_apart(alternative, null), _priors_apart(null, alternative)
    if names[0] == names[1]:
        first, second = (text or "the model with no further parameter" for text in apart)
        return first, second, names[0]
    first, second = (
        name + (f" with {text}" if text else "") for name, text in zip(names, apart, strict=True)
    )
    return first, second, ""


def interval_hypotheses(model: pm.Model, interval: Interval) -> tuple[str, str, str]:
    """The same for a quantity outside and inside an interval."""
    key, lower, upper = interval.key, f"{interval.lower:g}", f"{interval.upper:g}"
    if math.isinf(interval.lower):
        sides = f"{key} > {upper}", f"{key} < {upper}"
    elif math.isinf(interval.upper):
        sides = f"{key} < {lower}", f"{key} > {lower}"
    else:
        sides = f"{key} < {lower} or {key} > {upper}", f"{lower} < {key} < {upper}"
    texts = prior_texts(model)
    if (prior := prior_of(model, key)) is not None:
        stated = f"the prior {key} {prior_text(prior)}"
    else:
        sources = {source.name for source in ancestors([model[interval.variable]])}
        stated = "the priors " + ", ".join(
            f"{name} {text}" for name, text in texts.items() if name in sources
        )
    return *sides, f"{model_text(model)}, with {stated} restricted to each"


def statement(log_bf10: float, mcse: float, alternative: str, null: str, setting: str) -> str:
    """A sentence for a paper."""
    sides = [f"H1 ({alternative})", f"H0 ({null})"]
    better, worse = sides if log_bf10 >= 0 else sides[::-1]
    error = f"of {mcse:.1%}" if mcse >= 0.001 else "under 0.1%"
    subject = f"In {setting}, the data" if setting else "The data"
    return (
        f"{subject} are {factor_text(abs(log_bf10))} times as probable under {better} as under {worse}: "
        f"BF10 = {factor_text(log_bf10)}, with a Monte Carlo error {error}."
    )
