"""Bayes factors."""

import bayes_rt as brt

from . import CROSSED, square, timed

FACTORS = {
    "factor_mixed_model": lambda: (brt.mixed_model(CROSSED, square(16, 8), time_unit="ms"), {"x": 0}),
    "factor_bernoulli": lambda: (
        brt.mixed_model(CROSSED.replace("rt", "acc"), square(16, 8), family="bernoulli"),
        {"x": 0},
    ),
    "factor_hm_correlation": lambda: (brt.hm(timed(50, 4)), {"ability_speed_corr": 0}),
}
