"""Models of an experiment's trials."""

import bayes_rt as brt

from . import CROSSED, square

SHIFTED = {"family": "shifted_lognormal", "time_unit": "ms"}
MIXTURE = {"time_unit": "ms", "correct": "acc", "engaged": "x + (1|subj)", "engagement": "x"}
MODELS = {
    "mixed_model": lambda: brt.mixed_model(CROSSED, square(16, 8), time_unit="ms"),
    "bernoulli": lambda: brt.mixed_model("acc ~ x + (x|subj) + (1|item)", square(12, 8), family="bernoulli"),
    "shifted_lognormal": lambda: brt.mixed_model(CROSSED, square(16, 8), sigma="x", **SHIFTED),
    "censored": lambda: brt.mixed_model("rt ~ x + (x|subj)", square(8, 12), time_unit="ms", time_limit=2000),
    "joint_model": lambda: brt.joint_model(
        square(8, 16), time="rt ~ x + (1|subj)", accuracy="acc ~ x + (1|subj)", time_unit="ms"
    ),
    "guessing_mixture": lambda: brt.guessing_mixture(
        square(6, 40), guess="(1|subj)", family="lognormal", **MIXTURE
    ),
    "shifted_mixture": lambda: brt.guessing_mixture(square(6, 40), accuracy="x", **MIXTURE),
}
