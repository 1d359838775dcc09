"""Models of a test's scores and times."""

import numpy as np

import bayes_rt as brt

from . import timed

# Each person misses one item of five.
ASKED = (np.arange(40)[:, None] + np.arange(5)) % 5 > 0
# Under the default, a third of the tests would be mostly time-outs, which are slow to fit and say little.
BEFORE_THE_LIMIT = {"item_mean": brt.Prior("Normal", mu=[0, 3], sigma=[1.5, 0.3])}
BY_SCORE = {"times": "by_score", "priors": BEFORE_THE_LIMIT}

MODELS = {
    "hm": lambda: brt.hm(timed(200, 10)),
    "bihm": lambda: brt.bihm(timed(40, 5)),
    "hm_censored": lambda: brt.hm(timed(40, 5, time_limit=40, administered=ASKED)),
    "fix_bihm": lambda: brt.bihm(timed(40, 5), general="equal"),
    "hm_by_score": lambda: brt.hm(
        timed(40, 5, categories=(2, 2, 2, 3, 3), time_limit=40, administered=ASKED), **BY_SCORE
    ),
    "hm_rapid_guessing": lambda: brt.hm(timed(40, 4, time_limit=60), rapid_guessing=True, **BY_SCORE),
    "bihm_by_score": lambda: brt.bihm(timed(30, 4, time_limit=60), **BY_SCORE),
}
