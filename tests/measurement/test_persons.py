"""Person scores against brute-force integration, closed forms and the truth of simulations."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from brute_force import integrate_person, is_graded
from given_fits import fit_at, simulated
from hypothesis import given
from hypothesis import strategies as st
from item_oracle import answers, curves, random_table
from scipy import optimize, stats

import bayes_rt as brt
from bayes_rt.measurement.persons.moments import describe
from bayes_rt.models.record import each_draw, item_model_draws

MODELS = ["rasch", "2pl", "3pl", "3pl", "pcm", "gpcm", "grm"]


def summary_of(nodes, weights, shares):
    mean = weights @ nodes
    ends = np.interp(shares, weights.cumsum() - weights / 2, nodes)
    return np.array([mean, np.sqrt(weights @ (nodes - mean) ** 2), *ends])


def columns_of(factor):
    return [factor + end for end in ("", "_sd", "_lower", "_upper")]


@pytest.mark.parametrize(
    ("builder", "options"),
    [
        ("pcm", {"groups": 2}),
        ("grm", {"covariate": True}),
        ("hm", {"limit": 30, "groups": 2, "covariate": True}),
        ("bihm", {"limit": 30, "scores": "grm"}),
    ],
)
def test_scores_equal_the_brute_force_mixture(builder, options):
    rng = np.random.default_rng(1)
    record, values, _ = simulated(rng, builder, 6, [2, 2, 3, 4, 2, 2, 3, 2], missing=0.15, **options)
    scores = record.data.scores.copy()
    scores[0], scores[1], scores[2] = record.data.n_categories - 1, 0, -1
    record = replace(record, data=record.data.with_outcomes(scores, record.data.times))
    fit = fit_at(record, values, rng, draws=3, noise=0.1)
    table, draws = brt.person_scores(fit), item_model_draws(fit)
    assert table.flag[:3].tolist() == ["perfect score", "lowest possible score", "no answers"]
    assert table.n_answered.tolist() == (scores >= 0).sum(1).tolist()
    assert table.wle.isna().tolist() == [False, False, True, False, False, False]
    nodes, graded = np.linspace(-12, 12, 4801), is_graded(record)
    mean = {name: values.mean(0) for name, values in draws.items()}
    for person in range(6):
        parts = [
            integrate_person(p, record.data, person, graded, record.covariates, nodes=241, reach=7)
            for p in (*each_draw(draws), mean)
        ]
        assert brt.log_likelihood(fit)[person] == pytest.approx(parts[3][0], abs=1e-5)
        for factor in parts[0][1]:
            grids = [part[1][factor] for part in parts[:3]]
            mean_of = np.mean([w @ x for x, w in grids])
            sd = np.sqrt(np.mean([w @ (x - mean_of) ** 2 for x, w in grids]))
            density = sum(np.interp(nodes, x, w / (x[1] - x[0]), 0, 0) for x, w in grids)
            ends = summary_of(nodes, density / density.sum(), [0.055, 0.945])[2:]
            ours = table.loc[person, columns_of(factor)].to_numpy(float)
            np.testing.assert_allclose(ours[:2], [mean_of, sd], atol=1e-4)
            np.testing.assert_allclose(ours[2:], ends, atol=0.02 * sd)


@pytest.mark.parametrize(("slope", "n_items", "sd"), [(1, 30, 2.0), (4, 10, 1.0), (1, 100, 3.0)])
@pytest.mark.parametrize("prob", [0.5, 0.89, 0.99])
def test_intervals_follow_the_skew_of_a_perfect_score(slope, n_items, sd, prob):
    nodes = np.linspace(-20, 20, 20001)
    shares = [(1 - prob) / 2, (1 + prob) / 2]
    weights = stats.norm.pdf(nodes, 0, sd) * stats.logistic.cdf(slope * nodes) ** n_items
    weights /= weights.sum()
    truth = summary_of(nodes, weights, shares)
    _, _, ends = describe(np.array([[weights @ nodes**k for k in range(1, 5)]]), shares)
    error = np.abs(ends[0] - truth[2:]).max() / truth[1]
    symmetric = np.abs(truth[0] + truth[1] * stats.norm.ppf(shares) - truth[2:]).max() / truth[1]
    assert error < min(0.06 if prob == 0.99 else 0.02, symmetric / 2)


@given(st.floats(0, 3), st.floats(0.3, 0.7))
def test_intervals_of_a_posterior_with_two_modes(distance, share):
    nodes, shares = np.linspace(-12, 12, 4001), [0.055, 0.945]
    weights = share * stats.norm.pdf(nodes, -distance) + (1 - share) * stats.norm.pdf(nodes, distance)
    weights /= weights.sum()
    _, sd, ends = describe(np.array([[weights @ nodes**k for k in range(1, 5)]]), shares)
    np.testing.assert_allclose(ends[0], summary_of(nodes, weights, shares)[2:], atol=0.05 * sd[0])


def test_thinning_leaves_little_noise():
    rng = np.random.default_rng(2)
    record, values, _ = simulated(rng, "hm", 100, [2, 3] * 8, scores="grm")
    fit = fit_at(record, values, rng, draws=1000, noise=0.08)
    full = brt.person_scores(fit, max_draws=1000)
    thin = brt.person_scores(fit, max_draws=50)
    for factor in ("ability", "speed"):
        error = (thin[factor] - full[factor]).abs()
        assert (error / full[f"{factor}_sd"]).max() < 0.02
        assert error.max() < thin.attrs["mcse"][factor] / 2


def test_plausible_values_are_joint_posterior_draws():
    rng = np.random.default_rng(3)
    record, values, truth = simulated(rng, "hm", 4000, [2] * 4, limit=30)
    fit = fit_at(record, values)
    table = brt.person_scores(fit, plausible_values=2, random_seed=1)
    assert table.ability_pv1.corr(table.speed_pv1) == pytest.approx(0.5, abs=0.04)
    assert table.ability_pv1.corr(table.speed_pv2) < table.ability_pv1.corr(table.speed_pv1) - 0.05
    for factor in ("ability", "speed"):
        for draw in (table[f"{factor}_pv2"], truth[factor]):
            inside = (table[f"{factor}_lower"] < draw) & (draw < table[f"{factor}_upper"])
            assert inside.mean() == pytest.approx(0.89, abs=0.02)
        explained = np.corrcoef(table[factor], truth[factor])[0, 1] ** 2
        assert table.attrs["reliability"][factor] == pytest.approx(explained, abs=0.03)
    pd.testing.assert_frame_equal(table, brt.person_scores(fit, plausible_values=2, random_seed=1))


def test_persons_with_equal_scores_get_their_own_plausible_values():
    record, values, _ = simulated(np.random.default_rng(4), "pcm", 3000, [2, 3, 2])
    fit = fit_at(record, values)
    for source in (fit, brt.item_table(fit)):
        table = brt.person_scores(source, record.data, plausible_values=1, random_seed=1)
        assert table.ability.nunique() == 5
        assert table.ability_pv1.nunique() == 3000
        assert stats.kstest(table.ability_pv1, "norm").pvalue > 0.001


def warm_equation(table, row):
    """Warm's estimating function and the information, by finite differences."""

    def parts(theta):
        score = information = bend = 0
        for item, (low, p, high) in (
            (k, v.T) for k, v in curves(table, theta + np.array([-1e-3, 0, 1e-3])).items()
        ):
            if not np.isnan(row[item]):
                first, second = (high - low) / 2e-3, (high - 2 * p + low) / 1e-6
                score += (first / p)[int(row[item])]
                information = information + (first**2 / p).sum()
                bend = bend + (first * second / p).sum()
        return score + bend / (2 * information), information

    return parts


