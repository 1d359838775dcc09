"""Models of a test's scores and times."""

import numpy as np

import bayes_rt as brt

from . import timed

# Each person misses one item of five.
ASKED = (np.arange(40)[:, None] + np.arange(5)) % 5 > 0

MODELS = {
    "hm": lambda: brt.hm(timed(200, 10)),
    "bihm": lambda: brt.bihm(timed(40, 5)),
    "hm_censored": lambda: brt.hm(timed(40, 5, time_limit=40, administered=ASKED)),
    "fix_bihm": lambda: brt.bihm(timed(40, 5), general="equal"),
    "hm_by_score": lambda: brt.hm(
        timed(40, 5, categories=(2, 2, 2, 3, 3), time_limit=40, administered=ASKED), times="by_score"
    ),
    "hm_rapid_guessing": lambda: brt.hm(timed(40, 4, time_limit=60), times="by_score", rapid_guessing=True),
    "bihm_by_score": lambda: brt.bihm(timed(30, 4, time_limit=60), times="by_score"),
}
