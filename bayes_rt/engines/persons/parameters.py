"""The one form in which every test model hands its parameters to the likelihood."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np


class ItemModelParameters(NamedTuple):
    """Parameters of the most general test model; each shipped model leaves some empty or constant.

    ::

        logit of step h = discrimination * ability + general_score_loading * general + intercept_h
        log time = time_intensity - speed_loading * speed + general_time_loading * general
                   + Normal(0, time_sd)
        ability ~ Normal(ability_mean[group] + covariates @ ability_effect, ability_sd[group])
        speed ~ Normal(speed_mean[group] + covariates @ speed_effect, speed_sd)

    Ability and speed have the correlation `ability_speed_corr`, and the general factor is an independent
    Normal(0, 1). Every field is a vector, of length 0 where the model lacks that part, and may have a
    leading axis of draws.
    """

    discrimination: Any  # per item
    intercept: Any  # per step, item after item
    ability_mean: Any  # per group
    ability_sd: Any  # per group
    ability_effect: Any  # per covariate
    time_intensity: Any  # per item
    time_sd: Any  # per item
    speed_loading: Any  # per item
    speed_mean: Any  # per group
    speed_sd: Any  # one value
    speed_effect: Any  # per covariate
    ability_speed_corr: Any  # one value
    general_score_loading: Any  # per item
    general_time_loading: Any  # per item

    @classmethod
    def of(cls, values: Mapping[str, np.ndarray]) -> "ItemModelParameters":
        """From arrays by name, of which those that the model lacks may be left out."""
        empty = np.empty((*values["intercept"].shape[:-1], 0))
        return cls(*(values.get(name, empty) for name in cls._fields))

    def at(self, draws: Any) -> "ItemModelParameters":
        """One draw, or a selection of draws."""
        return ItemModelParameters(*(values[draws] for values in self))
