"""Models of scores alone."""

import bayes_rt as brt

from . import rated

MODELS = {
    "pcm": lambda: brt.pcm(rated(groups=2)),
    "rsm": lambda: brt.rsm(rated((4, 4, 4, 4))),
    "gpcm": lambda: brt.gpcm(rated()),
    "grm": lambda: brt.grm(rated()),
}
