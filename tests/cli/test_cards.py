import inspect
import re

import pandas as pd
import pytest
from contract_items import two_parameters

import bayes_rt as brt
from bayes_rt.models.builders import BUILDERS

STANDARD = pd.DataFrame({"z": [-1, 1, -1, 1]})
SECTIONS = ["Equations", "Identification", "Variables", "Default priors", "Options", "Limits", "References"]


def every_default(name):
    """The default priors of a model with all of its optional parts."""
    trials = brt.latin_square(subjects=4, items=4, conditions={"x": [-0.5, 0.5], "x2": [-0.5, 0.5]})
    if name == "mixed_model":
        return brt.default_priors(name, "rt ~ x + (x|subj) + (x|item)", trials, time_unit="ms")
    if name == "joint_model":
        formulas = {"time": "rt ~ x + (x|subj)", "accuracy": "acc ~ x + (1|subj)"}
        return brt.default_priors(name, trials, time_unit="ms", **formulas)
    if name == "guessing_mixture":
        parts = {"engaged": "x + (x|subj)", "guess": "x", "engagement": "x2"}
        return brt.default_priors(name, trials, time_unit="ms", correct="acc", **parts)
    if name == "item_model":
        fixed = {"discrimination": 1, "difficulty": 0}
        test = brt.persons_by_items(persons=4, items=2, groups=2)
        return brt.default_priors(brt.item_model(test, two_parameters, priors=fixed, covariates=STANDARD))
    test = brt.persons_by_items(persons=4, items=2, categories=3, time_unit="s", groups=2)
    rated = brt.persons_by_items(persons=4, items=2, raters=2)
    scored = [((rated,), {"scales": {"a": "item1", "b": "item2"}})]
    others = {
        "hm": [
            ((), {"speed_loadings": True}),
            ((), {"times": "by_score", "rapid_guessing": True, "guessing": True}),
        ],
        "bihm": [((), {"times": "by_score"})],
        "gpcm": [*scored, ((), {"guessing": True})],
    }
    priors = {}
    for arguments, options in [*others.get(name, scored), ((test,), {"covariates": STANDARD})]:
        priors |= brt.default_priors(name, *arguments, **options)
    return priors


@pytest.mark.parametrize("name", BUILDERS)
def test_a_card_has_every_section_and_the_real_default_priors(models, name):
    card = (models / f"{name}.md").read_text(encoding="utf-8")
    assert re.findall(r"(?m)^## (.*)", card) == SECTIONS
    rows = re.findall(r"(?m)^\| `(\w+)` \| `(Prior.*?)` \| (.*) \|$", card)
    assert {key: prior for key, prior, _ in rows} == {key: repr(p) for key, p in every_default(name).items()}
    options = set(inspect.signature(BUILDERS[name]).parameters) - {"data", "trials", "priors"}
    assert options <= set(re.findall(r"`(\w+)", card.split("## Options")[1].split("## Limits")[0]))
