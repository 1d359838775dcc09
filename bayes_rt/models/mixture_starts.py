"""Where to look for the modes of a mixture of engaged responses and guesses."""

import numpy as np

from ..data import Trials
from ..parts.trials.coefficients import CENTRED, per_unit
from ..parts.trials.group_effects import effect_names
from ..parts.trials.likelihood import GUESS_RATIO, TrialLikelihood
from .recipe import Arrays

# Ways in which guesses can lie among the times: the quantile at the centre of the engaged times and of the
# guesses, the share engaged, and each state's SD over that of all times.
_SPLITS = {
    "a small fast cluster": (0.55, 0.03, 0.9, 0.8, 0.5),
    "a broad background": (0.55, 0.4, 0.7, 0.6, 1.3),
    "two halves": (0.75, 0.25, 0.5, 0.6, 0.6),
    "the majority": (0.95, 0.4, 0.15, 0.5, 0.8),
}


def mixture_starts(likelihood: TrialLikelihood, data: Trials) -> list[Arrays]:
    """Each split of the times, with errors as guesses or not; and each condition as the split."""
    spread, is_shifted = max(np.log(data.outcome).std(), 0.05), "shift" in likelihood.scalars

    def start(split: tuple[float, ...], p_correct: float, **others: float) -> Arrays:
        engaged, guess = np.quantile(data.outcome, split[:2])
        share = 0.4 if is_shifted else 0.0  # of the engaged median, that the shift takes
        values = {
            "engaged_Intercept": np.log((1 - share) * engaged),
            "guess_Intercept": np.log(min(guess, 0.8 * GUESS_RATIO * engaged) if is_shifted else guess)
            - 0.01,
            "shift": share * engaged,
            "p_engaged": split[2],
            "engaged_sigma": split[3] * spread / (1 - share),
            "guess_sigma": split[4] * spread,
            "p_correct": p_correct,
        }
        values |= {CENTRED + name: value for name, value in values.items()}
        values |= dict.fromkeys(effect_names(data.groups), 0.0) | others
        return {name: np.asarray(value) for name, value in values.items()}

    accuracies = (0.85, 0.99) if likelihood.has_accuracy else (0.99,)
    engagement = data.predictors["engagement"]
    starts = [start(split, p_correct) for split in _SPLITS.values() for p_correct in accuracies]
    for term, column in zip(engagement.terms, engagement.matrix.T, strict=True):
        for sign in (1, -1) if term != "Intercept" else ():
            slope = {f"engagement_{term}": sign * per_unit(column, 4.0)}
            starts.append(start(_SPLITS["two halves"], accuracies[0], **slope))
    return starts
