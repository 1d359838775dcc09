"""The answers that an item's curves speak of."""

from dataclasses import replace

import numpy as np

from ...engines.persons.integrator import Integrator
from ...engines.persons.states.engine import States
from ..persons.answers import Scoring


def engaged_answers(scoring: Scoring) -> Scoring:
    """The scoring without rapid guesses and without the scores that time-outs hide, if the model has such.

    Which responses were guesses is drawn once from their posterior. To drop the likely ones instead would
    drop too many wrong answers.
    """
    model, data = scoring.model, scoring.data
    if model.times is None or not (model.times.hides_scores or model.rapid_guessing is not None):
        return scoring
    observed = model.observed(data)
    scores = np.array(model.visible(observed).split()[0])
    if model.rapid_guessing is not None:
        engine, rng = States(model), np.random.default_rng(0)
        person, item = engine.guess_cells(observed)
        values = Integrator(model, observed, engine=engine).values(scoring.parameters)
        arranged = engine.arrange(observed, merge=False, list_guesses=True)
        guessed = rng.random(len(item)) < engine.guesses(values, arranged, len(item), rng)[1]
        scores[person[guessed], item[guessed]] = -1
    return replace(scoring, data=data.with_outcomes(scores, data.times))
