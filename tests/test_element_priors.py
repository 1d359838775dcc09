"""Keys such as ability_mean[b], which give one element of a vector its own prior or value."""

import numpy as np
import pytest
from scipy import stats

import bayes_rt as brt
from bayes_rt import Prior
from bayes_rt.backend.numpy_program import Program

GROUPS = brt.persons_by_items(persons=30, items=3, groups=4)
TIMED = brt.persons_by_items(persons=30, items=3, time_unit="s")


def labels(model, name):
    return [f"{name}[{label}]" for label in model.coords[model.named_vars_to_dims[name][0]]]


def test_each_element_has_its_own_density_and_place():
    _, second, third = labels(brt.pcm(GROUPS), "ability_mean")
    priors = {
        "ability_mean": Prior("Normal", mu=[1, 2, 3], sigma=2),
        third: 7,
        second: Prior("Cauchy", alpha=0, beta=1),
    }
    model = brt.pcm(GROUPS, priors=priors)
    own, rest = model[second], model["ability_mean[...]"]
    values = {model.rvs_to_values[own]: np.array(0.5), model.rvs_to_values[rest]: np.array([-1.0])}
    (density,) = Program([model.logp([own, rest])])(values)
    assert density == pytest.approx(stats.cauchy.logpdf(0.5) + stats.norm(1, 2).logpdf(-1))
    drawn = brt.draw_parameters(model, {second: 0.5, "ability_mean[...]": -1}, random_seed=1)
    assert drawn["ability_mean"].tolist() == [-1, 0.5, 7]


def test_fixing_the_whole_overrides_an_element_s_prior():
    key = labels(brt.pcm(GROUPS), "ability_mean")[0]
    model = brt.pcm(GROUPS, priors={key: Prior("Normal", mu=0, sigma=0.2)})
    assert [rv.name for rv in model.recipe.rebuild({"ability_mean": 0}).free_RVs if "mean" in rv.name] == []


def test_an_element_of_a_hierarchy_that_is_half_replaced():
    priors = {"easiness": Prior("Normal", mu=0, sigma=1), "item_sd[time_intensity]": 0.25}
    assert not [rv for rv in brt.hm(TIMED, priors=priors).free_RVs if "item_sd" in rv.name]


@pytest.mark.parametrize(
    ("key", "value", "message"),
    [
        ("item_sd[easyness]", 1, r"Did you mean 'item_sd\[easiness\]'"),
        ("item_sd[easiness]", -1, "must lie between 0"),
        ("easiness[item1]", 0, "cannot have a prior of its own"),
        ("speed_sd[a]", 1, "cannot have a prior of its own"),
        ("sped[a]", 1, "Unknown prior"),
    ],
)
def test_a_key_is_never_ignored(key, value, message):
    with pytest.raises(ValueError, match=message):
        brt.hm(TIMED, priors={key: value})
