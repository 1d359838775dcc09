"""A plan's paragraph for a proposal, and its note on how to reproduce it."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
import pymc as pm
from scipy import special

from ...backend.versions import versions
from ...data import Trials
from ...data.names import brief, counted
from ...measurement.summaries import DEFAULT_PROB
from ...models.prior_listing import prior_text
from ...models.recipe import recipe_of
from ...parts.variables import stated_name
from ...priors import Numbers, Prior, PriorTable
from .assumptions import Assumptions, TruthSimulator
from .effects import Effect, effect_named, is_effect
from .pilots import pilot_data
from .search import Answer, Simulations
from .sizes import Size, describe_size, first_way
from .words import (
    counts_of,
    design_in_words,
    joined,
    numbers_in_words,
    parameter_in_words,
    percent,
    prior_in_words,
)

# A curve is not trusted further than this many times the largest size tried.
_REACH = 10
_PLAIN_NORMAL = {"mu": float, "sigma": float}


def size_in_words(assumptions: Assumptions, size: Size) -> str:
    """Such as ``160 subjects``."""
    data = recipe_of(assumptions.fitted(size)).record.data
    counts = {} if data is None else counts_of(data)
    if named := [counted(count, noun) for noun, count in counts.items() if count == size]:
        return named[0]
    if isinstance(size, Mapping):
        return joined(f"{count} {name}" for name, count in size.items())
    return design_in_words(data) if counts and isinstance(size, tuple) else f"a size of {describe_size(size)}"


def _effect_in_words(effect: Effect | None, mean: float, sd: float) -> str:
    scale, unit = (1, "") if effect is None else (1, f" {effect.unit}")
    if unit == " accuracy":
        scale, unit = 100, " percentage points of accuracy"
    spread = f" (SD {brief(float(f'{scale * sd:.2g}'))} across simulations)" if sd > 1e-3 * abs(mean) else ""
    return f"{brief(scale * mean)}{unit}{spread}"


def _assumed(model: pm.Model, key: str, value: Prior | Numbers) -> str:
    effect = effect_named(model, key) if is_effect(key) else None
    if not isinstance(value, Prior):
        text = numbers_in_words(value) if effect is None else _effect_in_words(effect, np.mean(value), 0)
    elif (
        value.distribution == "Normal"
        and {name: type(v) for name, v in value.parameters.items()} == _PLAIN_NORMAL
    ):
        text = _effect_in_words(effect, np.mean(value.parameters["mu"]), np.mean(value.parameters["sigma"]))
    else:
        text = f"a {prior_in_words(value)} distribution{f' in {effect.unit}' if effect else ''}"
    return f"{text} for {parameter_in_words(model, key if effect is None else effect.coefficient)}"


def _describe_truths(assumptions: Assumptions, size: Size, effects: pd.Series | None) -> str:
    model, truths = assumptions.fitted(size), assumptions.truths(size)
    reported, piloted = TruthSimulator(truths).reported, assumptions.from_pilot(size)
    stated = {key: _assumed(model, key, value) for key, value in assumptions.sampling.items()}
    tested = assumptions.tested if reported is None or reported.key not in stated else reported.key
    sentences = []
    if tested is not None and effects is not None and effects.notna().any():
        # An effect that was stated on the user's scale is quoted, and any other is read from the simulations.
        is_quoted = tested in stated and (reported is None or is_effect(tested))
        simulated = _effect_in_words(reported, effects.mean(), effects.std())
        name = parameter_in_words(model, str(assumptions.tested))
        quoted = stated.pop(tested, None)
        text = quoted if is_quoted else f"{simulated} for {name}"
        sentences.append(f"We assumed a true value of {text}{', as in the pilot' * (tested in piloted)}.")
    if stated:
        sentences.append(f"We {'also ' * len(sentences)}assumed {'; '.join(stated.values())}.")
    if assumptions.pilot is not None and piloted:
        data = pilot_data(assumptions.pilot)
        sentences.append(
            f"{'The other' if sentences else 'The'} true values were drawn from the posterior of a pilot"
            f" study{'' if data is None else f' with {design_in_words(data)}'}."
        )
    if typical := [name for name in truths.draws if name not in (*piloted, assumptions.tested)]:
        names = joined(dict.fromkeys(parameter_in_words(model, stated_name(name)) for name in typical))
        sentences.append(f"For {names} we drew values that are typical of tests.")
    return " ".join(sentences)


def _describe_analysis(assumptions: Assumptions, size: Size) -> str:
    model = assumptions.fitted(size)
    recipe = recipe_of(model)
    priors = recipe.record.priors or assumptions.fitting
    parts = [
        f"{prior_in_words(prior)} for {parameter_in_words(model, key)}"
        if isinstance(prior, Prior)
        else f"{parameter_in_words(model, key)} fixed at {numbers_in_words(prior)}"
        for key, prior in sorted(priors.items(), key=lambda entry: entry[0] not in assumptions.null)
    ]
    title = "our own model" if recipe.builder is None else f"the {recipe.title}"
    opening = f"The data will be analysed with {title}{recipe.formulas and f' ({recipe.formulas})'}."
    data, scale = recipe.record.data, ""
    if isinstance(data, Trials) and any(is_effect(variable.name) for variable in model.deterministics):
        scale = f", with times in log {data.time_unit},"
    return f"{opening} Its priors{scale} are {'; '.join(parts)}." if parts else opening


def describe_assumptions(
    assumptions: Assumptions, size: Size, effects: pd.Series | None, sequential: bool = False
) -> str:
    """The method, the design at one size, the truths and the analysis."""
    data = recipe_of(assumptions.fitted(size)).record.data
    sentences = [
        "We planned a sequential design by simulation (Schönbrodt and Wagenmakers 2018)."
        if sequential
        else "We determined the sample size by simulation (Wang and Gelfand 2002).",
        "" if data is None else f"The design has {'at most ' * sequential}{design_in_words(data, True)}.",
        _describe_truths(assumptions, size, effects),
        _describe_analysis(assumptions, size),
    ]
    return " ".join(filter(None, sentences))


def describe_null(assumptions: Assumptions, size: Size) -> str:
    model = assumptions.fitted(size)
    parts = [
        f"gives {parameter_in_words(model, key)} the prior {prior_in_words(value)}"
        if isinstance(value, Prior)
        else f"fixes {parameter_in_words(model, key)} at {numbers_in_words(value)}"
        for key, value in assumptions.null.items()
    ]
    return f"The null hypothesis {joined(parts)}."


def describe_search(table: pd.DataFrame, searched: bool) -> str:
    sizes = list(dict.fromkeys(map(describe_size, table["size"])))
    if searched:
        return (
            f"We simulated and analysed {table['simulations'].sum():,} data sets at sizes from {sizes[0]} to "
            f"{sizes[-1]}, most of them near the size needed, and fitted a smooth curve to the chance of "
            "success."
        )
    where = f"each of the sizes {joined(sizes)}" if len(sizes) > 1 else f"the size {sizes[0]}"
    each = " under each hypothesis" * ("truth" in table)
    return f"We simulated and analysed {counted(table['simulations'].iloc[0], 'data set')}{each} at {where}."


def describe_looks(assumptions: Assumptions, looks: Sequence[float], count: int) -> str:
    first, last = (size_in_words(assumptions, size) for size in (looks[0], looks[-1]))
    steps = set(np.diff(looks))
    when = (
        f"{first} and then after every {steps.pop():g} more"
        if len(steps) == 1
        else f"sizes of {joined(looks)}"
    )
    return (
        f"The factor will be computed at {when}, and data collection will stop as soon as there is evidence "
        f"either way, or else at {last}. We simulated {count:,} such studies under each hypothesis."
    )


def _roughly(size: float) -> str:
    return f"{float(f'{size:.2g}'):,.0f}"


def _describe_beyond(simulations: Simulations, answer: Answer, power: float) -> str:
    """What would be enough, by the curve, or why nothing would."""
    if answer.along is None:
        return ""
    middle, lower, upper = answer.along.size()
    reach, sentences = _REACH * answer.largest, []
    if middle <= reach:
        interval = (
            f"{_roughly(lower)} to {_roughly(upper)}" if upper <= reach else f"{_roughly(lower)} or more"
        )
        sentences.append(
            f"By extrapolation, a size of roughly {_roughly(middle)} would be enough ({interval})."
        )
    else:
        sentences.append(
            f"The chance rises so slowly that even a size of {_roughly(reach)} would probably not be enough."
        )
    effects, hits = simulations.at(answer.shown).get("effect"), simulations.successes(answer.shown)
    if effects is not None and effects.std() > 1e-3 * abs(effects.mean()):
        larger = effects.abs() > effects.abs().median()
        if hits[larger].mean() - hits[~larger].mean() > max(0.3, 2 / len(hits) ** 0.5):
            sentences.append(
                f"Uncertainty about the effect caps the power: the chance is {hits[larger].mean():.0%} "
                f"for the larger half of the assumed effects, and {hits[~larger].mean():.0%} for the "
                "smaller half."
            )
    if middle > reach and len(sentences) == 1:
        sentences.append("What this size leaves fixed, such as the number of items, may be the limit.")
    return " ".join(sentences)


def describe_answer(simulations: Simulations, answer: Answer, success: str, power: float) -> str:
    size, (chance, low, high) = size_in_words(simulations.assumptions, answer.shown), answer.chance
    found = f"{chance:.0%} (89% interval {low:.0%} to {high:.0%})"
    if answer.size is None:
        return (
            f"None of the sizes tried is enough for a chance of {power:.0%} of {success}: the best, {size}, "
            f"gave {found}. {_describe_beyond(simulations, answer, power)}"
        ).strip()
    hoped, assured = (None if end is None else describe_size(end) for end in answer.size_range)
    if answer.curve is not None:
        lower, upper = (end and first_way(end) for end in answer.size_range)
        is_lowest = upper == answer.curve["size"].min()
        doubt = (
            "that is the smallest size considered, and a smaller one may do"
            if is_lowest
            else f"89% interval {lower} to {upper or 'more than the largest size considered'}"
        )
        fewest = " Of the designs that are enough, it has the fewest observations." * (
            answer.contour is not None
        )
        return f"A chance of {power:.0%} of {success} takes {size} ({doubt}).{fewest}"
    doubt = ""
    if assured is None:
        doubt = f" Within the simulation's error, {hoped} may be enough, but no size tried is sure to be."
    elif hoped != assured:
        doubt = f" Within the simulation's error, the size needed lies between {hoped} and {assured}."
    return (
        f"The smallest size tried with a chance of at least {power:.0%} of {success} is {size}: it gave "
        f"{found}.{doubt}"
    )


def _endings(chances: Mapping[str, float], right: str, wrong: str, undecided: str) -> str:
    words = {"p_for_h1": "the effect", "p_for_h0": "the null"}
    return (
        f"{percent(chances[right])} gave evidence for {words[right]}, {percent(chances[wrong])} gave "
        f"misleading evidence for {words[wrong]}, and {percent(chances['p_undecided'])} {undecided}"
    )


def describe_evidence(size: str, h1: Mapping[str, float], h0: Mapping[str, float]) -> str:
    return (
        f"Of the studies simulated with {size} and the effect, "
        f"{_endings(h1, 'p_for_h1', 'p_for_h0', 'were inconclusive')}. Of those without it, "
        f"{_endings(h0, 'p_for_h0', 'p_for_h1', 'were inconclusive')}."
    )


def describe_endings(table: pd.DataFrame) -> str:
    (h1, h0), undecided = table.to_dict("records"), "were still inconclusive at the last look"
    return (
        f"Of the studies with the effect, {_endings(h1, 'p_for_h1', 'p_for_h0', undecided)}; their mean size "
        f"was {brief(h1['mean_size'])}. Of those without it, "
        f"{_endings(h0, 'p_for_h0', 'p_for_h1', undecided)}; their mean size was {brief(h0['mean_size'])}."
    )


def describe_spread(simulations: Simulations, size: Size, name: str) -> str:
    low, middle, high = map(brief, simulations.at(size)[name].quantile([0.1, 0.5, 0.9]))
    return (
        f"With {size_in_words(simulations.assumptions, size)} the median {name} was {middle}, and 80% of the "
        f"studies gave {low} to {high}."
    )


def describe_error(table: pd.DataFrame) -> str:
    """From the rows that the text quotes."""
    counts, failed = table["simulations"], int(table["failed"].sum())
    # One success and one failure are added, so that a chance of 0 or 1 keeps an error.
    shares = (table.filter(regex="^p_(?!.*_(lower|upper)$)").mul(counts, axis=0) + 1).div(counts + 2, axis=0)
    error = 100 * np.sqrt((shares * (1 - shares)).div(counts, axis=0)).to_numpy().max()
    text = f"The Monte Carlo standard error of these percentages is at most {error:.1f} points"
    if "mean_size" in table:
        spread = (table["mean_size_upper"] - table["mean_size"]).max() / special.ndtri((1 + DEFAULT_PROB) / 2)
        text += f", and that of the mean sizes at most {spread:.2g}"
    lost = f" In {failed} of these {counts.sum():,} studies a fit failed, which counted as inconclusive."
    return f"{text}.{lost * bool(failed)}"


def describe_software(random_seed: int) -> str:
    used = ", ".join(f"{name} {version}" for name, version in versions().items())
    return f"The simulations used {used}, with the random seed {random_seed}."


def reproduction_note(assumptions: Assumptions, size: Size, table: pd.DataFrame, random_seed: int) -> str:
    """All that the paragraph leaves out or rounds."""

    def listing(priors: PriorTable) -> str:
        return "; ".join(f"{name} {prior_text(prior)}" for name, prior in priors.items())

    model = assumptions.fitted(size)
    record, piloted = recipe_of(model).record, list(map(stated_name, assumptions.from_pilot(size)))
    options = ", ".join(f"{name}={value!r}" for name, value in record.options.items())
    lines = {
        f"Model at size {describe_size(size)}": f"{record.builder}({options})"
        if record.builder
        else "the user's own",
        "Fitting priors": listing(record.priors or assumptions.fitting),
        "Null": listing(assumptions.null),
        "Sampling priors": listing(assumptions.sampling),
        "From the pilot's posterior": ", ".join(piloted),
        "Any other true value": "from its fitting prior (for a test's items, halfway to its median)",
        "Simulations": f"{table['simulations'].sum()}, of which {table['failed'].sum()} failed",
    }
    return "\n".join(
        [*(f"{name}: {text}." for name, text in lines.items() if text), describe_software(random_seed)]
    )
