"""The general engine, for any score part.

PyTensor builds and differentiates the small table of log probabilities. The kernel sums it over the persons
and returns their expected counts, which are the gradient by that table.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pytensor.tensor as pt

from ...backend.aliases import Graph
from ...parts.tests.observed import Observed
from ...parts.tests.part import Assumption
from . import density, layout
from .engine import Arrangement, Engine, Noise, Posteriors
from .score_table import ability_grid, is_fine_enough, score_table
from .tuned import Line, integrate_by_table


class General(Engine):
    """Ability on a line of nodes with any table of probabilities, and speed in closed form."""

    assumes = Line.assumes - {Assumption.LOGISTIC_STEPS}
    density = density.one_factor

    @property
    def reads(self) -> frozenset[str]:
        return frozenset({*layout.FIELDS, *self.model.score_parameters})

    def arrange(self, observed: Observed, merge: bool) -> Arrangement:
        every_column = np.ones(len(observed.n_categories), bool)
        return layout.arrange(
            self.model.visible(observed), every_column, by_sum=False, general=False, merge=merge
        )

    def inputs(self, p: Mapping[str, Graph], observed: Observed, resolution: Any, widen: Graph) -> list[Any]:
        nodes = ability_grid(self.model, p, observed, resolution, widen)
        # The table holds all that the scores say, so their linear terms are 0.
        linear = pt.zeros((observed.n_categories.sum(),))
        others = [p[name] for name in layout.FIELDS[layout.ABILITY_MEAN :] if name in p]
        return [linear, *others, resolution, nodes.size, nodes, score_table(self.model, p, nodes)]

    def integrate(self, values: list[np.ndarray], arranged: Arrangement, noise: Noise) -> Posteriors | None:
        *_, nodes, table = values
        posteriors = integrate_by_table(self, values, arranged, noise) if is_fine_enough(table) else None
        if posteriors is None:
            return None
        mean, square = posteriors.moments["ability"].T[:2]
        return posteriors if (square - mean**2).min() > 0.8 * (nodes[1] - nodes[0]) ** 2 else None
