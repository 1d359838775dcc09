"""The calibration studies. `run.py` reads every module here.

A module may have `MODELS`, which maps a study's name to a function that returns a model, and `FACTORS`, which
maps a name to a function that returns the alternative and the null. Small designs are the hard case: their
posteriors are furthest from normal.
"""

import bayes_rt as brt

CROSSED = "rt ~ x + (x|subj) + (x|item)"


def timed(persons=50, items=5, **options):
    return brt.persons_by_items(persons=persons, items=items, time_unit="s", **options)


def rated(categories=(2, 3, 3, 4), **options):
    return brt.persons_by_items(persons=100, items=len(categories), categories=categories, **options)


def square(subjects, items):
    return brt.latin_square(subjects=subjects, items=items, conditions={"x": [-0.5, 0.5]})
