"""Models of scores alone."""

import bayes_rt as brt

from . import rated

MODELS = {
    "pcm": lambda: brt.pcm(rated(groups=2)),
    "rsm": lambda: brt.rsm(rated((4, 4, 4, 4))),
    "gpcm": lambda: brt.gpcm(rated()),
    "grm": lambda: brt.grm(rated()),
}
MODELS |= {
    "3pl": lambda: brt.gpcm(brt.persons_by_items(persons=150, items=6), guessing=True),
    "raters": lambda: brt.pcm(brt.persons_by_items(persons=60, items=3, categories=3, raters=4)),
    "scales": lambda: brt.pcm(
        brt.persons_by_items(persons=100, items=6, categories=3),
        scales={"a": ["item1", "item2", "item3"], "b": ["item4", "item5", "item6"]},
    ),
}
