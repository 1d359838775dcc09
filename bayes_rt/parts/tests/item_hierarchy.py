"""What ties scores to times over the items: easiness and time intensity, pooled as a pair."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pytensor.tensor as pt

from ...backend.pytensor_ops import Derive
from ...priors import Prior, PriorTable
from ..variables import CORRELATION, POSITIVE, given_first, log_unit_shift, named, normal_effects, parameter
from .items import add_dim, per_step
from .part import Graphs
from .scores import DISCRIMINATION, STEP_OFFSET, Steps

_PAIR = ("easiness", "time_intensity")


@dataclass(frozen=True, eq=False)
class PooledSteps(Steps):
    """Steps about an easiness, which is bivariate normal with the item's time intensity."""

    time_unit: str | None

    @property
    def equations(self) -> tuple[str, ...]:
        return (
            *super().equations,
            "easiness = -discrimination * mean difficulty"
            if self.model.slopes
            else "easiness = -mean difficulty",
            "(easiness, time_intensity) ~ bivariate normal: item_mean, item_sd, item_corr",
        )

    @property
    def _is_paired(self) -> bool:
        return self.items.for_times is self.items

    def defaults(self) -> dict[str, Any]:
        intensity = 3 + log_unit_shift(self.time_unit)
        # Where only the scores' side of some items is fixed, the pairs are incomplete.
        unpaired = {} if self._is_paired else {"time_intensity": Prior("Normal", mu=intensity, sigma=1.5)}
        if not self.items.free:
            return unpaired
        return {
            **({"discrimination": DISCRIMINATION} if self.model.slopes else {}),
            **({"step_offset": STEP_OFFSET} if (self.items.free_steps > 1).any() else {}),
            "item_mean": Prior("Normal", mu=[0, intensity], sigma=1.5),
            "item_sd": Prior("LogNormal", mu=[0.2, -0.7], sigma=0.6),
            "item_corr": Prior("LKJ", eta=2),
            **dict.fromkeys(_PAIR),
            **unpaired,
        }

    def idle(self, priors: PriorTable) -> dict[str, str]:
        stated = [name for name in _PAIR if name in priors]
        idle = [[], ["item_corr"], ["item_corr", "item_mean", "item_sd"]][len(stated)]
        return dict.fromkeys(idle, f"A prior for {' and '.join(stated)} replaces the item hierarchy")

    def variables(self, priors: PriorTable, observed: Mapping[str, Any]) -> Graphs:
        n_steps, slope = self.items.free_steps, self.slopes(priors)
        intercept = intensity = pt.zeros(0)
        if self.items.free:
            easiness, intensity = self._pair(priors, observed)
            intercept = per_step(easiness, n_steps) - per_step(slope, n_steps) * self.offsets(priors)
            named("difficulty", -intercept / per_step(slope, n_steps), self.items.steps_dim())
        if not self._is_paired:
            intensity = parameter(priors, "time_intensity", "item")
        scores = self.items.with_known({"discrimination": slope, "intercept": intercept})
        return scores | self.items.for_times.with_known({"time_intensity": intensity})

    def _pair(self, priors: PriorTable, observed: Mapping[str, Any]) -> list[Any]:
        pooled, items = [name for name in _PAIR if name not in priors], self.items.dim()
        variables = {
            name: parameter(priors, name, items) for name in _PAIR[: 1 + self._is_paired] if name in priors
        }
        if pooled:
            place = _PAIR.index(pooled[0])
            if len(pooled) == 1:
                priors = priors | {name: _component(priors[name], place) for name in ("item_mean", "item_sd")}
            dim = add_dim("item_parameter", pooled)
            mean, sd = parameter(priors, "item_mean", dim), parameter(priors, "item_sd", dim, POSITIVE)
            crude = Derive(crude_item_estimates, "float64", 2)(
                observed["responses"], observed["n_categories"]
            )
            if self.items.known is not None:
                crude = crude[:, np.flatnonzero(self.items.is_free)]
            # Time intensities lead, since the data pin them down. Easiness, given them, can then be
            # non-centred where a high correlation leaves it little room, which would otherwise be a funnel.
            place = _PAIR.index(pooled[-1])
            estimates = (crude[2 * place], crude[2 * place + 1])
            first = variables[pooled[-1]] = normal_effects(pooled[-1], mean[-1], sd[-1], items, estimates)
            if len(pooled) == 2:
                correlation = parameter(priors, "item_corr", None, CORRELATION)
                shift, spread = given_first(first - mean[1], sd[1], correlation, sd[0])
                variables[pooled[0]] = normal_effects(
                    pooled[0], mean[0] + shift, spread, items, (crude[0], crude[1])
                )
        return [variables.get(name) for name in _PAIR]


def _component(prior: Any, index: int) -> Any:
    def one(value: Any) -> Any:
        return value[index] if isinstance(value, tuple) and len(value) == len(_PAIR) else value

    if isinstance(prior, Prior):
        return Prior(prior.distribution, **{name: one(value) for name, value in prior.parameters.items()})
    return one(prior)


def crude_item_estimates(responses: np.ndarray, n_categories: np.ndarray) -> np.ndarray:
    """Rows: the estimate and precision of easiness, then those of time intensity."""
    scores, times, top = responses[..., 0], responses[..., 1], n_categories - 1
    possible = (scores >= 0).sum(0) * top
    share = (np.maximum(scores, 0).sum(0) + 0.5) / (possible + 1)
    n_times = (times > 0).sum(0)
    log_times = np.log(times, out=np.zeros(times.shape), where=times > 0)
    mean = log_times.sum(0) / np.maximum(n_times, 1)
    # One imagined time, half a log unit off, keeps the precision finite.
    variance = (np.maximum((log_times**2).sum(0) - n_times * mean**2, 0) + 0.25) / np.maximum(n_times, 1)
    # Abilities spread the scores, which flattens the logit by about a fifth and lowers its precision.
    easiness = 1.2 * np.log(share / (1 - share)), possible * share * (1 - share) / 1.5
    return np.stack([*easiness, mean, n_times / variance])
