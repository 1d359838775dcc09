"""Models of an experiment's trials."""

import bayes_rt as brt

from . import CROSSED, square

MODELS = {
    "guessing_mixture": lambda: brt.guessing_mixture(
        square(6, 40), time_unit="ms", correct="acc", engaged="x + (1|subj)", guess="(1|subj)", engagement="x"
    ),
    "mixed_model": lambda: brt.mixed_model(CROSSED, square(16, 8), time_unit="ms"),
}