@given(st.integers(0, 10**6), st.floats(-1, 1), st.floats(0.5, 2))
def test_item_tables_equal_brute_force(seed, mean, sd):
    rng = np.random.default_rng(seed)
    table = random_table(rng, rng.choice(MODELS, rng.integers(1, 7)))
    frame = answers(rng, table, np.array([-9, 0, 9.0])).astype(float)
    frame.iloc[1, 1:2] = np.nan
    normal_metric = table.assign(discrimination=table.discrimination / 1.7, D=1.7)
    scores = brt.person_scores(normal_metric, frame, ability_mean=mean, ability_sd=sd)
    log_likelihood = brt.log_likelihood(table, frame, ability_mean=mean, ability_sd=sd)
    nodes = np.linspace(mean - 9 * sd, mean + 9 * sd, 3001)
    probabilities = curves(table, nodes)
    for person, row in frame.iterrows():
        weights = stats.norm.pdf(nodes, mean, sd) * (nodes[1] - nodes[0])
        weights *= np.prod([probabilities[item][int(y)] for item, y in row.dropna().items()], axis=0)
        ours = scores.loc[person]
        truth = summary_of(nodes, weights / weights.sum(), [0.055, 0.945])
        assert log_likelihood[person] == pytest.approx(np.log(weights.sum()), abs=1e-6)
        np.testing.assert_allclose(ours[["ability", "ability_sd"]].astype(float), truth[:2], atol=1e-5)
        np.testing.assert_allclose(
            ours[["ability_lower", "ability_upper"]].astype(float), truth[2:], atol=0.01 * truth[1]
        )
        equation = warm_equation(table, row)
        assert equation(ours.wle - 1e-3)[0] > 0 > equation(ours.wle + 1e-3)[0]
        assert ours.wle_se == pytest.approx(equation(ours.wle)[1] ** -0.5, rel=1e-3)


def test_the_wle_of_equal_rasch_items_is_the_corrected_logit():
    table = pd.DataFrame({"item": [f"q{j}" for j in range(1400)], "model": "rasch", "difficulty": 12.0})
    right = np.array([0, 1, 700, 1400])
    frame = pd.DataFrame((np.arange(1400) < right[:, None]).astype(int), columns=table.item)
    scores = brt.person_scores(table, frame)
    np.testing.assert_allclose(scores.wle, 12 + np.log((right + 0.5) / (1400.5 - right)), atol=1e-4)
    # The likelihood lies far outside the prior, so the grid has to widen.
    mode = optimize.brentq(lambda x: 700 - 1400 * stats.logistic.cdf(x - 12) - x, 0, 20)
    assert scores.ability[2] == pytest.approx(mode, abs=1e-3)


