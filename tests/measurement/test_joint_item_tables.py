"""Item and population tables of a model of scores and times."""

import arviz as az
import numpy as np
import pandas as pd
import pytest
from item_oracle import answers, random_table

import bayes_rt as brt


@pytest.fixture(scope="module")
def fit():
    rng = np.random.default_rng(1)
    scores = answers(rng, random_table(rng, ["2pl"] * 8), rng.normal(0, 1, 200)).assign(q7=1)
    times = pd.DataFrame(rng.lognormal(3 + rng.normal(0, 0.3, (200, 1)), 0.4, (200, 8))).add_prefix("t")
    data = brt.Responses.from_wide(scores.join(times), scores="q*", times="t*", time_unit="s")
    return brt.sample(brt.hm(data), random_seed=1, progress=False)


def test_item_table_equals_arviz_and_carries_the_flags(fit):
    table = brt.item_table(fit)
    for name in ("discrimination", "difficulty", "easiness", "time_intensity", "time_sd"):
        expected = az.summary(fit, var_names=[name], kind="stats", round_to="none")
        ours = table[[name, f"{name}_sd", f"{name}_lower", f"{name}_upper"]]
        np.testing.assert_allclose(ours, expected[["mean", "sd", "eti89_lb", "eti89_ub"]], atol=1e-3)
    assert "speed_loading" not in table
    assert "all right" in table.flag.iloc[-1]
    assert (table.flag.iloc[:-1] == "").all()


def test_population_table_equals_arviz(fit):
    table = brt.population_table(fit)
    names = ["item_mean", "item_sd", "item_corr", "speed_sd", "ability_speed_corr"]
    expected = az.summary(fit, var_names=names, round_to="none")
    assert set(table.index) == set(expected.index)
    ours = table.loc[expected.index, ["mean", "lower", "mcse", "r_hat", "ess_bulk"]]
    np.testing.assert_allclose(
        ours, expected[["mean", "eti89_lb", "mcse_mean", "r_hat", "ess_bulk"]], rtol=1e-6
    )
