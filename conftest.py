"""The simulated data and fits that the examples in docstrings use."""

import functools

import pandas as pd
import pytest

import bayes_rt as brt

CONDITIONS = {"x": [-0.5, 0.5], "a": ["low", "high"], "b": ["near", "far"]}


def _fit(model):
    return brt.sample(model, random_seed=1)


def _tests():
    from simulated import rating_scale, timed_test

    data, ratings = timed_test(brt.hm, 200, 6, seed=1)[0], rating_scale(brt.pcm, 200, 6, 3, seed=1)[0]
    scales = {"reading": ratings.items[:3], "writing": ratings.items[3:]}
    models = {"hm": brt.hm(data), "bihm": brt.bihm(data), "scales": brt.pcm(ratings, scales=scales)}
    return {"data": data} | {f"{name}_fit": _fit(model) for name, model in models.items()}


def _trials(build, conditions, items, truth):
    design = brt.latin_square(
        subjects=8, items=items, conditions={name: CONDITIONS[name] for name in conditions}
    )
    return build(brt.simulate(build(design), truth, random_seed=1))


def _experiments():
    def mixed(formula):
        return functools.partial(brt.mixed_model, formula, time_unit="ms")

    usual = {"Intercept": 6, "sigma": 0.3, "sd": 0.1}
    model = _trials(mixed("rt ~ x + (x|subj)"), "x", 16, usual | {"x": 0.05})
    mixture = functools.partial(brt.guessing_mixture, time_unit="ms", correct="acc", engaged="x + (1|subj)")
    guesses = {"engaged_Intercept": 6.2, "engaged_x": 0.05, "engaged_sigma": 0.25, "shift": 150, "sd": 0.1}
    guesses |= {"guess_Intercept": 5.2, "guess_sigma": 0.3, "p_engaged": 0.8, "p_correct": 0.95}
    return {
        "model": model,
        "mixed_fit": _fit(model),
        "factorial_fit": _fit(_trials(mixed("rt ~ a * b + (1|subj)"), "ab", 16, usual)),
        "mixture_fit": _fit(_trials(mixture, "x", 80, guesses)),
    }


@functools.cache
def _examples():
    return {"brt": brt, "pd": pd} | _tests() | _experiments()


@pytest.fixture(autouse=True)
def _example_names(request, monkeypatch):
    if isinstance(request.node, pytest.DoctestItem):
        monkeypatch.chdir(request.getfixturevalue("tmp_path"))
        request.node.dtest.globs.update(_examples())