def test_new_persons_score_as_fitted_ones_do():
    rng = np.random.default_rng(5)
    record, values, _ = simulated(rng, "hm", 50, [2, 3] * 3, groups=2, covariate=True, limit=30)
    fit = fit_at(record, values, rng, draws=20, noise=0.05)
    frame = record.data.to_frame()
    fitted = brt.person_scores(fit)
    pd.testing.assert_frame_equal(
        brt.person_scores(fit, frame.iloc[[40, 3]]), fitted.iloc[[40, 3]], atol=1e-3
    )
    apart = brt.person_scores(fit, frame.drop(columns="x"), covariates=frame[["x"]])
    pd.testing.assert_frame_equal(apart, fitted)
    with pytest.raises(ValueError, match="need their group"):
        brt.person_scores(fit, frame.drop(columns="group"))
    with pytest.raises(ValueError, match="covariate 'x'"):
        brt.person_scores(fit, frame.drop(columns="x"))


def test_without_times_ability_is_that_of_the_scores_and_without_anything_the_prior():
    record, values, _ = simulated(np.random.default_rng(6), "hm", 20, [2, 3] * 3)
    fit = fit_at(record, values)
    frame = record.data.to_frame()[list(record.data.items)]
    untimed = brt.person_scores(fit, frame)
    np.testing.assert_allclose(
        untimed.ability, brt.person_scores(brt.item_table(fit), frame).ability, atol=1e-5
    )
    np.testing.assert_allclose(untimed.speed, 0.5 * untimed.ability, atol=1e-5)
    blank = brt.person_scores(fit, frame[:1] * np.nan, plausible_values=1)
    np.testing.assert_allclose(blank[columns_of("speed")], [[0, 1, -1.598, 1.598]], atol=2e-3)
    assert np.isnan(list(blank.attrs["reliability"].values())).all()
    with_blank = brt.person_scores(fit, pd.concat([frame, frame[:1] * np.nan], ignore_index=True))
    assert with_blank.attrs["reliability"] == pytest.approx(untimed.attrs["reliability"])


def test_a_loaded_fit_of_sampled_persons_agrees_with_its_own_draws(tmp_path):
    record, values, _ = simulated(np.random.default_rng(7), "pcm", 80, [2, 3] * 4, missing=0.1)
    known = brt.item_table(fit_at(record, values)).query("item == 'item1'")
    model = brt.pcm(record.data, fixed_items=known, persons="sampled")
    brt.save(brt.sample(model, random_seed=1, progress=False), tmp_path / "fit.nc")
    fit = brt.load(tmp_path / "fit.nc")
    scores = brt.person_scores(fit)
    draws = fit["posterior"]["ability"].values.reshape(-1, 80)
    np.testing.assert_allclose(scores.ability, draws.mean(0), atol=0.08)
    np.testing.assert_allclose(scores.ability_sd, draws.std(0), rtol=0.08)


@pytest.fixture
def bank():
    return random_table(np.random.default_rng(8), ["gpcm"] * 4, steps=3)


def test_data_may_hold_some_items_and_lower_categories_of_a_bank(bank):
    frame = pd.DataFrame({"q2": [0, 1, 2, 1], "q0": [0, 1, 1, 0]})
    expected = brt.person_scores(bank.query("item in ('q0', 'q2')"), frame)
    pd.testing.assert_frame_equal(brt.person_scores(bank, frame), expected, atol=1e-4)
    data = brt.Responses.from_wide(frame, scores="q*")
    pd.testing.assert_frame_equal(brt.person_scores(bank, data), expected, atol=1e-4)
    assert "perfect score" not in expected.flag.tolist()
    with pytest.raises(ValueError, match="do not say which are absent"):
        brt.person_scores(bank, brt.Responses.from_wide(frame + 1, scores="q*"))
    declared = brt.Responses.from_wide(frame + 1, scores="q*", categories=[1, 2, 3, 4])
    pd.testing.assert_frame_equal(brt.person_scores(bank, declared), expected, atol=1e-4)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"new_data": None}, "has no persons"),
        ({"new_data": pd.DataFrame({"q0": [4]})}, "outside the categories"),
        (
            {"new_data": brt.Responses.from_wide(pd.DataFrame({"q0": range(5)}), scores="q*")},
            "more categories",
        ),
        ({"new_data": pd.DataFrame({"q0": [1], "q9": [1]})}, "Unknown item column 'q9'"),
        ({"ability_sd": 0}, "must be positive"),
        ({"ability_sd": 1e7}, "far too wide"),
        ({"ability_mean": np.nan}, "finite number"),
        ({"ability_mean": {"a": 1}}, "group="),
        ({"plausible_values": 1.5}, "whole number"),
        ({"prob": 89}, "between 0 and 1"),
    ],
)
def test_bad_arguments_are_named(bank, options, message):
    with pytest.raises(ValueError, match=message):
        brt.person_scores(bank, **{"new_data": pd.DataFrame({"q0": [1]})} | options)
