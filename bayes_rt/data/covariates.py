"""Person-level predictors of ability."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True, eq=False)
class Covariates:
    """Person-level predictors."""

    matrix: np.ndarray
    names: tuple[str, ...]
