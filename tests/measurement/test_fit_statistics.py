"""Item, pair and person fit: quiet when the model holds, and loud when it does not."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from given_fits import fit_at, simulated
from item_oracle import answers, curves, random_table
from scipy import stats

import bayes_rt as brt
from bayes_rt.measurement.persons import answers as scoring
from bayes_rt.measurement.persons.person_fit import _skewed_cdf

MIXED = ["2pl", "3pl", "gpcm", "grm"]


def with_holes(rng, frame, share):
    return frame.mask(rng.random(frame.shape) < share)


@pytest.mark.parametrize("missing", [0.3, 0.95])
def test_item_fit_and_the_pair_test_equal_their_definitions(missing):
    rng = np.random.default_rng(1)
    table, nodes = random_table(rng, MIXED * 2), np.linspace(-9, 9, 601)
    frame = answers(rng, table, rng.normal(size=2000))
    frame = with_holes(rng, frame, missing)
    weights = np.tile(stats.norm.pdf(nodes), (len(frame), 1))
    probabilities = curves(table, nodes)
    for item, p in probabilities.items():
        weights *= np.vstack([p, np.ones(601)])[frame[item].fillna(-1).astype(int)]
    weights /= weights.sum(1, keepdims=True)
    fit, residuals = brt.item_fit(table, frame), {}
    for item, p in probabilities.items():
        mean, seen = np.arange(len(p)) @ p, frame[item].notna().to_numpy()
        variance = (p * (np.arange(len(p))[:, None] - mean) ** 2).sum(0)
        residuals[item] = frame[item].to_numpy()[:, None] - mean
        squares = (weights * residuals[item] ** 2)[seen]
        assert fit.infit[item] == pytest.approx(squares.sum() / (weights[seen] @ variance).sum(), rel=1e-5)
        assert fit.outfit[item] == pytest.approx((squares / variance).sum() / seen.sum(), rel=1e-4)
    pairs = brt.local_dependence(table, frame).query("n > 2")
    ratios = []
    for pair in pairs.itertuples():
        products = pd.Series((weights * residuals[pair.item_1] * residuals[pair.item_2]).sum(1)).dropna()
        assert pair.n == len(products)
        self_normalised = products.sum() / np.sqrt((products**2).sum())
        assert abs(pair.z) < abs(self_normalised) + 0.05
        ratios.append(pair.z / self_normalised)
    assert np.median(ratios) > 0.85


def test_blocks_of_persons_change_nothing(monkeypatch):
    rng = np.random.default_rng(2)
    record, values, _ = simulated(rng, "hm", 300, [2, 3] * 3, groups=2, covariate=True, missing=0.2, limit=30)
    fit = fit_at(record, values)
    functions = (brt.person_scores, brt.item_fit, brt.local_dependence, brt.person_fit, brt.observed_means)
    whole = [function(fit) for function in functions]
    monkeypatch.setattr(scoring, "_BLOCK_CELLS", 2000)
    for function, expected in zip(functions, whole, strict=True):
        pd.testing.assert_frame_equal(function(fit), expected, atol=1e-5)


@pytest.mark.parametrize(
    ("builder", "options"),
    [("pcm", {"groups": 2, "covariate": True}), ("grm", {}), ("hm", {"limit": 30}), ("bihm", {})],
)
def test_items_that_fit_are_left_alone(builder, options):
    rng = np.random.default_rng(3)
    record, values, _ = simulated(rng, builder, 10_000, [2, 2, 4] * 4, missing=0.2, **options)
    fit = fit_at(record, values)
    assert (brt.item_fit(fit)[["infit_t", "outfit_t"]].abs() < 3.5).all(axis=None)
    z = brt.local_dependence(fit).z
    assert abs(z.mean()) < 0.4 and 0.7 < z.std() < 1.25
    means, table = brt.observed_means(fit), brt.item_table(fit)
    on_curve = [
        np.arange(len(p := curves(table[table.item == item], rows.ability.to_numpy())[item])) @ p
        for item, rows in means.groupby("item", sort=False)
    ]
    np.testing.assert_allclose(means.expected, np.concatenate(on_curve), atol=1e-4)
    np.testing.assert_allclose(means.groupby("item", sort=False).n.sum(), (record.data.scores >= 0).sum(0))
    gaps = (means.observed - means.expected) / means.observed_se
    assert gaps.abs().max() < 4 and 0.5 < gaps.std() < 1.3


def test_a_flat_item_and_a_copied_item_are_found():
    rng = np.random.default_rng(4)
    table = random_table(rng, ["rasch"] * 20)
    frame = answers(rng, table, rng.normal(size=1500))
    frame["q0"] = rng.permutation(frame.q0)
    frame["q2"] = frame.q2.where(rng.random(1500) > 0.3, frame.q1)
    frame = with_holes(rng, frame, 0.2)
    fit = brt.item_fit(table, frame)
    assert (fit.drop(index="q2").filter(regex="fit|rmsd").idxmax() == "q0").all() and fit.infit_t["q0"] > 5
    assert brt.local_dependence(table, frame).query("flag")[["item_1", "item_2"]].values.tolist() == [
        ["q1", "q2"]
    ]
    means = brt.observed_means(table, frame).query("item == 'q0'")
    assert means.observed_lower.iloc[0] > means.expected.iloc[0]
    assert means.observed_upper.iloc[-1] < means.expected.iloc[-1]


def test_steep_items_are_not_taken_for_dependent_ones():
    rng = np.random.default_rng(10)
    table = random_table(rng, ["rasch"] * 6).assign(difficulty=0.0)
    frame = answers(rng, table.assign(discrimination=[1.6, 1.6, 1, 1, 1, 1]), rng.normal(size=4000))
    pair = brt.local_dependence(table, frame).iloc[0]
    assert pair.z > 4 and pair.q3 < 0 and not pair.flag


@pytest.mark.parametrize(("persons", "repeats"), [(100, 60), (2000, 60)])
def test_few_tests_without_dependence_get_a_flag(persons, repeats):
    rng, alarms, small = np.random.default_rng(5), 0, []
    for _ in range(repeats):
        table = random_table(rng, MIXED * 3).eval("discrimination = discrimination ** 2")
        pairs = brt.local_dependence(
            table, with_holes(rng, answers(rng, table, rng.normal(size=persons)), 0.2)
        )
        alarms += pairs.flag.any()
        small.append((pairs.p_value < 0.05).mean())
    assert alarms <= stats.binom.ppf(0.995, repeats, 0.05)
    assert 0.02 < np.mean(small) < 0.06


@pytest.mark.parametrize(
    ("builder", "categories", "options"),
    [
        ("pcm", [2] * 15, {}),
        ("grm", [5] * 10, {"missing": 0.1}),
        ("hm", [2] * 40, {"missing": 0.2}),
        ("hm", [2] * 20, {"limit": 35}),
        ("bihm", [2, 3] * 15, {"limit": 35}),
    ],
)
def test_person_fit_p_values_are_calibrated(builder, categories, options):
    record, values, _ = simulated(np.random.default_rng(6), builder, 20_000, categories, **options)
    p_values = brt.person_fit(fit_at(record, values)).filter(like="p_value")
    assert p_values.notna().mean().min() > 0.99
    assert (p_values < 0.05).mean().between(0.035, 0.06).all()
    assert (p_values < 0.01).mean().between(0.005, 0.014).all()
    if builder == "hm" and "limit" not in options:
        assert stats.kstest(p_values.time_p_value, "uniform").pvalue > 0.001


def test_person_fit_finds_random_answers_and_rushed_items_but_not_speed():
    rng = np.random.default_rng(7)
    record, values, _ = simulated(rng, "hm", 400, [4] * 30)
    scores, times = record.data.scores.copy(), record.data.times.copy()
    scores[:100] = rng.integers(0, 4, (100, 30))
    times[100:200, :6] /= 5
    times[200:300] *= np.exp(-4 * values["speed_loading"])
    times[300, 1:], scores[300, 1:] = np.nan, -1
    fit = fit_at(replace(record, data=record.data.with_outcomes(scores, times)), values)
    table = brt.person_fit(fit)
    rates = (table.filter(like="p_value") < 0.05).groupby(np.arange(400) // 100).mean()
    assert rates.score_p_value[0] > 0.8 and rates.time_p_value[1] > 0.9
    assert rates.score_p_value[1:].max() < 0.12 and rates.time_p_value.drop(1).max() < 0.12
    assert table.loc[300, ["lz", "score_p_value", "time_chi2", "time_p_value"]].isna().all()


def test_an_item_that_nobody_answered_has_no_figures():
    rng = np.random.default_rng(8)
    table = random_table(rng, MIXED)
    frame = answers(rng, table, rng.normal(size=50)).assign(q1=np.nan)
    assert brt.item_fit(table, frame).loc["q1"].drop(["n_answered", "test", "flag"]).isna().all()
    assert len(brt.local_dependence(table, frame)) == 3
    assert set(brt.observed_means(table, frame).item) == {"q0", "q2", "q3"}


@pytest.mark.study
def test_false_alarms_stay_rare_when_the_parameters_are_estimated():
    rng, alarms, small = np.random.default_rng(9), 0, []
    for seed in range(30):
        table = random_table(rng, ["2pl", "2pl", "gpcm"] * 5, steps=2)
        frame = with_holes(rng, answers(rng, table, rng.normal(size=500)), 0.1)
        model = brt.gpcm(brt.Responses.from_wide(frame, scores="q*"))
        fit = brt.sample(model, draws=500, chains=2, random_seed=seed, progress=False)
        pairs = brt.local_dependence(fit)
        alarms += pairs.flag.any()
        small.append([(pairs.p_value < 0.05).mean(), (brt.person_fit(fit).score_p_value < 0.05).mean()])
    print(f"{alarms} of 30 tests had a flag; p < 0.05 for pairs and persons: {np.mean(small, axis=0)}")
    assert alarms <= stats.binom.ppf(0.995, 30, 0.05)
    assert (np.mean(small, axis=0) < 0.06).all() and (np.mean(small, axis=0) > 0.02).all()


@pytest.mark.parametrize("skew", [-1.5, -0.01, 0.0, 0.3, 2.0])
def test_the_skewed_distribution_of_person_fit_is_pearsons(skew):
    z = np.linspace(-5, 5, 41)
    np.testing.assert_allclose(_skewed_cdf(z, np.full(41, skew)), stats.pearson3.cdf(z, skew), atol=1e-5)
