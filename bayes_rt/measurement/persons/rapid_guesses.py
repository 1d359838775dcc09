"""Which responses of a test were rapid guesses."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
import xarray as xr

from ...engines.persons.integrator import Integrator
from ...engines.persons.states.engine import States
from ...models.record import each_draw, likelihood_draws
from .answers import prepare
from .scores import person_index


def guesses_in_test(
    fit: xr.DataTree, max_draws: int | None, rng: np.random.Generator
) -> tuple[pd.DataFrame, Iterator[np.ndarray]]:
    """A row for each response, and for one draw after another two rows of their probabilities of a guess.

    The second holds given a draw of each person, which is what makes a person's states independent.
    """
    scoring = prepare(fit)
    if scoring.model.rapid_guessing is None:
        raise ValueError("This needs a fit of guessing_mixture, or of hm with rapid_guessing=True.")
    data, engine = scoring.data, States(scoring.model)
    observed = scoring.model.observed(data)
    person, item = engine.guess_cells(observed)
    assert data.times is not None
    scores = data.scores[person, item]
    columns = {
        "person": person_index(data)[person],
        "item": pd.Categorical.from_codes(item, list(data.items)),
    }
    if data.groups is not None:
        columns["group"] = pd.Categorical.from_codes(data.groups[person], list(data.group_labels))
    columns |= {"score": pd.arrays.IntegerArray(scores, scores < 0), "time": data.times[person, item]}
    integrator = Integrator(scoring.model, observed, engine=engine)
    arranged = engine.arrange(observed, merge=False, list_guesses=True)
    draws = each_draw(likelihood_draws(fit, max_draws))
    return pd.DataFrame(columns), (
        engine.guesses(integrator.values(p), arranged, len(item), rng) for p in draws
    )
