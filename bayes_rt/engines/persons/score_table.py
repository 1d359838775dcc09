"""The graph of a grid of abilities, and of every score's log probability on it, for any score part."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pytensor
import pytensor.tensor as pt

from ...backend.aliases import Graph
from ...backend.lanes import LANES
from ...backend.log_probabilities import without_gradient
from ...backend.pytensor_ops import Derive
from ...data.patterns import starts
from ...parts.tests.composition import ItemModel
from ...parts.tests.observed import Observed
from ...parts.tests.populations import prior_means
from ...parts.tests.response_functions import PER_STEP, ResponseFunction

# Times move an ability too, by as much as the speed that they show is extreme.
_REACH_IN_SDS, _TIMED_REACH_IN_SDS = 7.0, 9.0
# In units of the population's precision: what a step adds at a slope of 1.7, and room for a slope of 4.
_PRECISION_OF_STEP, _PRECISION_BEYOND = 0.7, 12.0
# Groups and covariates stretch the range by an amount that only the parameters tell.
STRETCH = 1.4


def score_table(model: ItemModel, p: Mapping[str, Graph], nodes: Graph) -> pt.TensorVariable:
    """A row of log probabilities for each score of each column. `nodes` is one row, or one a column."""
    sizes, kinds = model.columns.sizes, dict[tuple[ResponseFunction, int], list[int]]()
    for column, function in enumerate(model.functions):
        kinds.setdefault((function, int(sizes[column])), []).append(column)
    tables = []
    for (function, size), members in kinds.items():
        steps = starts(sizes - 1)[members, None] + np.arange(size - 1)
        values = {
            name: p[name][pytensor.shared(steps if name == PER_STEP else np.array(members))]
            for name in function.parameters
        }
        ability = nodes[None] if nodes.ndim == 1 else nodes[pytensor.shared(np.array(members))]
        tables.append(pt.stack(function.graphs(ability, values, size), axis=1).reshape((-1, nodes.shape[-1])))
    if len(tables) == 1:
        return tables[0]
    listed = np.concatenate(list(kinds.values()))
    return pt.concatenate(tables)[
        pytensor.shared(np.argsort(np.repeat(listed, sizes[listed]), kind="stable"))
    ]


def even_nodes(low: Graph, high: Graph, count: Graph) -> pt.TensorVariable:
    """About `count` nodes over each range. The integral does not depend on them, so no gradient does."""
    low, high = (without_gradient(end[..., None]) for end in (low, high))
    count = pt.ceil(count / LANES).astype("int64") * LANES
    return low + (high - low) * (pt.arange(count) / (count - 1))


def _most_steps(responses: np.ndarray, n_categories: np.ndarray) -> int:
    answered = (responses[..., 0] if responses.ndim == 3 else responses) >= 0
    return int((answered * (n_categories - 1).astype(np.int8)).sum(1, dtype=np.int64).max())


def ability_grid(
    model: ItemModel, p: Mapping[str, Graph], observed: Observed, resolution: Any, widen: Graph
) -> pt.TensorVariable:
    """Nodes for every person of a model with one ability.

    Their number follows from the data, since a graph has fixed shapes. It suits steep items, and both the
    sampler and the integrator raise the resolution where it does not suffice.
    """
    means = prior_means(observed, p, "ability") if "ability_effect" in p else p["ability_mean"]
    reach = widen * (_REACH_IN_SDS if model.times is None else _TIMED_REACH_IN_SDS)
    steps = Derive(_most_steps, "int64", 0)(observed.responses, observed.n_categories)
    varied = len(model.population.groups) > 1 or "ability_effect" in p
    per_sd = resolution * (STRETCH if varied else 1) * pt.sqrt(_PRECISION_BEYOND + _PRECISION_OF_STEP * steps)
    margin = reach * p["ability_sd"].max()
    return even_nodes(means.min() - margin, means.max() + margin, 2 * reach * per_sd)


def is_fine_enough(table: np.ndarray, sharpest_bend: float = 0.3) -> bool:
    """Whether the nodes follow every curve, where it has weight: by default to 1e-8 of the integral."""
    return not (
        (np.abs(np.diff(table, 2)) > sharpest_bend) & (np.minimum(table[:, 2:], table[:, :-2]) > -20)
    ).any()
