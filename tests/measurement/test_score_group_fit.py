"""S-X2 and its effect size, with and without missing answers."""

import itertools
import json

import numpy as np
import pandas as pd
import pytest
from given_fits import fit_at
from item_oracle import answers, curves, random_table
from scipy import stats
from timed_oracle import TimedCase

import bayes_rt as brt
from bayes_rt.measurement.items import score_groups
from bayes_rt.models.record import Record

MIXED = ["2pl", "3pl", "gpcm", "grm"]


def test_the_statistic_equals_pearsons_over_all_enumerated_patterns():
    rng, nodes = np.random.default_rng(0), np.linspace(-8, 8, 201)
    table = random_table(rng, ["2pl", "3pl", "2pl", "gpcm", "grm"], steps=2).eval(
        "difficulty = difficulty / 3"
    )
    frame, probabilities = answers(rng, table, rng.normal(size=20_000)), list(curves(table, nodes).values())
    patterns = pd.DataFrame(itertools.product(*(range(len(p)) for p in probabilities)), columns=frame.columns)
    chance = pd.Series(
        np.prod([p[k] for p, k in zip(probabilities, pattern, strict=True)], 0) @ stats.norm.pdf(nodes)
        for pattern in patterns.to_numpy()
    )
    fit = brt.item_fit(table, frame)
    for item in frame:
        observed = pd.crosstab(frame.sum(axis=1), frame[item]).iloc[1:-1]
        shares = pd.crosstab(patterns.sum(axis=1), patterns[item], chance, aggfunc="sum", normalize="index")
        expected = shares.iloc[1:-1].mul(observed.sum(axis=1), axis=0)
        assert fit.chi2[item] == pytest.approx(((observed - expected) ** 2 / expected).sum().sum(), rel=1e-4)
        assert fit.df[item] == (expected > 0).sum().sum() - len(expected)


@pytest.mark.parametrize("design", ["complete", "holes", "sparse", "booklets"])
def test_p_values_are_calibrated(design):
    rng, p_values = np.random.default_rng(1), []
    for _ in range(12):
        table = random_table(rng, MIXED * 6)
        frame = answers(rng, table, rng.normal(size=1500))
        blank = rng.random(frame.shape) < {"holes": 0.2, "sparse": 0.75}.get(design, 0)
        if design == "booklets":
            blank = np.arange(24) // 8 == np.arange(1500)[:, None] % 3
        p_values += list(brt.item_fit(table, frame.mask(blank)).p_value)
    assert stats.kstest(p_values, "uniform").pvalue > 0.001
    assert np.sum(np.less(p_values, 0.05)) <= stats.binom.ppf(0.999, len(p_values), 0.05)


@pytest.mark.parametrize("missing", [0, 0.4])
def test_a_curve_of_the_wrong_shape_is_flagged_where_infit_is_blind(missing):
    rng = np.random.default_rng(2)
    table, theta = random_table(rng, ["2pl"] * 40).assign(discrimination=1.5), rng.normal(size=5000)
    table.loc[0, ["discrimination", "difficulty"]] = 0.6, 0
    frame = answers(rng, table, theta)
    # A bend that is even about 0 leaves the best slope and level as they are.
    gap = 0.08 * (np.minimum(theta**2, 3) - 0.87)
    frame["q0"] = (rng.random(5000) < curves(table, theta)["q0"][1] + gap).astype(int)
    fit = brt.item_fit(table, frame.mask(rng.random(frame.shape) < missing))
    assert abs(fit.infit["q0"] - 1) < 0.02
    assert fit.flag["q0"] and fit.rmsd.idxmax() == "q0" and fit.flag.sum() <= 5
    # Sum scores blur ability, so the size lies a little below that of the true gap.
    assert 0.6 * gap.std() < fit.rmsd["q0"] < 1.1 * gap.std()


def adaptive(rng, table, frame, length):
    """The answers to items that are picked, one by one, near the ability that the earlier ones suggest."""
    nodes, persons = np.linspace(-4, 4, 41), np.arange(len(frame))
    probabilities = np.array(list(curves(table, nodes).values()))
    weights, seen = np.tile(stats.norm.pdf(nodes), (len(frame), 1)), np.zeros(frame.shape, bool)
    for _ in range(length):
        distance = np.abs((weights @ nodes / weights.sum(1))[:, None] - table.difficulty.to_numpy())
        item = (distance + rng.random(frame.shape) + 99 * seen).argmin(1)
        seen[persons, item] = True
        weights *= probabilities[item, frame.to_numpy()[persons, item]]
    return frame.where(seen)


def test_an_adaptive_test_flags_its_flat_item_and_few_others():
    rng, sound = np.random.default_rng(3), []
    for _ in range(5):
        table = random_table(rng, ["2pl"] * 40)
        table.loc[0, ["discrimination", "difficulty"]] = 1.5, 0
        truth = table.assign(discrimination=table.discrimination.mask(table.item == "q0", 0.6))
        fit = brt.item_fit(table, adaptive(rng, table, answers(rng, truth, rng.normal(size=3000)), 12))
        assert fit.flag["q0"] and fit.rmsd["q0"] > 0.05 and set(fit.test) == {"LM"}
        sound += list(fit.p_value[1:].dropna())
    assert np.sum(np.less(sound, 0.05)) <= stats.binom.ppf(0.999, len(sound), 0.05)
    assert stats.kstest(sound, "uniform").pvalue > 0.001


def test_sat12_has_mirts_flags(reference_data):
    peer = json.loads((reference_data / "sat12_3pl.json").read_text())
    right = (pd.read_csv(reference_data / "sat12.csv") == peer["key"]).astype(int)
    model = brt.gpcm(brt.Responses.from_wide(right, scores="Item*"))
    fit = brt.item_fit(brt.sample(model, chains=2, random_seed=1, progress=False))
    mirt = pd.DataFrame(peer["s_x2_of_2pl"]).set_index("item")
    assert list(fit.index[fit.flag]) == list(mirt.index[mirt["p.S_X2"] < 0.05])
    assert (fit.chi2 - mirt.S_X2).abs().median() < 0.5
    assert (fit.df - mirt["df.S_X2"]).abs().max() <= 1


def test_rapid_guesses_are_not_taken_for_misfit():
    case = TimedCase(persons=3000, items=12, rapid_guessing=True, skewed_times=False)
    covariates = case.model.population.covariates
    fit = fit_at(Record("hm", case.options, {}, case.data, covariates), case.p)
    table = brt.item_fit(fit)
    assert table.n_answered.mean() < 0.9 * 3000
    assert table.infit_t.abs().max() < 3.5 and table.rmsd.max() < 0.04
    assert brt.item_fit(brt.item_table(fit), case.data).rmsd.max() > 0.08


def test_a_long_bihm_needs_only_some_nodes_and_a_few_at_a_time(monkeypatch):
    case = TimedCase(brt.bihm, persons=60, items=24)
    case.p |= {"discrimination": np.full(24, 2.0), "general_score_loading": np.full(24, 2.5)}
    data = case.family.simulate(case.data, case.p, np.random.default_rng(1))[0]
    fit = fit_at(
        brt.bihm(data).recipe.record, case.p | {"ability_effect": np.zeros(0), "speed_effect": np.zeros(0)}
    )
    thinned = brt.item_fit(fit)["chi2"]
    monkeypatch.setattr(score_groups, "_nodes", lambda scoring, grid: np.arange(len(grid.ability)))
    monkeypatch.setattr(score_groups, "_BLOCK_CELLS", 3_000_000)
    np.testing.assert_allclose(thinned, brt.item_fit(fit)["chi2"], rtol=1e-4)
