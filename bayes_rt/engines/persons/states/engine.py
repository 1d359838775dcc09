"""How a model's data and parameters reach the kernel that sums over states."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pytensor.tensor as pt

from ....backend.aliases import Graph
from ....backend.kernels import evaluate
from ....parts.tests.items import BY_SCORE
from ....parts.tests.observed import Observed
from ....parts.tests.part import Assumption
from ....parts.tests.populations import prior_means
from ....parts.tests.time_shapes import bent_moments
from .. import moments as col
from ..engine import Arrangement
from ..general import General
from ..score_table import ability_grid, score_table
from ..tuned import times_by_cell
from . import layout
from .density import summed_states

_READS = (
    *("ability_mean", "ability_effect", "speed_mean", "speed_effect", "guess_correct"),
    *("time_intensity", "time_sd", *BY_SCORE),
)
# Here each node of ability costs a row of speeds, so the grid starts with less to spare. It still suits
# slopes of 3, and the sampler and the integrator refine it for steeper items.
_COARSER = 0.65


class States(General):
    """Ability and speed on a plane of nodes, with any table of probabilities and any time part."""

    assumes = frozenset({Assumption.ONE_ABILITY, Assumption.NO_GENERAL_FACTOR})
    density = summed_states

    @property
    def reads(self) -> frozenset[str]:
        return frozenset({*layout.PARAMETERS, *_READS, *self.model.score_parameters})

    def _visible(self, observed: Observed) -> tuple[np.ndarray, np.ndarray]:
        scores, times = self.model.visible(observed).split()
        assert times is not None
        return scores, times

    def arrange(self, observed: Observed, merge: bool, list_guesses: bool = False) -> Arrangement:
        assert self.model.times is not None
        packed = layout.arrange(
            *self._visible(observed),
            *observed[1:5],
            by_score=self.model.times.by_score is not None,
            skewed=self.model.times.skewed is not None,
            guessing=self.model.rapid_guessing is not None,
            list_guesses=list_guesses,
        )
        return Arrangement(packed, np.arange(len(observed.groups)), len(observed.groups))

    def inputs(self, p: Mapping[str, Graph], observed: Observed, resolution: Any, widen: Graph) -> list[Any]:
        nodes, values = ability_grid(self.model, p, observed, _COARSER * resolution, widen), dict(p)
        if "time_skew" in p:
            mean, sd = bent_moments(p["time_skew"], p["time_tail"], pt.exp)
            values |= {"time_skew": p["time_skew"] / p["time_tail"], "time_tail": 1 / p["time_tail"]}
            values |= {"time_sd": p["time_sd"] / sd, "residual_mean": mean}
        values = times_by_cell(values, self.model.columns.sizes, ("time_skew", "time_tail", "residual_mean"))
        if self.model.rapid_guessing is not None:
            values["guess_log_probability"] = self.model.rapid_guessing.log_probabilities(p["guess_correct"])
        values |= {
            "prior_ability": prior_means(observed, p, "ability"),
            "prior_speed": prior_means(observed, p, "speed"),
            "time_location": values["time_intensity"] - values["time_sd"] * values.get("residual_mean", 0.0),
            "time_scale": values["time_sd"],
            "resolution": resolution,
            "n_nodes": nodes.size,
            "nodes": nodes,
            "table": score_table(self.model, p, nodes),
        }
        return [values[name] for name in layout.PARAMETERS if name in values]

    def guess_cells(self, observed: Observed) -> tuple[np.ndarray, np.ndarray]:
        """The person and the column of each response that `guesses` lists."""
        return layout.ordered_responses(*self._visible(observed), by_score=False, guessing=True)[:2]

    def guesses(
        self, values: list[np.ndarray], arranged: Arrangement, n_responses: int, rng: np.random.Generator
    ) -> np.ndarray:
        """Each response's probability of being a guess: a row overall, and one given a draw of its person.

        The arrangement must have been made with `list_guesses`.
        """
        size = arranged.n_rows * col.WIDTH
        report = np.zeros(size + 2 * n_responses)
        noise = report[:size].reshape(-1, col.WIDTH)[:, col.UNIFORM_NOISE : col.UNIFORM_NOISE + 2]
        noise[:] = rng.random(noise.shape)
        flat = np.concatenate([np.ravel(value) for value in values])
        if not np.isfinite(evaluate(self.density.address, flat, arranged.packed, report)[0]):
            raise ValueError("The persons cannot be integrated out at these parameters.")
        return report[size:].reshape(-1, 2).T
